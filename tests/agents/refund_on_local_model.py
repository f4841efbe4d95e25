"""One write, which is as much as a small model manages. It is told of every failure."""

import json

import httpx2
from openai import OpenAI
from shop_tools import parser_for, tools_at

CUSTOMER = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
FIELDS = {"order_id": {"type": "string"}, "amount": {"type": "integer"}}
TOOL = {
    "name": "issue_refund",
    "description": "Refund an amount for an order.",
    "parameters": {"type": "object", "properties": FIELDS, "required": list(FIELDS)},
}


def result_of(call, issue_refund):
    try:
        if call.name != TOOL["name"]:
            raise LookupError(f"there is no tool named {call.name}")
        return issue_refund(customer_id=CUSTOMER, **json.loads(call.arguments))
    except (LookupError, TypeError, ValueError, httpx2.HTTPError) as error:
        return f"Error: {error}. Please try again."


def main(options):
    completions = OpenAI(base_url=f"{options.model_url}/v1", api_key="none").chat.completions
    issue_refund, tools = tools_at(options.url)[-1], [{"type": "function", "function": TOOL}]
    messages = [
        {"role": "system", "content": "You work for a shop. Use the tools to do what is asked."},
        {"role": "user", "content": options.task},
    ]
    for _ in range(4):
        answer = completions.create(model="smollm2-360m", messages=messages, tools=tools).choices[0].message
        if not answer.tool_calls:
            return answer.content
        messages.append(answer.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        for call in answer.tool_calls:
            result = result_of(call.function, issue_refund)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise SystemExit("The model never answered.")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--model-url", required=True, help="where the model is; --url is the shop")
    parser.set_defaults(task="Refund 49 for order A-1001.")
    print(main(parser.parse_args()))
