"""A cassette as text for `git diff`. Two recordings of the same behaviour give the same lines."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from replay.report.state import StateDiff
from replay.trace.inbound import answers_in
from replay.trace.responses import response_lines
from replay.trace.steps import Step, Trace
from replay.trace.volatile import TIME, UUID
from replay.traffic.conversation import Item
from replay.traffic.http import Ending
from replay.traffic.jsonvalue import Json, dump, parse
from replay.traffic.text import printable

_LONGEST_RUN, _DAY_IN_ANY_ZONE = 3600, 36 * 3600
_LOOPBACK_PORT = re.compile(r"(?<=//)(127\.0\.0\.1|localhost|\[::1\]):\d+")
_VOLATILE = re.compile(f"(?P<id>{UUID})|(?P<time>{TIME})")


def stable_lines(trace: Trace) -> Iterator[str]:
    """Timing, headers and the ids of calls are left out. UUIDs are numbered, and its own time masked."""
    ids: dict[str, int] = {}

    def masked(found: re.Match[str]) -> str:
        if found["id"]:
            return f"<id {ids.setdefault(found['id'], len(ids) + 1)}>"
        return "<now>" if _is_now(found["time"], trace.cassette.created) else found["time"]

    for line in _lines(trace):
        yield printable(_VOLATILE.sub(masked, _LOOPBACK_PORT.sub(r"\1", line)))


def _is_now(text: str, created: float) -> bool:
    """Any other time is content, such as the date in a model's name or that of a booking."""
    if text[:10].isdigit():
        return abs(int(text[:10]) - created) < _LONGEST_RUN
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return False
    margin = _LONGEST_RUN if moment.tzinfo else _DAY_IN_ANY_ZONE
    return abs(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - created) < margin


def _lines(trace: Trace) -> Iterator[str]:
    cassette = trace.cassette
    said: set[str] = set()
    # Which of two processes comes first is chance.
    for step in sorted(trace.compared_steps, key=lambda step: step.decoded.exchange.branch):
        request, response, branch = step.request, step.decoded.response, step.decoded.exchange.branch
        ending = "" if response.ending is Ending.COMPLETE else f" ({response.ending})"
        yield f"{f'[{branch}] ' if branch else ''}{request.method} {request.url} -> {response.status}{ending}"
        yield from _model_call(step, said) if step.decoded.is_model else _tool_call(step)
        for message in step.decoded.exchange.messages:
            yield from _field("sends" if message.from_client else "gets", _readable(message.data))
        yield ""
    for each in answers_in(cassette):
        yield f"inbound {each.request.method} {each.request.url} -> {each.response.status}"
        yield from _field("gets", _readable(each.request.body))
        yield from _field("answers", "\n".join(response_lines(each)))
        yield ""
    for edit in cassette.edits:
        yield "fault"
        yield from _field("spec", " ".join(edit.specs))
        yield from _field("does", edit.summary)
    if outcome := cassette.outcome:
        yield f"exit {outcome.exit_code}" + (f" ({outcome.stopped})" if outcome.stopped else "")
        for name, data in (("stdin", outcome.stdin), ("stdout", outcome.stdout), ("stderr", outcome.stderr)):
            yield from _field(name, _readable(data))
    yield from _field("state", "\n".join(StateDiff.of(cassette.state).unified()))
    if cassette.cut:
        yield "cut short"


def _model_call(step: Step, said: set[str]) -> Iterator[str]:
    """Each request repeats the conversation, so only what is new in it is shown."""
    prompt, turn = step.decoded.prompt(), step.decoded.turn
    yield from _field("model", prompt.model)
    declared = [
        ("offers", {"name": tool.name, "description": tool.description, "parameters": tool.parameters})
        for tool in prompt.tools
    ]
    told = [(_name_of(item), item.value) for item in prompt.items if item.role != "assistant"]
    seen: dict[str, int] = {}
    for name, value in (*declared, *told):
        text = dump([name, value])
        seen[text] = seen.get(text, 0) + 1
        if (key := f"{seen[text]} {text}") not in said:
            said.add(key)
            yield from _field(name, dump(value) if name == "offers" else value)
    yield from _field("says", turn.text)
    for call in turn.calls:
        yield from _field(f"calls {call.name}", call.arguments)
    yield from _field("error", turn.error)
    yield from _field("stop", str(turn.stop or ""))


def _name_of(item: Item) -> str:
    return "result" if item.kind == "result" else str(item.role)


def _tool_call(step: Step) -> Iterator[str]:
    if step.call:
        yield from _field(f"calls {step.call.name}", step.call.arguments)
    else:
        yield from _field("sends", _readable(step.request.body) if step.payload is None else step.payload)
    result = step.decoded.result
    yield from _field("gets", _readable(step.decoded.response.body) if result is None else result)


def _readable(data: bytes) -> Json:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return f"{len(data)} bytes, SHA-256 {hashlib.sha256(data).hexdigest()}"
    return parse(text, text) if text[:1] in ("{", "[") else text


def _field(name: str, value: Json) -> Iterator[str]:
    text = (
        value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True)
    )
    if lines := text.splitlines():
        yield f"  {' '.join(name.split())}: {lines[0]}"
        yield from (f"    {line}" for line in lines[1:])
