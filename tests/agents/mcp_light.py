"""A light MCP client that prints each reply, and with `serve` its server. Standard library only."""

import json
import subprocess
import sys
import time


def serve():
    for line in sys.stdin:
        asked = json.loads(line)
        if "id" in asked:
            result = {"content": [{"type": "text", "text": json.dumps(asked["params"]["arguments"])}]}
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)


def ask(command):
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={})
    call = {"name": "pay", "arguments": {"amount": 49}}
    began = time.monotonic()
    print(json.dumps({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": call}), file=server.stdin)
    server.stdin.flush()
    print(server.stdout.readline().strip() or "the server died")
    print(time.monotonic() - began, file=sys.stderr)
    server.stdin.close()
    print("exit", server.wait())


if __name__ == "__main__":
    serve() if sys.argv[1] == "serve" else ask(sys.argv[1:])
