"""Cleans requests, exchanges and whole cassettes."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from replay.cassette.redact.passes import Form, Pass, Passes
from replay.cassette.redact.traffic import visit_cassette, visit_exchange, visit_outcome, visit_request
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request
from replay.traffic.noise import NO_NOISE


def new_salt() -> str:
    return secrets.token_hex(16)


class Redactor:
    """Remembers every secret that it meets, and replaces it in whatever it is given from then on.

    The values of secret-named variables in `environment` and options in `command` are known from the start.
    A salt switches on stand-ins for personal data. One thread at a time may use a redactor.
    """

    def __init__(
        self, environment: Mapping[str, str] | None = None, salt: str = "", command: Sequence[str] = ()
    ) -> None:
        self._salt = salt
        self._passes = Passes(environment or {}, command, salt)

    @property
    def learned(self) -> int:
        """Grows with each new secret. Until it does, what was cleaned needs no second look."""
        return self._passes.learned

    def reserve(self, placeholders: Iterable[str]) -> None:
        """Keeps these from being given to any secret."""
        self._passes.learn(" ".join(placeholders).encode(), Form.SEPARATE)

    def request(self, request: Request) -> Request:
        return self._clean(request, visit_request)

    def exchange(self, exchange: Exchange) -> Exchange:
        return self._clean(exchange, visit_exchange)

    def outcome(self, outcome: Outcome) -> Outcome:
        return self._clean(outcome, visit_outcome)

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
