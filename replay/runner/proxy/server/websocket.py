"""The server's side of a WebSocket, as bytes in and bytes out."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Ping, TextMessage
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import generate_accept_token

from replay.playback.websocket import Utterance
from replay.runner.proxy.server.channels import WebSocket
from replay.traffic.codecs.websocket import CLOSE_HEADER
from replay.traffic.exchange import Message
from replay.traffic.http import Ending, Request, Response
from replay.traffic.limits import MAX_BODY_BYTES


def handshake(request: Request, recorded: Response) -> Response:
    """The recorded one, for this client's key, and without the compression that it agreed on."""
    accept = generate_accept_token(request.headers.get("sec-websocket-key").encode()).decode()
    headers = recorded.headers.without("sec-websocket-extensions", CLOSE_HEADER)
    for name, value in (
        ("Upgrade", "websocket"),
        ("Connection", "Upgrade"),
        ("Sec-WebSocket-Accept", accept),
    ):
        headers = headers.with_value(name, value)
    return replace(recorded, headers=headers)


class Frames:
    def __init__(self, socket: WebSocket, takes: Callable[[Message], bool]) -> None:
        """`takes` is offered each message first, and says whether it will see to the answer."""
        self.ending: Ending | None = None
        """Set once the connection is to be closed."""
        self._socket, self._takes = socket, takes
        self._connection = Connection(ConnectionType.SERVER)
        self._partial = bytearray()

    def opening(self) -> bytes:
        return self.saying(self._socket.opening)

    def saying(self, utterance: Utterance) -> bytes:
        return b"".join(self._say(utterance))

    def receive(self, data: bytes) -> bytes:
        self._connection.receive_data(data)
        return b"".join(self._answers())

    def _answers(self) -> Iterator[bytes]:
        for event in self._connection.events():
            if self.ending:
                return
            if isinstance(event, CloseConnection):
                yield from self._close(event.response())
                self.ending = Ending.COMPLETE
            elif isinstance(event, Ping) and self._is_open:
                yield self._connection.send(event.response())
            elif isinstance(event, (TextMessage, BytesMessage)):
                self._partial += event.data.encode() if isinstance(event, TextMessage) else event.data
                if len(self._partial) > MAX_BODY_BYTES:
                    yield from self._close(CloseConnection(CloseReason.MESSAGE_TOO_BIG))
                    self.ending = Ending.COMPLETE
                elif event.message_finished:
                    message = Message(True, bytes(self._partial), isinstance(event, TextMessage))
                    self._partial.clear()
                    if self._socket.is_scripted or not self._takes(message):
                        yield from self._say(self._socket.hear(message))

    @property
    def _is_open(self) -> bool:
        return self._connection.state is ConnectionState.OPEN

    def _say(self, utterance: Utterance) -> Iterator[bytes]:
        if not self._is_open:
            return
        for message in utterance.messages:
            data = message.data
            event = TextMessage(data.decode("utf-8", "replace")) if message.is_text else BytesMessage(data)
            yield self._connection.send(event)
        if utterance.close:
            code, reason = utterance.close
            # wsproto knows "no code" only as this very object, and would send 1000 for the number.
            has_code = code != CloseReason.NO_STATUS_RCVD
            yield from self._close(
                CloseConnection(code, reason) if has_code else CloseConnection(CloseReason.NO_STATUS_RCVD)
            )
        if utterance.breaks:
            self.ending = Ending.RESET

    def _close(self, event: CloseConnection) -> Iterator[bytes]:
        if self._connection.state in (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING):
            yield self._connection.send(event)
