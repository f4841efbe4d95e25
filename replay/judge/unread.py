"""Traffic in which Replay cannot see what was decided. No verdict may speak for it."""

from collections.abc import Iterator
from dataclasses import dataclass

from replay.judge.alignment import Alignment
from replay.judge.causes import Cause
from replay.judge.verdict import Verdict
from replay.trace.nature import UNKNOWN_MODEL, Nature
from replay.trace.steps import Step, Trace
from replay.traffic.codecs.fetching import is_pending
from replay.traffic.jsonvalue import Json, parse

_IF_HARMLESS = "If it decides nothing, name it under effects.reads or effects.ignored in replay.yaml."
_BY_HAND = "Compare the two with `replay show`."


@dataclass(frozen=True, slots=True)
class Unread:
    what: str
    doubt: Cause | None
    """Set if the runs differ there."""


@dataclass(frozen=True, slots=True)
class _Part:
    what: str
    value: Json
    settles: str


def unread_traffic(alignment: Alignment) -> Unread | None:
    before, after = list(_parts(alignment.baseline.trace)), list(_parts(alignment.run))
    if not (before or after):
        return None
    # A replay is given the recorded traffic, whatever that says.
    if alignment.run.cassette.is_run:
        return Unread((after or before)[0].what, None)
    pairs = zip(before, after, strict=False)
    differing = [new for old, new in pairs if not alignment.matcher.same(old.value, new.value)]
    differing += after[len(before) :] + before[len(after) :]
    if not differing:
        return Unread(after[0].what, None)
    part = differing[0]
    text = f"Replay cannot read {part.what}, where the runs differ"
    return Unread(part.what, Cause(Verdict.UNCLEAR, text, ("unread",), None, part.settles))


def _parts(trace: Trace) -> Iterator[_Part]:
    for step in trace.compared_steps:
        decoded = step.decoded
        if step.classed == UNKNOWN_MODEL:
            said = [step.payload, _value(decoded.response.body)]
            yield _Part(f"the model API at {step.title}", said, _IF_HARMLESS)
        elif step.nature is Nature.MODEL and (answer := decoded.answer) and decoded.succeeded:
            if hidden := list(answer.codec.unread(answer.body)):
                yield _Part(f"part of the answer to {step.title}", hidden, _BY_HAND)
            elif not answer.locations and not is_pending(answer.body):
                yield _Part(f"the answer to {step.title}", _value(decoded.response.body), _BY_HAND)
        elif _is_unread_socket(step):
            said = [_value(each.data) for each in decoded.exchange.messages]
            yield _Part(f"the WebSocket at {step.title}", said, _IF_HARMLESS)


def _is_unread_socket(step: Step) -> bool:
    """Not one that the settings name, nor one that holds only a provider's greeting."""
    messages = step.decoded.exchange.messages
    if not messages or step.classed != step.evident:
        return False
    return step.nature is not Nature.PROTOCOL or any(each.from_client for each in messages)


def _value(data: bytes) -> Json:
    return parse(data, data.decode("utf-8", "backslashreplace"))
