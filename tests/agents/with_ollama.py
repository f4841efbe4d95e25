"""The refund agent on the `ollama` package."""

import ollama
from shop_tools import PROMPT, parser_for, tools_at


def main(options):
    client = ollama.Client(options.url)
    tools = {tool.__name__: tool for tool in tools_at(options.url)}
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": options.task}]
    while True:
        pieces = [
            each.message for each in client.chat("llama3.2", messages, tools=[*tools.values()], stream=True)
        ]
        text = "".join(piece.content or "" for piece in pieces)
        calls = [call for piece in pieces for call in piece.tool_calls or ()]
        if not calls:
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            result = tools[call.function.name](**call.function.arguments)
            messages.append({"role": "tool", "tool_name": call.function.name, "content": result})


if __name__ == "__main__":
    print(main(parser_for(__doc__).parse_args()))
