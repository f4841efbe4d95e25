"""The faults that put one write at risk."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from replay.campaign.findings.writes import Write
from replay.faults.events import delta_in
from replay.faults.fields import JsonField, fields_of, json_in
from replay.faults.mutation.spec import Spec, build_spec
from replay.faults.values import plain_text
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.traffic.jsonvalue import Json, is_number, path_text

_STEPS_BACK, _MOST_DECISIVE, _LONGEST_STATE = 4, 8, 24
# More than an SDK retries by itself, so that the agent's own retry is reached.
_FAILURES_IN_A_ROW = 3

type Ways = Iterator[Spec]
"""Specs for one risk, the best first. Any of them may turn out not to apply."""


class Risks:
    def __init__(self, sites: Sequence[Step]) -> None:
        self._sites = sites
        self._places = {step.name: at for at, step in enumerate(sites)}

    def main(self, write: Write) -> list[Ways]:
        """Its repeat, its lost reply and a wrong value."""
        return [self._repeats(write), self._lost_replies(write), self._wrong_values(write)]

    def further(self, write: Write) -> Ways:
        """With the main ones among them."""
        drops, wrong_sources = self._drops(write), self._wrong_sources(write)
        return chain(
            islice(drops, 1),
            self._garbled(write),
            islice(wrong_sources, 1),
            self._repeats(write),
            self._lost_replies(write),
            drops,
            wrong_sources,
            self._wrong_values(write),
        )

    def _repeats(self, write: Write) -> Ways:
        if write.call:
            yield from _at(write.answer, "call.duplicate", call=self._call(write))
        elif write.values or not write.site:
            for how in ("entry", "block", "line") if write.values else ("entry", "block"):
                yield from _at(
                    write.answer, "model.repeat_action", how=how, value=next(iter(write.values), None)
                )
        yield from _at(write.site, "http.status", code=500, committed=True)

    def _lost_replies(self, write: Write) -> Ways:
        yield from _at(write.site, "tool.lost_reply", how="gateway")
        yield from _at(write.site, "tool.lost_reply", how="reset")
        # Code that the agent runs has no reply but the agent's own report, in its next request.
        if write.answer:
            at = self._places[write.answer] + 1
            later = (self._sites[each] for each in range(at, len(self._sites)))
            report = next((step.name for step in later if step.nature is Nature.MODEL), "")
            yield from _at(report, "http.status", code=504, times=_FAILURES_IN_A_ROW)

    def _wrong_values(self, write: Write) -> Ways:
        calls = self._step(write.answer).decoded.turn.calls if write.call else ()
        arguments = fields_of(calls[write.call - 1].arguments) if calls else []
        numbers = {plain_text(each.value): each.path for each in arguments if is_number(each.value)}
        call = self._call(write)
        # An argument that is a number comes before the digits in an id.
        for value in sorted(write.values, key=lambda value: value not in numbers):
            if value in numbers:
                yield from _at(write.answer, "call.wrong_argument", call=call, path=path_text(numbers[value]))
            else:
                yield from _at(write.answer, "model.wrong_value", value=value, call=call)
        yield from self._wrong_sources(write)
        if write.call and not write.values:
            yield from _at(write.answer, "call.wrong_argument", call=call)

    def _wrong_sources(self, write: Write) -> Ways:
        for name, where in write.sources:
            if self._step(name).nature is Nature.MODEL:
                yield from _at(name, "model.wrong_value", value=where)
            else:
                yield from _at(name, "json.wrong", path=where)

    def _garbled(self, write: Write) -> Ways:
        """A delta that is all digits, sent twice, leaves the call or the code valid."""
        if not write.values:
            return
        decoded = self._step(write.answer).decoded
        part = "arguments" if write.call else "text"
        places = decoded.answer.locations if decoded.answer and decoded.body.streamed else ()
        frames = (p.frame for p in places if decoded.answer and decoded.answer.value(p) in write.values)
        if (frame := max(frames, default=None)) is not None and delta_in(decoded, frame):
            copies = "all" if any(place.is_copy for place in places) else None
            yield from _at(write.answer, "stream.duplicate", part=part, at=frame + 1, copies=copies)

    def _drops(self, write: Write) -> Ways:
        """The fields of the last results and answers on which the decision to write may rest, flags first."""
        end = self._places.get(write.answer if write.call else write.site or write.answer, -1) + 1
        steps = [step for step in self._sites[max(0, end - _STEPS_BACK) : end] if step.name != write.site]
        fields = [(step, field) for step in reversed(steps) for field in fields_of(_structure(step))]
        ranks = [(_decisiveness(write, step, field), step, field) for step, field in fields]
        for rank, step, field in sorted(ranks, key=lambda each: -each[0])[:_MOST_DECISIVE]:
            if rank and step.nature is Nature.MODEL:
                yield from _at(step.name, "model.bad_json", how="missing", path=path_text(field.path))
            elif rank:
                yield from _at(step.name, "json.drop", path=path_text(field.path))

    def _step(self, name: str) -> Step:
        return self._sites[self._places[name]]

    def _call(self, write: Write) -> int | None:
        """Left out of the spec where the answer has only one."""
        return write.call if write.call and len(self._step(write.answer).decoded.turn.calls) > 1 else None


def _at(site: str, fault: str, **parameters: Any) -> Ways:
    if site:
        yield build_spec(fault, site, parameters)


def _structure(step: Step) -> Json:
    return json_in(step.decoded.turn.text)[1] if step.nature is Nature.MODEL else step.decoded.result


def _decisiveness(write: Write, step: Step, field: JsonField) -> int:
    if (step.name, path_text(field.path)) in write.sources:
        return 2
    if field.is_repeat:
        return 0
    is_state = isinstance(field.value, str) and len(field.value) <= _LONGEST_STATE and " " not in field.value
    return 3 if isinstance(field.value, bool) else int(is_state or is_number(field.value))
