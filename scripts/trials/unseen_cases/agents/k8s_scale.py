import json
import sys
import time

from client import FAILURES, call, chat, prompt, result, tool

BASE = "/apis/apps/v1/namespaces/shop/deployments"


def get_scale(name):
    return call("kube", "GET", f"{BASE}/{name}/scale")["spec"]


def set_scale(name, replicas):
    head = {"Content-Type": "application/merge-patch+json"}
    for attempt in range(3):
        try:
            body = {"spec": {"replicas": replicas}}
            return call("kube", "PATCH", f"{BASE}/{name}/scale", body, headers=head)["spec"]
        except FAILURES as error:
            print(f"WARN scale {name}: {error} (attempt {attempt + 1}/3)", file=sys.stderr)
            time.sleep(0.5 * 2**attempt)
    sys.exit(f"Could not confirm the scale of {name}.")


tools = [
    tool("get_scale", "Read a deployment's replica count", name="string"),
    tool("set_scale", "Set a deployment's replica count", name="string", replicas="integer"),
]
messages = prompt("You operate the shop namespace.", "Double the checkout deployment for the sale.")
for _ in range(6):
    message = chat(messages, tools=tools)["message"]
    messages.append(message)
    if not message.get("tool_calls"):
        print(message["content"])
        break
    for asked in message["tool_calls"]:
        function = {"get_scale": get_scale, "set_scale": set_scale}[asked["function"]["name"]]
        messages.append(result(asked, function(**json.loads(asked["function"]["arguments"]))))
