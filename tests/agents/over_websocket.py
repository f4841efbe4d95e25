"""The refund agent on the `openai` SDK's WebSocket for Responses. It opens a new socket if one breaks."""

import json
import sys

from openai import OpenAI
from refund_tools import SCHEMAS
from shop_tools import parser_for, tools_at
from websockets.exceptions import ConnectionClosed

TOOLS = [{"type": "function", "name": name, "parameters": schema} for name, schema in SCHEMAS.items()]


def answer_on(socket, asked):
    socket.response.create(model="gpt-5", tools=TOOLS, **asked)
    while True:
        event = socket.recv()
        if event.type == "response.completed":
            return event.response
        if event.type in ("error", "response.failed", "response.incomplete"):
            sys.exit(f"The model failed: {event.to_json(indent=None)}")


def main(options):
    client, asked = OpenAI(base_url=f"{options.url}/v1"), {"input": options.task}
    tools = {tool.__name__: tool for tool in tools_at(options.shop)}
    for _ in range(2):
        try:
            with client.responses.connect() as socket:
                while True:
                    got = answer_on(socket, asked)
                    if not (calls := [item for item in got.output if item.type == "function_call"]):
                        return got.output_text
                    results = [
                        (each.call_id, tools[each.name](**json.loads(each.arguments))) for each in calls
                    ]
                    told = [{"type": "function_call_output", "call_id": c, "output": r} for c, r in results]
                    asked = {"input": told, "previous_response_id": got.id}
        except ConnectionClosed:
            continue
    sys.exit("The socket keeps breaking.")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--shop", required=True, help="where the shop is")
    print(main(parser.parse_args()))
