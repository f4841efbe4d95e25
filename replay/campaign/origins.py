"""From each write of a clean run back to the answer that asks for it, and the results that it draws on."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import PurePosixPath
from urllib.parse import unquote

from replay.campaign.findings.writes import Write
from replay.faults.fields import fields_of, json_in
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.observed import ObservedStep
from replay.faults.values import NUMBER, plain_text, words_in
from replay.trace.nature import Nature
from replay.trace.steps import Effect, Step
from replay.trace.ties import Tie
from replay.traffic.footprint import Place, Usual
from replay.traffic.jsonvalue import Json, dump, is_number, leaves, path_text
from replay.traffic.text import listed, one_line

_MOST_VALUES, _MOST_SOURCES, _STEPS_BACK = 3, 4, 12
_MOST_UNITS = 500
_WORD_LENGTHS = range(3, 65)

type _Changes = dict[Place, list[str]]
"""The words that each place gains."""


def sites_of(mutator: Mutator) -> list[Step]:
    """Every step that a target can name, in the order in which the agent met them."""
    trace = mutator.trace
    intercepted = {step.tool for step in trace.steps}
    observed = [step for step in mutator.targets.observed if step.tool not in intercepted]
    return sorted((*observed, *trace.compared_steps), key=lambda step: step.number)


def writes_of(mutator: Mutator, usual: Usual | None) -> tuple[Write, ...]:
    """In the order of the run. Without `usual`, only those that the traffic shows."""
    origins, usual = _Origins(mutator), usual or Usual()
    trace = mutator.trace
    # The work of some tools shows in the state, so a call of theirs that changes nothing is no write.
    effects = (each for each in trace.writes if not (each.observed and each.tool in usual.tools))
    found = [origins.of_effect(each) for each in effects if each.number not in trace.inside_tools]
    found += chain.from_iterable(origins.of_state(*each) for each in _changes_by_answer(usual).items())
    return tuple(write for _, write in sorted(found, key=lambda pair: pair[0]))


def _changes_by_answer(usual: Usual) -> dict[int, _Changes]:
    changes: dict[int, _Changes] = defaultdict(dict)
    for expected in usual.places.values():
        units = defaultdict(list)
        for key, ordinal in expected.steps.items():
            units[ordinal].append(key)
        for ordinal, keys in units.items():
            gone = {*words_in([key for key in keys if key in expected.may_remove][:_MOST_UNITS])}
            gone.update(words_in(expected.place.path))
            new = words_in([key for key in keys if key in expected.may_add][:_MOST_UNITS])
            changes[ordinal][expected.place] = [word for word in new if word not in gone]
    return changes


class _Origins:
    """Each write comes with a number by which to order it."""

    def __init__(self, mutator: Mutator) -> None:
        self._trace, self._sites = mutator.trace, sites_of(mutator)
        self._observed = {(s.number, s.path): s for s in self._sites if isinstance(s, ObservedStep)}
        self._asked: dict[int, list[Tie]] = defaultdict(list)
        self._causes: dict[object, Tie] = {}
        for tie in self._trace.ties:
            self._asked[tie.asked_in].append(tie)
            self._causes.update(dict.fromkeys(tie.exchanges, tie))
            self._causes[tie.answered_in, tie.tool, dump(tie.call.arguments)] = tie

    def of_effect(self, effect: Effect) -> tuple[int, Write]:
        step = effect.step
        tie = self._causes.get(step.number if step else (effect.number, effect.tool, dump(effect.body)))
        earlier = (each for each in self._before(effect.number) if each.branch == effect.branch)
        last = next((each for each in earlier if each.nature is Nature.MODEL), None)
        answer = self._trace.step(tie.asked_in) if tie else last
        sent = [effect.body, unquote(step.request.path).split("/") if step and not step.call else []]
        written = [*words_in(sent), *(plain_text(leaf) for _, leaf in leaves(sent))]
        kind = " ".join(step.kind) if step else effect.tool
        site = step or (self._reply_to(tie) if tie else None)
        return effect.number, self._write(
            one_line(effect.title), kind, site, answer, tie, [written], effect.number
        )

    def of_state(self, ordinal: int, changes: _Changes) -> Iterator[tuple[int, Write]]:
        """One write for each call that changed something or, in text and code, for each value."""
        answer = self._trace.model_steps[ordinal - 1] if ordinal else None
        # Before the first answer, a change follows the last reply, if there has been one.
        opening = self._before(self._end_of(None))[:1]
        if not (answer or opening):
            return
        ties: Sequence[Tie | None] = self._asked.get(answer.number if answer else 0) or [None]
        said = {tie: set(_words_of(answer, tie)) for tie in ties}
        groups: dict[tuple[Tie | None, tuple[str, ...]], _Changes] = defaultdict(dict)
        for place, words in sorted(changes.items()):
            clues = {*words, *words_in(place.path)}
            tie = max(said, key=lambda each: (len(said[each] & clues), each and each.nature is Nature.EFFECT))
            groups[tie, () if tie else tuple(_telling(words, said[tie])[:1])][place] = words
        for (tie, _), places in groups.items():
            first = next(iter(places))
            path = PurePosixPath(first.path)
            kind = re.sub(r"\d+", "*", f"{tie.tool if tie else ''} {path.parent} {path.suffix} {first.table}")
            name = listed(list(map(str, places)), 3)
            site = self._reply_to(tie) if tie else None if answer else opening[0]
            write = self._write(name, kind, site, answer, tie, places.values(), self._end_of(answer))
            yield answer.number if answer else 0, write

    def _write(
        self,
        name: str,
        kind: str,
        site: Step | None,
        answer: Step | None,
        tie: Tie | None,
        written: Iterable[Sequence[str]],
        until: int,
    ) -> Write:
        parts, said = list(written), set(_words_of(answer, tie))
        by_turns = chain.from_iterable(zip_longest(*(_telling(part, said) for part in parts)))
        values = sorted(dict.fromkeys(filter(None, by_turns)), key=lambda word: not NUMBER.fullmatch(word))
        # With no call between them, a result that comes after the answer may feed the write too.
        until = answer.number + 1 if tie and answer else until
        earlier = (step for step in self._before(until) if step is not answer)
        return Write(
            name,
            kind,
            site.name if site else "",
            answer.name if answer else "",
            self._asked[tie.asked_in].index(tie) + 1 if tie else 0,
            tuple(values[:_MOST_VALUES]),
            _sources(earlier, set(chain.from_iterable(parts)), said),
        )

    def _reply_to(self, tie: Tie) -> Step | None:
        observed = self._observed.get((tie.answered_in, tie.result.path)) if tie.result else None
        return observed or (self._trace.step(max(tie.exchanges)) if tie.exchanges else None)

    def _before(self, number: int) -> list[Step]:
        """The last few, nearest first."""
        end = bisect_left(self._sites, number, key=lambda step: step.number)
        return self._sites[max(0, end - _STEPS_BACK) : end][::-1]

    def _end_of(self, answer: Step | None) -> int:
        """The number of the next model call."""
        later = self._trace.model_steps
        at = bisect_left(later, answer.number + 1 if answer else 0, key=lambda step: step.number)
        return later[at].number if at < len(later) else len(self._trace.steps) + 1


def _words_of(answer: Step | None, tie: Tie | None) -> list[str]:
    text = answer.decoded.turn.text if answer else ""
    return words_in(tie.call.arguments if tie else json_in(text)[1] or text)


def _telling(written: Iterable[str], said: set[str]) -> list[str]:
    """The numbers that both have, or else the words. A short one may be there by chance."""
    shared = [word for word in dict.fromkeys(written) if word in said]
    numbers = list(filter(NUMBER.fullmatch, shared))
    return sorted(numbers or (word for word in shared if len(word) in _WORD_LENGTHS), key=len, reverse=True)


def _sources(earlier: Iterable[Step], written: set[str], said: set[str]) -> tuple[tuple[str, str], ...]:
    """Each value at the nearest step that gave it, numbers first. An answer gives only what is not `said`."""
    found: dict[str, tuple[bool, str, str]] = {}
    for step in earlier:
        for where, value in _given_by(step):
            text = plain_text(value)
            if text in written and not (step.nature is Nature.MODEL and text in said):
                found.setdefault(text, (not is_number(value), step.name, where))
    ranked = sorted(found.values(), key=lambda source: source[0])
    return tuple((name, where) for _, name, where in ranked[:_MOST_SOURCES])


def _given_by(step: Step) -> Iterator[tuple[str, Json]]:
    if step.nature is not Nature.MODEL:
        fields = fields_of(step.decoded.result)
        yield from (
            (path_text(path), v) for path, v, _ in fields if is_number(v) or (v and isinstance(v, str))
        )
    elif not step.decoded.turn.calls:
        yield from (
            (word, word) for word in _words_of(step, None) if len(word) > 1 and NUMBER.fullmatch(word)
        )
