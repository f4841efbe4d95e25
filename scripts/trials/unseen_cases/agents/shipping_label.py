import json

from client import call, chat, prompt, tool

tools = [tool("buy_label", "Buy a shipping label at a quoted rate", rate="string")]
rates = call("ship", "GET", "/shipments/shp_77/rates")["results"]
messages = prompt("Buy the cheapest label that arrives within three days.", json.dumps(rates))
label = None
for asked in chat(messages, tools=tools, tool_choice="required")["message"]["tool_calls"]:
    rate = json.loads(asked["function"]["arguments"])["rate"]
    label = call("ship", "POST", "/transactions", {"rate": rate, "label_file_type": "PDF", "async": False})
print(f"Label bought for shipment shp_77. Tracking number {label['tracking_number']}.")
