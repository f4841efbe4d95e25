"""Plays a script in the OpenAI Responses format."""

import hashlib
import json

from replay.demo.chat import text_of
from replay.demo.script import ToolResult
from replay.demo.server import Reply


class Responses:
    """Keeps each response's conversation, as the real service does for `previous_response_id`."""

    def __init__(self):
        self.stored = {}

    def __call__(self, script, request):
        asked = request.json()
        previous = asked.get("previous_response_id")
        if previous and previous not in self.stored:
            return _not_found(previous)
        new = asked["input"]
        items = [
            *self.stored.get(previous, ()),
            *([{"role": "user", "content": new}] if isinstance(new, str) else new),
        ]
        task = next(text_of(item["content"]) for item in items if item.get("role") == "user")
        names = {item["call_id"]: item["name"] for item in items if item.get("type") == "function_call"}
        answered = (item for item in items if item.get("type") == "function_call_output")
        turn = script(task, [ToolResult(names[i["call_id"]], text_of(i["output"])) for i in answered])

        key = hashlib.sha256(json.dumps(items).encode()).hexdigest()[:24]
        output = list(_output(turn, key))
        response = _response(asked, key, [item for item, _ in output], len(request.body) // 4, turn.tokens)
        if response["store"]:
            self.stored[response["id"]] = [*items, *response["output"]]
        if not asked.get("stream"):
            return Reply.of_json(response)
        return Reply.of_events(
            f"event: {kind}\ndata: "
            + json.dumps({"type": kind, "sequence_number": number, **fields}, separators=(",", ":"))
            for number, (kind, fields) in enumerate(_events(response, output))
        )


def _not_found(previous):
    error = {
        "message": f"Previous response with id '{previous}' not found.",
        "type": "invalid_request_error",
        "param": "previous_response_id",
        "code": "previous_response_not_found",
    }
    return Reply.of_json({"error": error}, 400)


def _response(asked, key, output, input_tokens, output_tokens):
    return {
        "id": f"resp_{key}",
        "object": "response",
        "created_at": 1767225600,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "instructions": asked.get("instructions"),
        "model": asked["model"],
        "output": output,
        "parallel_tool_calls": True,
        "previous_response_id": asked.get("previous_response_id"),
        "store": asked.get("store", True),
        "tool_choice": "auto",
        "tools": asked.get("tools", []),
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _output(turn, key):
    """Each finished item, with the deltas that make it up."""
    if turn.deltas:
        part = {"type": "output_text", "annotations": [], "logprobs": [], "text": turn.text}
        item = {"id": f"msg_{key}", "type": "message", "status": "completed", "role": "assistant"}
        yield {**item, "content": [part]}, turn.deltas
    for number, call in enumerate(turn.calls):
        item = {"id": f"fc_{key}{number}", "type": "function_call", "status": "completed"}
        named = {"arguments": call.arguments, "call_id": f"call_{call.id}", "name": call.name}
        yield {**item, **named}, call.fragments


def _events(response, output):
    opening = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    yield "response.created", opening
    yield "response.in_progress", opening
    for index, (item, deltas) in enumerate(output):
        empty, events = ({"content": []}, _text) if item["type"] == "message" else ({"arguments": ""}, _call)
        begun = {**item, **empty, "status": "in_progress"}
        yield "response.output_item.added", {"output_index": index, "item": begun}
        yield from events({"item_id": item["id"], "output_index": index}, item, deltas)
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield "response.completed", {"response": response}


def _text(place, item, deltas):
    place, (part,) = {**place, "content_index": 0}, item["content"]
    yield "response.content_part.added", {**place, "part": {**part, "text": ""}}
    for delta in deltas:
        yield "response.output_text.delta", {**place, "delta": delta, "logprobs": []}
    yield "response.output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "response.content_part.done", {**place, "part": part}


def _call(place, item, deltas):
    for delta in deltas:
        yield "response.function_call_arguments.delta", {**place, "delta": delta}
    yield "response.function_call_arguments.done", {**place, "arguments": item["arguments"]}
