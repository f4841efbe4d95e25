"""An agent small enough for a small model, on the `openai` or `anthropic` package, streamed."""

import json

from refund_tools import SCHEMAS
from shop_tools import parser_for, tools_at

MODEL = "smollm2-360m"
PROMPT = "You work for a shop. Use the tools to answer."
TOOL = {"name": "get_order", "description": "Look up an order by its id."}
MOST_TURNS = 4


def on_openai(options, get_order):
    from openai import OpenAI

    completions = OpenAI(base_url=f"{options.model_url}/v1", api_key="none").chat.completions
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMAS["get_order"]}}]
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": options.task}]
    for _ in range(MOST_TURNS):
        usage = {"include_usage": True}
        with completions.stream(model=MODEL, messages=messages, tools=tools, stream_options=usage) as stream:
            answer = stream.get_final_completion().choices[0].message
        if not answer.tool_calls:
            return answer.content
        messages.append(answer.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        for call in answer.tool_calls:
            result = get_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise SystemExit("The model never answered.")


def on_anthropic(options, get_order):
    from anthropic import Anthropic

    client = Anthropic(base_url=options.model_url, api_key="none")
    asked = {"system": PROMPT, "tools": [{**TOOL, "input_schema": SCHEMAS["get_order"]}], "max_tokens": 200}
    messages = [{"role": "user", "content": options.task}]
    for _ in range(MOST_TURNS):
        with client.messages.stream(model=MODEL, messages=messages, **asked) as stream:
            answer = stream.get_final_message()
        if not (calls := [block for block in answer.content if block.type == "tool_use"]):
            return "".join(block.text for block in answer.content)
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": get_order(**c.input)} for c in calls
        ]
        messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]
    raise SystemExit("The model never answered.")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument(
        "--model-url", default="http://127.0.0.1:8080", help="where the model is; --url is the shop"
    )
    parser.add_argument("--sdk", choices=["openai", "anthropic"], default="openai")
    parser.set_defaults(task="What is the status of order A-1001?")
    options = parser.parse_args()
    _, get_order, _ = tools_at(options.url)
    print({"openai": on_openai, "anthropic": on_anthropic}[options.sdk](options, get_order))
