"""Cleans requests, exchanges and whole cassettes."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

from replay.model.cassette import Cassette, Outcome
from replay.model.exchange import Exchange
from replay.model.http import Headers, Request
from replay.redact.placeholders import PLACEHOLDER


def new_salt() -> str:
    return secrets.token_hex(16)


class Redactor:
    def __init__(self, environment: Mapping[str, str] | None = None, salt: str = "") -> None:
        self._salt = salt
        self._known: dict[str, str] = {}

    def request(self, request: Request) -> Request:
        fields = []
        for name, value in request.headers:
            if name.lower() in ("authorization", "x-api-key", "api-key") and not PLACEHOLDER.search(value):
                scheme, space, secret = value.rpartition(" ")
                value = scheme + space + self._known.setdefault(secret, f"REDACTED-{len(self._known) + 1}")
            fields.append((name, value))
        return replace(request, headers=Headers.of(fields))

    def exchange(self, exchange: Exchange) -> Exchange:
        return replace(exchange, request=self.request(exchange.request))

    def outcome(self, outcome: Outcome) -> Outcome:
        return outcome

    def cassette(self, cassette: Cassette) -> Cassette:
        exchanges = tuple(map(self.exchange, cassette.exchanges))
        return replace(cassette, exchanges=exchanges, salt=self._salt or cassette.salt)
