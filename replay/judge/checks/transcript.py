"""A run as one JSON object: what a scorer gets, and one line of an export."""

from replay.judge.case import Case
from replay.judge.result import Result
from replay.trace.steps import Trace
from replay.traffic.conversation import Item
from replay.traffic.jsonvalue import Json, dump


def transcript(result: Result) -> dict[str, Json]:
    run = Case(result.alignment)
    messages, report = _messages(run.trace), result.to_json()
    return {
        "input": next((each["content"] for each in messages if each["role"] == "user"), ""),
        "output": run.trace.answer.text,
        "expected_output": run.baseline.answer.text,
        "messages": messages,
        "expected_messages": _messages(run.baseline),
        "tool_calls": [
            {
                "name": call.tool,
                "arguments": call.arguments,
                "result": call.result,
                "failed": call.failed,
                "committed": call.committed,
            }
            for call in run.calls
        ],
        **{
            key: report[key]
            for key in ("verdict", "summary", "faults", "effects", "state", "checks", "outcome")
        },
    }


def _messages(trace: Trace) -> list[dict[str, Json]]:
    """The last conversation with a model, in the Chat Completions shape whatever the provider."""
    if not trace.model_steps:
        return []
    last = trace.model_steps[-1].decoded
    items = [*last.prompt().items]
    if last.turn.text:
        items.append(Item("assistant", "text", last.turn.text))
    items += [
        Item("assistant", "call", call.arguments, name=call.name, call_id=call.id) for call in last.turn.calls
    ]
    messages: list[dict[str, Json]] = []
    for item in items:
        text = item.value if isinstance(item.value, str) else dump(item.value)
        if item.kind == "call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            call = {
                "id": item.call_id,
                "type": "function",
                "function": {"name": item.name, "arguments": text},
            }
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.kind == "result":
            messages.append({"role": "tool", "tool_call_id": item.call_id, "content": text})
        elif item.kind == "text":
            messages.append({"role": item.role, "content": text})
    return messages
