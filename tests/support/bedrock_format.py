"""Plays a script in Bedrock's Converse format, streamed as AWS's binary events."""

import json
import struct
from zlib import crc32

from replay.demo.script import ToolResult
from replay.demo.server import Reply

_STRING = 7


def bedrock_converse(script, request):
    blocks = [block for message in request.json()["messages"] for block in message["content"]]
    names = {b["toolUse"]["toolUseId"]: b["toolUse"]["name"] for b in blocks if "toolUse" in b}
    answered = (block["toolResult"] for block in blocks if "toolResult" in block)
    turn = script(blocks[0]["text"], [ToolResult(names[r["toolUseId"]], _result(r)) for r in answered])

    prompt = len(request.body) // 4
    usage = {"inputTokens": prompt, "outputTokens": turn.tokens, "totalTokens": prompt + turn.tokens}
    metadata = {"usage": usage, "metrics": {"latencyMs": 120}}
    stop = {"stopReason": "tool_use" if turn.calls else "end_turn"}
    if request.path.endswith("/converse"):
        content = [{"text": turn.text}] if turn.deltas else []
        content += [{"toolUse": {**_named(c), "input": json.loads(c.arguments)}} for c in turn.calls]
        return Reply.of_json(
            {"output": {"message": {"role": "assistant", "content": content}}, **stop, **metadata}
        )
    events = [("messageStart", {"role": "assistant"}), *_blocks(turn)]
    events += [("messageStop", stop), ("metadata", metadata)]
    return Reply(
        (_frame(kind, fields) for kind, fields in events),
        headers={"Content-Type": "application/vnd.amazon.eventstream"},
    )


def _result(result):
    return "".join(json.dumps(part["json"]) if "json" in part else part["text"] for part in result["content"])


def _named(call):
    return {"toolUseId": f"tooluse_{call.id}", "name": call.name}


def _blocks(turn):
    """A block of text has no start event."""
    blocks = [(None, [{"text": text} for text in turn.deltas])] if turn.deltas else []
    blocks += [(_named(c), [{"toolUse": {"input": piece}} for piece in c.fragments]) for c in turn.calls]
    for index, (start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        if start:
            yield "contentBlockStart", {**place, "start": {"toolUse": start}}
        for delta in deltas:
            yield "contentBlockDelta", {**place, "delta": delta}
        yield "contentBlockStop", place


def _frame(kind, fields):
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for name, value in named.items()
    )
    # The service pads each event, to hide the length of its token.
    payload = json.dumps({**fields, "p": "abcdefgh"}, separators=(",", ":")).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return message + struct.pack(">I", crc32(message))
