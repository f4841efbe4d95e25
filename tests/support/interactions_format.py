"""Plays a script in the format of Gemini's Interactions API."""

import json

from replay.demo.script import ToolResult
from replay.demo.server import Reply


class Interactions:
    """Keeps each interaction's task and results, as the real service does for `previous_interaction_id`."""

    def __init__(self):
        self.stored = {}

    def __call__(self, script, request):
        asked = request.json()
        task, results = asked["input"], []
        if previous := asked.get("previous_interaction_id"):
            task, results = self.stored[previous]
            results = [*results, *(ToolResult(each["name"], each["result"]) for each in asked["input"])]
        turn, name = script(task, results), f"v1_Ch{len(self.stored)}dXbWFhY3VqSmpu"
        self.stored[name] = task, results

        head = {"id": name, "object": "interaction", "model": asked["model"]}
        counts = {"total_input_tokens": len(request.body) // 4, "total_output_tokens": turn.tokens}
        usage = {**counts, "total_tokens": sum(counts.values())}
        final = {**head, "status": "requires_action" if turn.calls else "completed", "usage": usage}
        if not asked.get("stream"):
            return Reply.of_json({**final, "steps": [whole for whole, _, _ in _steps(turn)]})
        events = [("interaction.created", {"interaction": {**head, "status": "in_progress"}})]
        for index, (_, empty, deltas) in enumerate(_steps(turn)):
            events.append(("step.start", {"index": index, "step": empty}))
            events += [("step.delta", {"index": index, "delta": delta}) for delta in deltas]
            events.append(("step.stop", {"index": index}))
        events.append(("interaction.completed", {"interaction": final}))
        said = (f"event: {kind}\ndata: {json.dumps({**rest, 'event_type': kind})}" for kind, rest in events)
        return Reply.of_events([*said, "event: done\ndata: [DONE]"])


def _steps(turn):
    """Each step: whole, as a stream opens it, and its deltas."""
    signed = {"signature": "c2lnbmVk"}
    yield {"type": "thought", **signed}, {"type": "thought"}, [{"type": "thought_signature", **signed}]
    if turn.deltas:
        empty, deltas = {"type": "model_output"}, [{"type": "text", "text": text} for text in turn.deltas]
        yield {**empty, "content": [{"type": "text", "text": turn.text}]}, empty, deltas
    for call in turn.calls:
        empty = {"type": "function_call", "id": call.id, "name": call.name, "arguments": {}}
        deltas = [{"type": "arguments_delta", "arguments": piece} for piece in call.fragments]
        yield {**empty, "arguments": json.loads(call.arguments)}, empty, deltas
