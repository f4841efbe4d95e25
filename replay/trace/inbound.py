"""The requests that a service was sent: which of them count, and what each one set going."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from replay.trace.responses import response_lines
from replay.trace.volatile import VOLATILE
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange

_READS = ("GET", "HEAD", "OPTIONS")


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


def visits_in(cassette: Cassette) -> list[Visit]:
    """How often a client polls is chance, so of a read that it repeats only the last counts."""
    starts = [each.started for each in cassette.exchanges]
    kept: list[tuple[int, Exchange, list[Exchange]]] = []
    later: dict[tuple[str, str], list[Exchange]] = {}
    for number, each in reversed(list(enumerate(cassette.inbound, 1))):
        key = each.request.method, each.request.url
        during = cassette.exchanges[bisect_left(starts, each.started) : bisect_left(starts, each.ended)]
        if key in later and not any(call.ended <= each.ended for call in during):
            later[key].append(each)
            continue
        polls: list[Exchange] = []
        kept.append((number, each, polls))
        if each.request.method in _READS:
            later[key] = polls
        else:
            later.clear()
    kept.reverse()
    firsts = [*(bisect_left(starts, each.started) + 1 for _, each, _ in kept), len(starts) + 1]
    return [
        Visit(number, each, range(firsts[at], firsts[at + 1]), tuple(reversed(polls)))
        for at, (number, each, polls) in enumerate(kept)
    ]


def answers_in(cassette: Cassette) -> list[Exchange]:
    """The inbound exchanges whose responses are the service's answer."""
    if any(each.served for each in cassette.inbound):
        return list(cassette.inbound)
    return [visit.exchange for visit in visits_in(cassette)]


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
        text = _text(request.url, *(value for _, value in request.headers), body=request.body)
        yield VOLATILE.sub(lambda found: "" if found[0] in told else found[0], text)
        told.update(VOLATILE.findall(_text(*(value for _, value in response.headers), body=response.body)))


def _text(*texts: str, body: bytes) -> str:
    return "\n".join([*texts, body.decode("utf-8", "replace")])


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
                + (each.started <= call.started and call.started + call.response.at <= each.ended)
                for each, text in later
            ),
            default=0,
        )

    ranks = {number: evidence(cassette.exchange(number), words) for number, words in turns}
    best = max([1, *ranks.values()])
    return frozenset(number for number, rank in ranks.items() if rank < best)
