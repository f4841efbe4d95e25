"""One recording of a service, as one cassette for each conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from replay.trace.conversations.sorter import Sorter
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response

CONTEXT_HEADER = "Replay-Context"
"""The number of an inbound request, on that request and on those that the service made for it."""
UNATTRIBUTED = "unattributed"


@dataclass(eq=False)
class _Entry:
    whole: Exchange
    is_inbound: bool
    conversation: int | None = None
    now: float = 0.0

    @property
    def request(self) -> Request:
        return self.whole.request

    @property
    def context(self) -> str:
        return self.request.headers.get(CONTEXT_HEADER)

    @property
    def heard_at(self) -> float:
        times = (self.whole.started + each.at for each in self.whole.response.chunks)
        return max((each for each in times if each <= self.now), default=0.0)

    def exchange(self) -> Exchange:
        response = self.whole.response
        if self.now < self.whole.answered:
            return replace(self.whole, response=Response(0))
        chunks = tuple(each for each in response.chunks if self.whole.started + each.at <= self.now)
        return replace(self.whole, response=replace(response, chunks=chunks))


@dataclass(frozen=True)
class Split:
    conversations: list[Cassette]
    """Each begins with what the service asked for as it started, since it will ask again."""
    unattributed: Cassette


@dataclass
class _Pass:
    entries: Sequence[_Entry]
    shared: frozenset[str]
    """Contexts that a worker has taken over from the request that started it, and uses for everybody."""
    contradicted: set[str] = field(default_factory=set)

    def run(self) -> None:
        sorter, names = Sorter[int, _Entry](self._claim, self._join), count()
        events = [(each.whole.started, False, each) for each in self.entries]
        events += [(max(each.whole.ended, each.whole.started), True, each) for each in self.entries]
        visits: dict[str, _Entry] = {}
        under_way: set[_Entry] = set()
        for each in self.entries:
            each.conversation = None
        for now, is_end, entry in sorted(events, key=lambda event: event[:2]):
            for each in under_way:
                each.now = now
            if is_end:
                under_way.remove(entry)
                sorter.end(entry)
                continue
            visit = None if entry.is_inbound or entry.context in self.shared else visits.get(entry.context)
            if visit:
                pointed = sorter.candidates(entry)
                if pointed and visit.conversation not in pointed and visit not in under_way:
                    self.contradicted.add(entry.context)
            found = visit.conversation if visit else sorter.find(entry)
            entry.conversation = next(names) if found is None and sorter.opens(entry) else found
            entry.now = now
            under_way.add(entry)
            visits |= {entry.context: entry} if entry.is_inbound and entry.context else {}
            sorter.begin(entry, entry.conversation)

    def _claim(self, entry: _Entry, conversation: int) -> None:
        entry.conversation = conversation

    def _join(self, part: int, whole: int) -> None:
        for each in self.entries:
            each.conversation = whole if each.conversation == part else each.conversation


def split(cassette: Cassette) -> Split:
    """By context where a request has one, and otherwise by content."""
    first = min(each.started for each in cassette.inbound)
    opening = [each for each in cassette.exchanges if each.started < first]
    entries = [_Entry(each, True) for each in cassette.inbound]
    entries += [_Entry(each, False) for each in cassette.exchanges[len(opening) :]]
    (sorting := _Pass(entries, frozenset())).run()
    if sorting.contradicted:
        _Pass(entries, frozenset(sorting.contradicted)).run()
    groups: dict[int | None, list[_Entry]] = {}
    for each in entries:
        groups.setdefault(each.conversation, []).append(each)
    # Without a request of the service's own, as for a health check, there is nothing to replay.
    whole = [group for group in groups.values() if len({each.is_inbound for each in group}) == 2]
    placed = {each for group in whole for each in group}
    rest = [each for each in entries if each not in placed and not each.is_inbound]
    return Split([_part(cassette, opening, each) for each in whole], _part(cassette, [], rest))


def _part(cassette: Cassette, opening: Iterable[Exchange], entries: Sequence[_Entry]) -> Cassette:
    inbound, outbound = (
        [_plain(each.whole) for each in entries if each.is_inbound == side] for side in (True, False)
    )
    # What the service printed is about all its users.
    outcome = cassette.outcome and replace(cassette.outcome, stdout=b"", stderr=b"")
    return replace(cassette, exchanges=(*opening, *outbound), inbound=tuple(inbound), outcome=outcome)


def _plain(exchange: Exchange) -> Exchange:
    request = exchange.request
    return replace(exchange, request=replace(request, headers=request.headers.without(CONTEXT_HEADER)))
