"""The refund agent on boto3, on Bedrock's ConverseStream."""

import json

import boto3
from refund_tools import SCHEMAS
from shop_tools import PROMPT, parser_for, tools_at

TOOLS = [{"toolSpec": {"name": name, "inputSchema": {"json": schema}}} for name, schema in SCHEMAS.items()]


def ask(bedrock, messages):
    answer = bedrock.converse_stream(
        modelId="amazon.nova-lite-v1:0",
        system=[{"text": PROMPT}],
        messages=messages,
        toolConfig={"tools": TOOLS},
    )
    text, calls = "", {}
    for event in answer["stream"]:
        if start := event.get("contentBlockStart"):
            calls[start["contentBlockIndex"]] = {**start["start"]["toolUse"], "input": ""}
        elif piece := event.get("contentBlockDelta"):
            text += piece["delta"].get("text", "")
            if "toolUse" in piece["delta"]:
                calls[piece["contentBlockIndex"]]["input"] += piece["delta"]["toolUse"]["input"]
    return text, [{**call, "input": json.loads(call["input"])} for call in calls.values()]


def main(options):
    bedrock = boto3.client("bedrock-runtime", endpoint_url=options.url)
    tools = {tool.__name__: tool for tool in tools_at(options.url)}
    messages = [{"role": "user", "content": [{"text": options.task}]}]
    while True:
        text, calls = ask(bedrock, messages)
        if not calls:
            return text
        results = [
            {"toolUseId": call["toolUseId"], "content": [{"text": tools[call["name"]](**call["input"])}]}
            for call in calls
        ]
        messages.append({"role": "assistant", "content": [{"toolUse": call} for call in calls]})
        messages.append({"role": "user", "content": [{"toolResult": result} for result in results]})


if __name__ == "__main__":
    print(main(parser_for(__doc__).parse_args()))
