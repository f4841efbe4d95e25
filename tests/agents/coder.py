#!/usr/bin/env python
"""The smallest coding agent: it runs each shell command that the model asks for. Usage: coder exec TASK"""

import json
import os
import subprocess
import sys
from urllib.request import Request, urlopen

SHELL = {"name": "exec_command", "parameters": {"type": "object", "properties": {"cmd": {"type": "string"}}}}


def ask(messages):
    question = {"model": "gpt-4o", "messages": messages, "tools": [{"type": "function", "function": SHELL}]}
    url, headers = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", {"Content-Type": "application/json"}
    with urlopen(Request(url, json.dumps(question).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]


if __name__ == "__main__":
    messages = [{"role": "user", "content": sys.argv[2]}]
    while (answer := ask(messages)).get("tool_calls"):
        messages.append(answer)
        for call in answer["tool_calls"]:
            status, output = subprocess.getstatusoutput(json.loads(call["function"]["arguments"])["cmd"])
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": f"{output}\nexit {status}"}
            )
    print(answer["content"])
