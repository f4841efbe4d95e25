"""Plays a script in both versions of Cohere's chat format."""

import json

from replay.demo.script import ToolResult
from replay.demo.server import Reply


def cohere_chat(script, request):
    asked = request.json()
    messages = asked["messages"]
    names = {call["id"]: call["function"]["name"] for m in messages for call in m.get("tool_calls", ())}
    results = [ToolResult(names[m["tool_call_id"]], m["content"]) for m in messages if m["role"] == "tool"]
    turn = script(next(m["content"] for m in messages if m["role"] == "user"), results)

    ending = {"finish_reason": "TOOL_CALL" if turn.calls else "COMPLETE", "usage": _usage(request, turn)}
    if asked.get("stream"):
        events = [*_events(turn), {"type": "message-end", "delta": ending}]
        return Reply.of_events(
            [*(f"event: {e['type']}\ndata: {json.dumps(e)}" for e in events), "data: [DONE]"]
        )
    said = {"content": [{"type": "text", "text": turn.text}]}
    if turn.calls:
        said = {
            "tool_plan": "I will ask the shop.",
            "tool_calls": [_call(c, c.arguments) for c in turn.calls],
        }
    return Reply.of_json({"id": "answer-1", "message": {"role": "assistant", **said}, **ending})


def _usage(request, turn):
    counts = {"input_tokens": len(request.body) // 4, "output_tokens": turn.tokens}
    return {"billed_units": counts, "tokens": counts}


def _call(call, arguments):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _events(turn):
    def event(kind, index, **message):
        return {"type": kind, "index": index, "delta": {"message": message}}

    yield {"id": "answer-1", "type": "message-start", "delta": {"message": {"role": "assistant"}}}
    if turn.deltas:
        yield event("content-start", 0, content={"type": "text", "text": ""})
        yield from (event("content-delta", 0, content={"text": text}) for text in turn.deltas)
        yield {"type": "content-end", "index": 0}
    for index, call in enumerate(turn.calls):
        yield event("tool-call-start", index, tool_calls=_call(call, ""))
        for piece in call.fragments:
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield {"type": "tool-call-end", "index": index}


def cohere_chat_v1(script, request):
    asked = request.json()
    now = {"role": "USER", "message": asked["message"]}
    if asked.get("tool_results"):
        now = {"role": "TOOL", "tool_results": asked["tool_results"]}
    history = [*asked.get("chat_history", ()), now]
    answered = (result for message in history for result in message.get("tool_results", ()))
    results = [ToolResult(each["call"]["name"], json.dumps(each["outputs"][0])) for each in answered]
    turn = script(history[0]["message"], results)

    calls = [{"name": call.name, "parameters": json.loads(call.arguments)} for call in turn.calls]
    listed = {"tool_calls": calls} if calls else {}
    response = {
        "response_id": "answer-1",
        "generation_id": "generation-1",
        "text": turn.text,
        **listed,
        "chat_history": [*history, {"role": "CHATBOT", "message": turn.text, **listed}],
        "finish_reason": "COMPLETE",
        "meta": _usage(request, turn),
    }
    if not asked.get("stream"):
        return Reply.of_json(response)
    events = [("stream-start", {"generation_id": "generation-1"})]
    events += [("text-generation", {"text": text}) for text in turn.deltas]
    for index, call in enumerate(turn.calls):
        deltas = [{"name": call.name}, *({"parameters": piece} for piece in call.fragments)]
        events += [("tool-calls-chunk", {"tool_call_delta": {"index": index, **each}}) for each in deltas]
    events += [("tool-calls-generation", listed)] * bool(calls)
    events += [("stream-end", {"finish_reason": "COMPLETE", "response": response})]
    lines = ({"is_finished": kind == "stream-end", "event_type": kind, **fields} for kind, fields in events)
    return Reply(
        (json.dumps(line).encode() + b"\n" for line in lines),
        headers={"Content-Type": "application/stream+json"},
    )
