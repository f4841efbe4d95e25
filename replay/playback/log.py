"""The exchanges of one run, as they happen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from replay.cassette.spans import SpanWriter, join_spans
from replay.playback.refit import as_timed
from replay.playback.websocket import Dialogue
from replay.traffic.codecs.base import Codec
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.registry import codec_for
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response
from replay.traffic.rope import Rope

_LONG_BODY = 64 * 1024


class ExchangeLog:
    """Exchanges are numbered from 1."""

    def __init__(self, most: int | None = None) -> None:
        """With `most`, memory is bounded: only so many of the latest are kept, and no WebSocket messages."""
        self.count = 0
        self._most = most
        self._exchanges: dict[int, Exchange] = {}
        self._dialogues: dict[int, Dialogue] = {}
        self._codecs: dict[int, Codec] = {}
        self._spans = SpanWriter()
        self._long_bodies: list[Rope] = []

    def __getitem__(self, number: int) -> Exchange:
        return self._exchanges[number]

    def __setitem__(self, number: int, exchange: Exchange) -> None:
        self._exchanges[number] = exchange

    def decoded(self, number: int) -> Decoded:
        """Finding its codec may take a look at the whole body, so that is done once."""
        if number not in self._codecs:
            self._codecs[number] = codec_for(self[number].request)
        return Decoded(self[number], self._codecs[number])

    def append(self, exchange: Exchange) -> None:
        self.count += 1
        if self._most is None and len(exchange.request.body) >= _LONG_BODY:
            exchange = replace(exchange, request=self._sharing_its_body(exchange.request))
        self._exchanges[self.count] = exchange
        if self._most is not None:
            self._exchanges.pop(self.count - self._most, None)

    def follow(self, number: int, dialogue: Dialogue) -> None:
        """The dialogue's messages will be part of that exchange."""
        if self._most is None:
            self._dialogues[number] = dialogue

    def exchanges(self, timed: Mapping[int, Response] | None = None) -> tuple[Exchange, ...]:
        """`timed` is the baseline's."""
        return tuple(self._as_run(number, timed or {}) for number in self._exchanges)

    def _sharing_its_body(self, request: Request) -> Request:
        """Each request repeats the conversation, which is so held only once."""
        self._long_bodies.append(join_spans(self._spans.spans(request.body), self._long_bodies))
        return replace(request, body=cast(bytes, self._long_bodies[-1]))

    def _as_run(self, number: int, timed: Mapping[int, Response]) -> Exchange:
        response = self[number].response
        exchange = replace(self[number], response=timed.get(id(response)) or as_timed(response))
        return self._dialogues[number].added_to(exchange) if number in self._dialogues else exchange
