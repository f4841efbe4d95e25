"""What a responder can return besides a whole response."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from replay.playback.websocket import Utterance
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


type Answer = Response | Streaming | WebSocket
