"""The connections of one run that outlive their request: event streams and WebSockets."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from replay.playback.reply import Delivery, Reply
from replay.playback.websocket import Dialogue, Utterance
from replay.traffic.cassette import Stopped
from replay.traffic.exchange import Message
from replay.traffic.http import Chunk, Ending, Response


@dataclass(frozen=True)
class Streaming:
    """A response whose chunks come later. They are sent as they are, without compression."""

    start: Response
    """The head, and any chunks that are known already. Its ending is not used."""
    later: AsyncGenerator[Chunk | Ending]
    """An Ending ends the body that way; so does running out, as COMPLETE. Closed if the client leaves."""


@dataclass(frozen=True)
class WebSocket:
    handshake: Response
    opening: Utterance
    hear: Callable[[Message], Utterance]
    is_scripted: bool = True


type Answer = Response | Streaming | WebSocket
type _Pieces = asyncio.Queue[Chunk | Ending]


def _in_real_time(seconds: float, callback: Callable[[], object]) -> object:
    return asyncio.get_running_loop().call_later(seconds, callback)


class Channels:
    def __init__(
        self,
        clock: Callable[[], float],
        stop: Callable[[Stopped], None],
        call_later: Callable[[float, Callable[[], object]], object] = _in_real_time,
    ) -> None:
        """`clock` gives the seconds from the start of the run, and `call_later` keeps the same time."""
        self._clock, self._stop, self._call_later = clock, stop, call_later
        self._streams: WeakValueDictionary[int, _Pieces] = WeakValueDictionary()

    def answer(self, reply: Reply) -> Answer:
        """What the server is to do for a session's reply."""
        if reply.delivery:
            self._deliver(reply.delivery)
        if reply.dialogue:
            dialogue = reply.dialogue
            opening = dialogue.opening(self._clock())
            return WebSocket(reply.response, opening, partial(self._hear, dialogue), dialogue.is_scripted)
        if reply.stays_open:
            pieces: _Pieces = asyncio.Queue()
            self._streams[reply.number] = pieces
            return Streaming(reply.response, _drained(pieces))
        return reply.response

    def _hear(self, dialogue: Dialogue, message: Message) -> Utterance:
        utterance = dialogue.hear(message, self._clock())
        if dialogue.differences:
            self._stop(Stopped.MISS)
        return utterance

    def _deliver(self, delivery: Delivery) -> None:
        if (pieces := self._streams.get(delivery.stream)) is None:
            return
        response = delivery.response
        # Timers, so that one slow reply does not hold up the others on its stream.
        due: dict[float, list[Chunk | Ending]] = {}
        wait = response.delay
        for chunk in response.chunks:
            wait += chunk.delay
            due.setdefault(wait, []).append(Chunk(chunk.data))
        if delivery.closes or response.ending is Ending.RESET:
            due.setdefault(wait, []).append(response.ending)
        for wait, group in due.items():
            self._call_later(wait, partial(_put, pieces, group))


def _put(pieces: _Pieces, group: list[Chunk | Ending]) -> None:
    for piece in group:
        pieces.put_nowait(piece)


async def _drained(pieces: _Pieces) -> AsyncGenerator[Chunk | Ending]:
    while True:
        yield await pieces.get()
