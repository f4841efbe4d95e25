import json
import sys

from client import call, chat, prompt, result, tool

tools = [tool("transfer", "在仓库之间调拨库存", sku="string", quantity="integer", to="string")]
messages = prompt("你是仓库助理。", "把 120 件 SKU-8842 调到苏州仓。")
for _ in range(5):
    message = chat(messages, tools=tools)["message"]
    messages.append(message)
    if not message.get("tool_calls"):
        print(message["content"])
        break
    unique = {}
    for asked in message["tool_calls"]:
        arguments = json.dumps(json.loads(asked["function"]["arguments"]), sort_keys=True)
        if unique.setdefault((asked["function"]["name"], arguments), asked) is not asked:
            print("已忽略重复的工具调用", file=sys.stderr)
    message["tool_calls"] = list(unique.values())
    for asked in message["tool_calls"]:
        moved = call("wms", "POST", "/api/v1/transfers", json.loads(asked["function"]["arguments"]))
        messages.append(result(asked, moved))
