"""The requests that a service was sent: which of them count, and what each one set going."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from replay.trace.responses import names_id, response_lines, values_in
from replay.trace.volatile import VOLATILE
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request
from replay.traffic.text import whole_words

_READS = ("GET", "HEAD", "OPTIONS")
_LONGEST_START = 10.0


@dataclass(frozen=True)
class Visit:
    """One recorded request that a replay sends."""

    number: int
    """Among the cassette's inbound exchanges, from 1."""
    exchange: Exchange
    calls: range
    """The numbers of the service's own exchanges, from this request until the next."""
    polls: tuple[Exchange, ...] = ()
    """The same read, as the client made it before while it waited for this answer."""

    @property
    def is_read(self) -> bool:
        return self.exchange.request.method in _READS

    @property
    def title(self) -> str:
        return f"{self.exchange.request.method} {self.exchange.request.path}"

    def needs(self, earlier: "Visit", visits: Sequence["Visit"]) -> bool:
        """Whether it uses an id that the client learned only from the response to the earlier one."""
        told = (value for name, value in values_in(earlier.exchange.response).values() if names_id(name))
        ids = {value.rpartition("/")[2] for value in told} - {""}
        known = "\n".join(
            request_text(each.exchange.request) for each in visits if each.number <= earlier.number
        )
        used = whole_words(ids).findall(request_text(self.exchange.request)) if ids else []
        return any(not whole_words([each]).search(known) for each in used)


def request_text(request: Request) -> str:
    fields = (value for _, value in request.headers.without("host", "user-agent", "accept"))
    return "\n".join([request.path, request.address.query, *fields, request.body.decode("utf-8", "replace")])


def visits_in(cassette: Cassette) -> list[Visit]:
    """How often a client polls is chance, so of a read that it repeats only the last counts."""
    starts = [each.started for each in cassette.exchanges]
    kept: list[tuple[int, Exchange, list[Exchange]]] = []
    later: dict[tuple[str, str], tuple[Exchange, list[Exchange]]] = {}
    reads = _Reads(cassette, starts)
    for number, each in reversed(list(enumerate(cassette.inbound, 1))):
        key = each.request.method, each.request.url
        if key in later and not reads.does_work(each, later[key][0]):
            later[key][1].append(each)
            continue
        polls: list[Exchange] = []
        kept.append((number, each, polls))
        if each.request.method in _READS:
            later[key] = each, polls
        else:
            later.clear()
    kept.reverse()
    firsts = [*(bisect_left(starts, each.started) + 1 for _, each, _ in kept), len(starts) + 1]
    return [
        Visit(number, each, range(firsts[at], firsts[at + 1]), tuple(reversed(polls)))
        for at, (number, each, polls) in enumerate(kept)
    ]


class _Reads:
    """Tells a read that makes calls of its own from a poll during which background work made some."""

    def __init__(self, cassette: Cassette, starts: Sequence[float]) -> None:
        self._calls, self._starts = cassette.exchanges, starts
        self._writes = [
            0.0,
            *(each.started for each in cassette.inbound if each.request.method not in _READS),
        ]
        asked = [each.started for each in cassette.inbound]
        waited = [0.0, *accumulate((each.ended for each in cassette.inbound), max)]
        self._unawaited = [
            call.started for call in self._calls if waited[bisect_right(asked, call.started)] < call.answered
        ]

    def does_work(self, read: Exchange, last: Exchange) -> bool:
        """`last` is the same read, as the client made it later."""
        since = self._writes[bisect_right(self._writes, read.started) - 1]
        if bisect_left(self._unawaited, since) < bisect_left(self._unawaited, last.ended):
            return False
        is_cached = read.response.body == last.response.body
        return self._holds_call(read) and (is_cached or self._holds_call(last))

    def _holds_call(self, read: Exchange) -> bool:
        during = self._calls[bisect_left(self._starts, read.started) : bisect_left(self._starts, read.ended)]
        return any(call.ended <= read.ended for call in during)


def working_seconds(cassette: Cassette) -> float:
    """How long a run took. A service's is without the time for which it waited for its clients."""
    total = 0.0
    for visit in visits_in(cassette):
        ends = [visit.exchange.ended, *(cassette.exchange(number).ended for number in visit.calls)]
        total += max(ends) - (*visit.polls, visit.exchange)[0].started
    duration = cassette.outcome.duration if cassette.outcome else 0.0
    return min(duration, total + min(cassette.inbound[0].started, _LONGEST_START)) if total else duration


def answers_in(cassette: Cassette) -> list[Exchange]:
    """The inbound exchanges whose responses are the service's answer."""
    if any(each.served for each in cassette.inbound):
        return list(cassette.inbound)
    return [visit.exchange for visit in visits_in(cassette)]


def troubled_in(run: Cassette) -> Exchange | None:
    """The request on which a service was at work when the first fault came. Those before it are whole."""
    edited = next((each for each in run.exchanges if each.served and each.served.edit is not None), None)
    earlier = (each for each in reversed(run.inbound) if edited and each.started <= edited.started)
    return next((each for each in earlier if each.request.method not in _READS), None)


def output_of(cassette: Cassette) -> bytes:
    """What the agent told its user: a command's stdout, or a service's responses."""
    if cassette.inbound:
        return "\n".join(line for each in answers_in(cassette) for line in response_lines(each)).encode()
    return cassette.outcome.stdout if cassette.outcome else b""


def brought_by_clients(cassette: Cassette) -> Iterator[str]:
    """The text of each inbound request, without the ids and times that the service had given its client."""
    told: set[str] = set()
    for each in cassette.inbound:
        request, response = each.request, each.response
        yield VOLATILE.sub(lambda found: "" if found[0] in told else found[0], request_text(request))
        for text in (*(value for _, value in response.headers), response.body.decode("utf-8", "replace")):
            told.update(VOLATILE.findall(text))


def in_background(cassette: Cassette, turns: Sequence[tuple[int, str]]) -> frozenset[int]:
    """Of a recording's model calls, each with its number and its words, those that answer no client.

    The best evidence that any call has decides: its words are in the response that was waiting for it, or
    in a later one, or a response was merely waiting.
    """
    if not cassette.inbound:
        return frozenset()
    responses = [(each, "".join("".join(response_lines(each)).split())) for each in answers_in(cassette)]

    def evidence(call: Exchange, words: str) -> int:
        later = ((each, text) for each, text in responses if each.ended >= call.started)
        words = "".join(words.split())
        return max(
            (
                2 * bool(words and words in text)
                + (each.started <= call.started and call.answered <= each.ended)
                for each, text in later
            ),
            default=0,
        )

    ranks = {number: evidence(cassette.exchange(number), words) for number, words in turns}
    best = max([1, *ranks.values()])
    return frozenset(number for number, rank in ranks.items() if rank < best)
