"""Records cassettes/smollm2-*.cassette from a real model, which it serves with scripts/local_model.

Run it with the tests' environment: .venv/bin/python scripts/generators/record_local_model.py
Only the shop is scripted.
"""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from replay import api
from replay.demo.server import Server
from replay.demo.shop import ROUTES

ROOT = Path(__file__).resolve().parents[2]
LOCAL_MODEL = ROOT / "scripts/local_model"
SECONDS_TO_LOAD = 120


def is_ready(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def model_server() -> Iterator[str]:
    subprocess.run([LOCAL_MODEL, "fetch"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([LOCAL_MODEL, "serve", "--port", str(port), "--log-verbosity", "1"]) as server:
        try:
            deadline = time.monotonic() + SECONDS_TO_LOAD
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit("llama-server did not start.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def main() -> None:
    with model_server() as model_url, Server(ROUTES) as shop:
        for sdk in ("openai", "anthropic"):
            agent = [sys.executable, ROOT / "tests/agents/on_local_model.py", "--sdk", sdk]
            output = ROOT / f"cassettes/smollm2-{sdk}.cassette"
            cassette = api.record([*agent, "--url", shop.url, "--model-url", model_url], output)
            if cassette.outcome is None or cassette.outcome.exit_code:
                sys.exit(f"The agent failed; see `replay show {output}`.")
            print(f"{output.name}: {len(cassette.exchanges)} exchanges; {cassette.outcome.stdout.decode()}")


if __name__ == "__main__":
    main()
