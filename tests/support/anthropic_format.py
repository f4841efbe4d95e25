"""Plays a script in the Anthropic messages format."""

import json

from replay.demo.chat import text_of
from replay.demo.script import ToolResult
from replay.demo.server import Reply


def anthropic_message(script, request):
    asked = request.json()
    messages = asked["messages"]
    blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
    names = {block["id"]: block["name"] for block in blocks if block["type"] == "tool_use"}
    answered = (block for block in blocks if block["type"] == "tool_result")
    results = [ToolResult(names[block["tool_use_id"]], text_of(block["content"])) for block in answered]
    turn = script(text_of(messages[0]["content"]), results)

    message = {
        "id": f"msg_{len(messages):04}",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": [whole for whole, _, _ in _blocks(turn)],
        "stop_reason": "tool_use" if turn.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": len(request.body) // 4, "output_tokens": turn.tokens},
    }
    if not asked.get("stream"):
        return Reply.of_json(message)
    return Reply.of_events(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **fields}, separators=(',', ':'))}"
        for kind, fields in _events(message, turn)
    )


def _blocks(turn):
    """Each content block: whole, as a stream opens it, and its deltas."""
    if turn.deltas:
        empty = {"type": "text", "text": ""}
        yield {**empty, "text": turn.text}, empty, [{"type": "text_delta", "text": t} for t in turn.deltas]
    for call in turn.calls:
        empty = {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ("", *call.fragments)]
        yield {**empty, "input": json.loads(call.arguments)}, empty, deltas


def _events(message, turn):
    opening = {"content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield "message_start", {"message": {**message, **opening}}
    for index, (_, empty, deltas) in enumerate(_blocks(turn)):
        yield "content_block_start", {"index": index, "content_block": empty}
        if index == 0:
            yield "ping", {}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": turn.tokens}}
    yield "message_stop", {}
