"""A stream sent as the elements of one JSON array, as Gemini does without `alt=sse`.

An element's frame begins with the bracket or comma before it. The closing bracket is a frame of
its own, the trailer.
"""

import json
import re
from collections.abc import Sequence

from replay.traffic import jsonvalue
from replay.traffic.wire.framing import Frame, Framing

TRAILER = Frame(b"\n]", name="]")

_LEAD = re.compile(rb"\s*([\[,])\s*")
_CLOSE = re.compile(rb"\s*(\[\s*)?\]\s*")
_SCANNER = json.JSONDecoder()


class JsonArray(Framing):
    media_type = "application/json"

    def split(self, body: bytes) -> list[Frame]:
        # In Latin-1 an offset in the text is an offset in the bytes.
        text = body.decode("latin-1")
        frames: list[Frame] = []
        start = 0
        while (lead := _LEAD.match(body, start)) and lead[1] == (b"," if frames else b"["):
            try:
                _, end = _SCANNER.raw_decode(text, lead.end())
            except (ValueError, RecursionError):
                break
            data = body[lead.end() : end].decode("utf-8", "replace")
            frames.append(Frame(body[start:end], data, jsonvalue.parse(data)))
            start = end
        if rest := body[start:]:
            close = _CLOSE.fullmatch(rest)
            is_trailer = close is not None and bool(close[1]) != bool(frames)
            frames.append(Frame(rest, name=TRAILER.name if is_trailer else ""))
        return frames

    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        lead = _LEAD.match(like.raw) if like else None
        return (lead[0] if lead else b",\r\n") + data.encode()

    def join(self, frames: Sequence[Frame]) -> list[bytes]:
        """Brackets and commas go where the frames now need them. With no trailer, the array stays open."""
        pieces: list[bytes] = []
        is_open, trailer = False, b""
        for frame in frames:
            raw = frame.raw
            if frame.name == TRAILER.name:
                trailer, raw = raw, b"" if len(pieces) == len(frames) - 1 else b"\n"
            elif frame.data is not None and (lead := _LEAD.match(raw)):
                raw = raw[: lead.start(1)] + (b"," if is_open else b"[") + raw[lead.end(1) :]
                is_open = True
            pieces.append(raw)
        if trailer:
            bare = trailer.replace(b"[", b"")
            pieces[-1] += bare if is_open else trailer if bare != trailer else b"[" + bare
        return pieces


JSON_ARRAY = JsonArray()
