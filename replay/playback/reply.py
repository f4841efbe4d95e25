"""What a session tells its server to do about one request."""

from dataclasses import dataclass

from replay.playback.questions import Question
from replay.playback.websocket import Dialogue
from replay.traffic.cassette import Stopped
from replay.traffic.http import Response


@dataclass(frozen=True, slots=True)
class Delivery:
    """A reply that travels on a stream that is already open."""

    stream: int
    """The number of the exchange that opened it."""
    response: Response
    closes: bool = False
    """Whether the stream ends as this response does. A reset ends it in any case."""


@dataclass(frozen=True, slots=True)
class Reply:
    response: Response
    number: int
    """The exchange's number in the run."""
    stop: Stopped | None = None
    """Set if the run cannot honestly go on."""
    signal: str = ""
    stays_open: bool = False
    """Later deliveries continue this response."""
    delivery: Delivery | None = None
    dialogue: Dialogue | None = None
    """Set if the response opens a WebSocket."""
    question: Question | None = None
    """Set if no source had an answer, and a real model could give one."""
