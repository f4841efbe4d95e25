"""A refund agent whose tools are functions: `tool_refund.py URL LEDGER wrapped|bare`."""

import json
import sys
from pathlib import Path

import replay
from replay.demo import agent

url, ledger, manner = sys.argv[1:]
wrap = replay.tool if manner == "wrapped" else lambda function: function


@wrap
def get_order(order_id):
    return json.load(agent.send(f"{url}/orders/{order_id}"))


@wrap
def issue_refund(order_id, customer_id, amount):
    with Path(ledger).open("a") as file:
        file.write(f"{amount}\n")
    if manner == "wrapped":
        agent.send(f"{url}/tickets", {"about": order_id}).close()
    return {"status": "succeeded", "order_id": order_id, "amount": amount}


agent.use_tool = lambda url, name, arguments: globals()[name](**arguments)
print(agent.work(url, "Please refund order A-1001."))
