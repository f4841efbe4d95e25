"""What an edit changed in what the agent was told, whatever events carried it."""

from dataclasses import dataclass, replace
from typing import Self

from replay.report.edited_events import edited_events
from replay.report.side_by_side import Field
from replay.report.step_aspects import aspect_texts, aspects, question_aspects
from replay.trace.steps import Step, Trace
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json


@dataclass(frozen=True)
class ShownEdit:
    summary: str
    meaning: tuple[Field, ...]
    """Empty if only the form or the timing changed."""
    events: tuple[Field, ...]

    @classmethod
    def of(cls, baseline: Trace, edit: Edit) -> Self:
        return cls(edit.summary, _meaning(baseline, edit), edited_events(baseline, edit))


def _meaning(baseline: Trace, edit: Edit) -> tuple[Field, ...]:
    if edit.is_of_input or not 1 <= edit.exchange <= len(baseline.steps):
        return ()
    before = baseline.step(edit.exchange)
    exchange = replace(before.decoded.exchange, request=edit.asks or before.request, response=edit.response)
    after = replace(before, decoded=Decoded(exchange, before.decoded.codec))
    old, new = (question_aspects(each) if edit.asks else _told(each) for each in (before, after))
    texts = {name: aspect_texts(name, value, new[name]) for name, value in old.items() if value != new[name]}
    return tuple(Field.of(name, *pair) for name, pair in texts.items() if pair[0] != pair[1])


def _told(step: Step) -> dict[str, Json]:
    return {**aspects(step), "stop": step.decoded.turn.stop}
