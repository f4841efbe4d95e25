"""The binary event stream of AWS.

A message is its length, its headers' length and their CRC, then headers, payload, and a CRC of it all.
"""

import base64
import struct
from dataclasses import replace
from zlib import crc32

from replay.traffic import jsonvalue
from replay.traffic.wire.framing import Frame, Framing

_PRELUDE = struct.Struct(">III")
_CRC_SIZE = 4
_STRING = 7
_SIZED_TYPES = (6, _STRING)
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_NAME_HEADERS = (b":event-type", b":exception-type", b":error-code")


class EventStream(Framing):
    """A frame is named for its event or exception type. One that fails a check has no name or payload."""

    media_type = "application/vnd.amazon.eventstream"

    def split(self, body: bytes) -> list[Frame]:
        frames, start = [], 0
        while start < len(body):
            # Past a damaged prelude nothing says where the next message begins.
            end = start + (message_size(body, start) or len(body))
            frames.append(_read_message(body[start:end]))
            start = end
        return frames

    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        headers = _parts(like.raw)[0] if like and message_size(like.raw) else _new_headers(name)
        payload = data.encode()
        lengths = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + _CRC_SIZE, len(headers))
        return _with_crc(_with_crc(lengths) + headers + payload)


class WrappedChunks(EventStream):
    """Events named `chunk` that hold their JSON in base64. A frame's payload is that inner JSON."""

    def split(self, body: bytes) -> list[Frame]:
        return [frame if is_exception(frame.name) else _unwrapped(frame) for frame in super().split(body)]

    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        if is_exception(name):
            return super().wrap(data, name, like)
        outer = jsonvalue.get_dict(_read_message(like.raw).value) if like else {}
        wrapped = {**outer, "bytes": base64.b64encode(data.encode()).decode()}
        return super().wrap(jsonvalue.dump(wrapped), "chunk", like)


def is_exception(name: str) -> bool:
    return name.endswith(("Exception", "Error", "Failure"))


def message_size(body: bytes, start: int = 0) -> int:
    """The size that a sound prelude at `start` declares; 0 if there is none."""
    if len(body) - start < _PRELUDE.size:
        return 0
    size, headers_size, crc = _PRELUDE.unpack_from(body, start)
    is_sound = crc == crc32(body[start : start + 8]) and size >= _PRELUDE.size + headers_size + _CRC_SIZE
    return int(size) if is_sound else 0


def _with_crc(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CRC_SIZE)


def _parts(raw: bytes) -> tuple[bytes, bytes]:
    headers_end = _PRELUDE.size + _PRELUDE.unpack_from(raw)[1]
    return raw[_PRELUDE.size : headers_end], raw[headers_end:-_CRC_SIZE]


def _read_message(raw: bytes) -> Frame:
    if message_size(raw) != len(raw) or _with_crc(raw[:-_CRC_SIZE]) != raw:
        return Frame(raw)
    block, payload = _parts(raw)
    if (headers := _read_headers(block)) is None:
        return Frame(raw)
    name = next((headers[key] for key in _NAME_HEADERS if key in headers), b"")
    data = payload.decode("utf-8", "replace")
    return Frame(raw, data, jsonvalue.parse(data), name.decode("utf-8", "replace"))


def _read_headers(block: bytes) -> dict[bytes, bytes] | None:
    headers, at = {}, 0
    while at < len(block):
        type_at = at + 1 + block[at]
        if type_at >= len(block):
            return None
        name, kind, at = block[at + 1 : type_at], block[type_at], type_at + 1
        if kind in _SIZED_TYPES:
            size, at = int.from_bytes(block[at : at + 2]), at + 2
        elif kind in _FIXED_SIZES:
            size = _FIXED_SIZES[kind]
        else:
            return None
        headers[name], at = block[at : at + size], at + size
    return headers if at == len(block) else None


def _new_headers(name: str) -> bytes:
    kind = "exception" if is_exception(name) else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    pairs = ((key.encode(), value.encode()) for key, value in fields.items())
    return b"".join(bytes([len(k)]) + k + struct.pack(">BH", _STRING, len(v)) + v for k, v in pairs)


def _unwrapped(frame: Frame) -> Frame:
    try:
        data = base64.b64decode(jsonvalue.get(frame.value, "bytes")).decode("utf-8", "replace")
    except (TypeError, ValueError):
        return replace(frame, data=None, value=None)
    return replace(frame, data=data, value=jsonvalue.parse(data))


EVENT_STREAM = EventStream()
WRAPPED_CHUNKS = WrappedChunks()
