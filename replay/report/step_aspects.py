"""What a reader wants to know of a step, by a short name."""

import json

from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.traffic.http import Ending
from replay.traffic.jsonvalue import Json, dump, parse


def aspects(step: Step) -> dict[str, Json]:
    decoded = step.decoded
    if step.nature is Nature.MODEL:
        calls = [[call.name, call.arguments] for call in decoded.turn.calls]
        return {"model": decoded.model, "status": _status(step), "says": decoded.turn.text, "calls": calls}
    query = step.request.address.query
    return {
        "url": step.request.path + f"?{query}" * bool(query),
        "sends": step.call.arguments if step.call else step.payload,
        "status": _status(step),
        "gets": None if step.missed else decoded.result,
    }


def question_aspects(step: Step) -> dict[str, Json]:
    """The instructions, the user's last words, and the results since the model last spoke."""
    prompt = step.decoded.prompt()
    items = prompt.items
    asked = [item.value for item in items if (item.role, item.kind) == ("user", "text")]
    results = [item.value for item in prompt.since_last_answer() if item.kind == "result"]
    return {
        "system": " ".join(aspect_text("", item.value) for item in items if item.role == "system"),
        "user": asked[-1] if asked else "",
        "results": [parse(each, each) if isinstance(each, str) else each for each in results],
    }


def _status(step: Step) -> str:
    if step.missed:
        return "not in the recording"
    response, turn = step.decoded.response, step.decoded.turn
    facts = [str(response.status or "no response"), turn.error]
    facts += [response.ending.value] * (response.ending is not Ending.COMPLETE)
    facts += ["incomplete"] * (not turn.complete)
    return ", ".join(filter(None, facts))


def aspect_text(name: str, value: Json) -> str:
    if name == "calls":
        return "; ".join(f"{tool} {aspect_text('', arguments)}" for tool, arguments in value or ())
    if name == "results":
        return "; ".join(aspect_text("", each) for each in value or ())
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def aspect_texts(name: str, before: Json, after: Json) -> tuple[str, str]:
    """Two sides, spelled so that they can be compared word by word."""
    if name == "calls" and any(isinstance(arguments, str) for _, arguments in after or ()):
        # Arguments that did not parse are shown as they came, which is seldom with spaces.
        return "; ".join(f"{tool} {dump(arguments)}" for tool, arguments in before), aspect_text(name, after)
    return aspect_text(name, before), aspect_text(name, after)
