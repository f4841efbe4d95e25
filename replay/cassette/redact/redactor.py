"""Cleans requests, exchanges and whole cassettes."""

import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from replay.cassette.redact.passes import Pass, Passes
from replay.cassette.redact.recorded import Recorded
from replay.cassette.redact.scanning import Form
from replay.cassette.redact.spans import to_text
from replay.cassette.redact.surroundings import given_secrets
from replay.cassette.redact.texts import Texts
from replay.cassette.redact.traffic import (
    visit_cassette,
    visit_exchange,
    visit_outcome,
    visit_request,
    visit_sent,
)
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request
from replay.traffic.limits import MIB
from replay.traffic.noise import NO_NOISE

_MOST_REMEMBERED = 64 * MIB


def new_salt() -> str:
    return secrets.token_hex(16)


def recorded_in(cassette: Cassette, issued: Collection[str] = ()) -> Recorded:
    """From all that a replay compares."""
    recorded = Recorded(issued)
    for exchange in cassette.exchanges:
        visit_sent(exchange, recorded.add)
    recorded.end_of_requests()
    for exchange in cassette.inbound:
        visit_exchange(exchange, recorded.add)
    if cassette.outcome:
        visit_outcome(cassette.outcome, recorded.add)
    return recorded


class Redactor:
    """Remembers every secret that it meets, and replaces it in whatever it is given from then on.

    The secrets in `environment` and `command` are known from the start. A salt switches on stand-ins for
    personal data. One thread at a time may use a redactor.
    """

    def __init__(
        self, environment: Mapping[str, str] | None = None, salt: str = "", command: Sequence[str] = ()
    ) -> None:
        self._salt = salt
        self._has_stale = False
        self._passes = Passes(given_secrets(tuple((environment or {}).items()), tuple(command)), salt)

    @property
    def learned(self) -> int:
        """Grows with each new secret. Until it does, what was cleaned needs no second look."""
        return self._passes.learned

    def follow(self, recorded: Recorded) -> None:
        """For a replay: it then replaces what the recording has replaced, and leaves what that has left."""
        self._passes.learn(" ".join(recorded.issued).encode(), Form.SEPARATE)
        self._passes.recorded = recorded

    def remember(self) -> None:
        """From now on it keeps the latest texts in memory, so that `take_stale` can tell."""
        self._passes.earlier = Texts(_MOST_REMEMBERED)

    def end_part(self) -> None:
        """What it cleans next belongs to another part, such as an exchange."""
        if self._passes.earlier:
            self._passes.earlier.end_part()

    def take_stale(self) -> int | None:
        """The first part, from 0, that still holds a secret which was learned since the last call."""
        earlier, late, self._passes.learned_late = self._passes.earlier, self._passes.learned_late, []
        self._has_stale |= bool(late and earlier and not earlier.is_whole)
        stale = earlier.first_part_with(late) if late and earlier else None
        self._has_stale |= stale is not None
        return stale

    def originals(self) -> dict[str, str]:
        """Each secret that it has replaced, and would find again anywhere, by its stand-in."""
        return {to_text(new): to_text(old) for new, old in self._passes.originals.items()}

    def request(self, request: Request) -> Request:
        return self._clean(request, visit_request)

    def exchange(self, exchange: Exchange) -> Exchange:
        return self._clean(exchange, visit_exchange)

    def outcome(self, outcome: Outcome) -> Outcome:
        return self._clean(outcome, visit_outcome)

    def run(
        self, exchanges: tuple[Exchange, ...], outcome: Outcome | None
    ) -> tuple[tuple[Exchange, ...], Outcome | None]:
        """The end of a replay, whose requests were cleaned as they came. Responses are the recording's."""
        outcome = outcome and self.outcome(outcome)
        self.take_stale()
        if self._has_stale:
            exchanges = tuple(self._clean(exchange, visit_sent) for exchange in exchanges)
        return exchanges, outcome

    def learn(self, request: Request) -> None:
        visit_request(request, self._passes.learn)

    def cassette(self, cassette: Cassette) -> Cassette:
        """Also finds a secret in exchanges before the one that gives it away."""
        clean = self._clean(cassette, visit_cassette)
        # Learned noise quotes fragments of the traffic, in which no secret could be recognised.
        noise = NO_NOISE if cassette.noise != NO_NOISE and clean != cassette else cassette.noise
        return replace(clean, salt=self._salt or cassette.salt, noise=noise)

    def _clean[T](self, value: T, walk: Callable[[T, Pass], T]) -> T:
        walk(value, self._passes.learn)
        clean = walk(value, self._passes.replace)
        return walk(clean, self._passes.disguise) if self._salt else clean
