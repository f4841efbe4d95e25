"""Server-sent events."""

import re

from replay.traffic import jsonvalue
from replay.traffic.wire.framing import Frame, Framing

LINE_END = re.compile(rb"\r\n|\n|\r")
# Atomic, so that one CRLF is never read as two line ends.
_EVENT_END = re.compile(rb"(?>\r\n|\n|\r){2}")
_BOM = b"\xef\xbb\xbf"


class ServerSentEvents(Framing):
    media_type = "text/event-stream"

    def split(self, body: bytes) -> list[Frame]:
        frames, start = [], 0
        for end in _EVENT_END.finditer(body):
            frames.append(_read_event(body[start : end.end()]))
            start = end.end()
        if start < len(body):
            # Clients drop an event that is unfinished when the stream ends.
            frames.append(Frame(body[start:]))
        return frames

    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        if like is None:
            newline, kept = b"\n", [f"event: {name}".encode()] if name else []
        else:
            first_end = LINE_END.search(like.raw)
            newline = first_end.group() if first_end else b"\n"
            kept = [line for line in _lines(like.raw) if line and line.partition(b":")[0] != b"data"]
        payload = [b"data: " + line for line in LINE_END.split(data.encode())]
        return newline.join([*kept, *payload, b"", b""])


def _lines(raw: bytes) -> list[bytes]:
    return LINE_END.split(raw.removeprefix(_BOM))


def _read_event(raw: bytes) -> Frame:
    name, lines = b"", []
    for line in _lines(raw):
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    data = b"\n".join(lines).decode("utf-8", "replace") if lines else None
    return Frame(raw, data, jsonvalue.parse(data or ""), name.decode("utf-8", "replace"))


SSE = ServerSentEvents()
