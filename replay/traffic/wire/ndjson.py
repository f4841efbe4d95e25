"""One JSON document a line."""

import re
from collections.abc import Sequence

from replay.traffic import jsonvalue
from replay.traffic.wire.framing import Frame, Framing

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class JsonLines(Framing):
    media_type = "application/x-ndjson"

    def split(self, body: bytes) -> list[Frame]:
        return [_read_line(line) for line in _LINE.findall(body)]

    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        newline = b"\r\n" if like and like.raw.endswith(b"\r\n") else b"\n"
        # In JSON a raw line end can only be white space, and here it would end the event.
        return data.encode().replace(b"\r", b" ").replace(b"\n", b" ") + newline

    def join(self, frames: Sequence[Frame]) -> list[bytes]:
        """A last line may lack its line end, which it needs once another follows it."""
        pieces = [frame.raw for frame in frames]
        for index, frame in enumerate(frames[:-1]):
            if frame.value is not None and not frame.raw.endswith(b"\n"):
                pieces[index] += b"\n"
        return pieces


def _read_line(raw: bytes) -> Frame:
    data = raw.strip().decode("utf-8-sig", "replace")
    return Frame(raw, data, jsonvalue.parse(data)) if data else Frame(raw)


NDJSON = JsonLines()
