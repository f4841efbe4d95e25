"""Which recorded reply a read gets: one from a moment at which the same writes had been committed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import unquote

from replay.playback.baseline import Baseline
from replay.playback.matcher import Match
from replay.trace.evidence import ids_in
from replay.trace.nature import TOKEN_GRANT, Nature
from replay.trace.steps import Step, endpoint
from replay.trace.ties import Tie
from replay.trace.verbs import is_command, words
from replay.traffic.codecs.http import form_fields
from replay.traffic.exchange import Difference, Label, Served
from replay.traffic.jsonvalue import dump, leaves, parse

DONE, NOT_DONE = "done", "not done"
_CODE = re.compile(r"(?=.*\d)[A-Za-z][\w-]{2,80}")
_SHORTEST_ID = 3
_MOST_HELD_BACK = 3


class Reads:
    """Follows one run."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._committed: set[int] = set()
        """By their numbers in the recording."""
        self._unrecorded: list[_Call] = []
        self._served: Counter[int] = Counter()
        self._calls: dict[int, _Call] = {}

    def note(self, asked: Step, recorded: Step | None, served: Served) -> None:
        if asked.nature is not Nature.EFFECT:
            self._served[served.source or 0] += served.edit is None
        elif served.committed and recorded:
            self._committed.add(recorded.number)
        elif served.committed:
            self._unrecorded.append(_Call(asked, self._baseline.form_of(asked).origin))

    def restart(self) -> None:
        self._served.clear()

    def preferred(self, match: Match) -> Match:
        """Never a miss, for a run with no fault so far: there, parallel requests may just have raced."""
        chosen = self.followed(match) if len(match.alike) > 1 else match
        return match if chosen.label is Label.MISS else chosen

    def followed(self, match: Match) -> Match:
        """The read's match among the replies that fit this run's writes. A miss if there is none."""
        step, replies = match.step, match.alike
        if not replies or step is None or step.nature is not Nature.READ or step.classed == TOKEN_GRANT:
            return match
        read = self._call(step)
        if write := next((each for each in self._unrecorded if each.shows_in(read)), None):
            return _miss(match, write.step, True)
        if (conflict := next(self._conflicts(step, replies), None)) is None:
            return match
        fitting = [each for each in replies if not any(self._conflicts(each, replies))]
        chosen = next((each for each in fitting if not self._served[each.number]), None)
        # An agent that polls may be waiting for a reply that is held back, which is no fault of its own.
        if fitting and not chosen and self._served[fitting[-1].number] <= _MOST_HELD_BACK:
            return replace(match, step=fitting[-1], beyond=True)
        if chosen:
            return replace(match, step=chosen, beyond=False)
        return _miss(match, conflict, conflict.number in self._committed)

    @cached_property
    def _writes(self) -> list[Step]:
        return [each.step for each in self._baseline.trace.writes if each.step]

    @cached_property
    def _ties(self) -> dict[int, Tie]:
        return {number: tie for tie in self._baseline.trace.ties for number in tie.exchanges}

    def _conflicts(self, reply: Step, replies: Sequence[Step]) -> Iterator[Step]:
        """The writes that it shows and this run lacks, or the other way round."""
        for write in self._writes:
            is_otherwise = (write.number < reply.number) != (write.number in self._committed)
            if is_otherwise and not self._raced(write, reply) and self.shows(write, reply, replies):
                yield write

    def shows(self, write: Step, reply: Step, replies: Sequence[Step]) -> bool:
        """Replies from both sides of the write settle it. With one side only, the two calls have to."""
        before = next((each for each in reversed(replies) if each.number < write.number), None)
        after = next((each for each in replies if each.number > write.number), None)
        if not (before and after):
            return self._call(write).shows_in(self._call(reply))
        if self._told(before) == self._told(after):
            return False
        read = self._call(after)
        between = [self._call(each) for each in self._writes if before.number < each.number < after.number]
        causes = [each for each in between if each.shows_in(read)] or filter(read.shares_host, between)
        return self._call(write) in causes

    def _told(self, read: Step) -> tuple[int, str | bytes]:
        """Without the tokens and times that are new in every reply."""
        response, result = read.decoded.response, read.decoded.result
        return response.status, response.body if result is None else self._baseline.masks.of_value(
            result
        ).text

    def _raced(self, write: Step, read: Step) -> bool:
        """Then the recording does not say which came first, and nor does the next run."""
        one, other = write.decoded.exchange, read.decoded.exchange
        if one.started < other.ended and other.started < one.ended:
            return True
        first, second = (self._ties.get(each.number) for each in (write, read))
        return bool(first and second and first is not second and first.asked_in == second.asked_in)

    def _call(self, step: Step) -> "_Call":
        if step.number not in self._calls:
            self._calls[step.number] = _Call(step, self._baseline.forms[step.number].origin)
        return self._calls[step.number]


def _miss(match: Match, write: Step, is_done: bool) -> Match:
    recorded, now = (NOT_DONE, DONE) if is_done else (DONE, NOT_DONE)
    return replace(match, label=Label.MISS, differences=(Difference(write.title, dump(recorded), dump(now)),))


class _Call:
    """What a request is about, as far as it and its reply tell."""

    def __init__(self, step: Step, origin: str) -> None:
        self.step, self._origin = step, origin
        # At an address that serves many operations, the path says nothing.
        is_plain = not (step.call or step.operation)
        self._path = unquote(step.request.path).strip("/").split("/") if is_plain else []
        pattern = endpoint(step.request)[1].strip("/").split("/")
        self._path_ids = {part for part, kind in zip(self._path, pattern, strict=False) if kind == "*"}
        name = "/".join(pattern) if is_plain else step.operation or step.tool
        self._words = [word.removesuffix("s") for word in words(name) if not is_command(word)]
        self._sent = [form_fields(step.request.address.query), step.arguments]
        self._fields = {(path[-1], str(value)) for path, value in leaves(self._sent) if value is not None}

    def shares_host(self, other: "_Call") -> bool:
        return not (self._origin and other._origin) or self._origin == other._origin

    def shows_in(self, read: "_Call") -> bool:
        """Whether this write is known to bear on that read's reply."""
        if not self._created.isdisjoint(read._reply[1]):
            return True
        if not self.shares_host(read):
            return False
        is_along = bool(self._path and read._path) and all(map(str.__eq__, self._path, read._path))
        if is_along and self._path_ids:
            return True
        names = {name for name, _ in self._fields if isinstance(name, str)}
        if named := read._ids | {value for name, value in read._fields if name in names}:
            return named <= {*self._path, *self._created, *(value for _, value in self._fields)}
        subject = "".join(self._words[-1:])
        return is_along or (bool(subject) and subject in {*read._words, *read._reply[0]})

    @cached_property
    def _ids(self) -> set[str]:
        codes = {value for _, value in self._fields if _CODE.fullmatch(value)}
        return self._path_ids | codes | {str(parse(each)) for each in ids_in(self._sent)}

    @cached_property
    def _created(self) -> set[str]:
        own = {"id", *(f"{word} id" for word in self._words[-1:])}
        given = leaves(self.step.decoded.result)
        ids = {str(value) for path, value in given if 0 < len(path) < 3 and _spelled(path[-1]) in own}
        sent = {*self._path, *(value for _, value in self._fields), "None"}
        return {each for each in ids - sent if len(each) >= _SHORTEST_ID}

    @cached_property
    def _reply(self) -> tuple[set[str], set[str]]:
        """The words of its fields' names, and its values."""
        found = list(leaves(self.step.decoded.result))
        names = {part for path, _ in found for part in path if isinstance(part, str)}
        stems = {re.sub("(s|ed)$", "", word) for name in names for word in words(name)}
        return stems, {str(value) for _, value in found}


def _spelled(name: str | int) -> str:
    return " ".join(words(str(name)))
