"""A response as HTTP/1.1 bytes, grouped by the waits between them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from replay.traffic.failure import status_phrase
from replay.traffic.http import Ending, Response
from replay.traffic.wire.compression import CODINGS, compress

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# Pieces this large come from a download that the network split, not from a stream of events.
_DOWNLOAD_CHUNK_BYTES = 2048
_STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream")


@dataclass(frozen=True, slots=True)
class Transmission:
    writes: tuple[tuple[float, bytes], ...]
    """Each write with the seconds to wait before it."""
    ending: Ending
    """RESET also where a stated length is false, since nothing more could follow on that connection."""


def transmission(
    response: Response, method: str, accepted_codings: str, chunking: bool = True
) -> Transmission:
    if response.status == 0:
        ending = Ending.STALL if response.ending is Ending.STALL else Ending.RESET
        return Transmission(((response.delay, response.body),), ending)
    fields = list(response.headers.without("transfer-encoding"))
    if method == "HEAD" or response.status < 200 or response.status in (204, 304):
        return Transmission(((response.delay, _head(response.status, fields)),), Ending.COMPLETE)
    pieces, ending = [(chunk.delay, chunk.data) for chunk in response.chunks], response.ending
    coding = response.coding
    if (
        coding in CODINGS
        and coding in accepted_codings.lower()
        and not response.headers.get("content-encoding")
    ):
        packed, closing = compress(coding, [data for _, data in pieces])
        pieces = [(delay, data) for (delay, _), data in zip(pieces, packed, strict=True)]
        pieces += [(0.0, closing)] if ending is Ending.COMPLETE else []
        fields.append(("content-encoding", coding))
    size = sum(len(data) for _, data in pieces)
    if stated := response.headers.get("content-length"):
        ending = Ending.RESET if ending is Ending.COMPLETE and stated != str(size) else ending
    elif chunking and _is_stream(response):
        fields.append(("transfer-encoding", "chunked"))
        pieces = [(delay, b"%x\r\n%s\r\n" % (len(data), data) if data else b"") for delay, data in pieces]
        pieces += [(0.0, b"0\r\n\r\n")] if ending is Ending.COMPLETE else []
    else:
        fields.append(("content-length", str(size + (ending is not Ending.COMPLETE))))
    return Transmission(_merged([(response.delay, _head(response.status, fields)), *pieces]), ending)


def _is_stream(response: Response) -> bool:
    chunks = response.chunks
    if response.ending is not Ending.COMPLETE or response.headers.media_type in _STREAM_TYPES:
        return True
    return len(chunks) > 1 and sum(len(chunk.data) for chunk in chunks) < _DOWNLOAD_CHUNK_BYTES * len(chunks)


def sendable(fields: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A cassette's headers are a stranger's text, and must not be able to start a line of their own."""
    return [(name, _CONTROL.sub(" ", value).strip()) for name, value in fields if _TOKEN.fullmatch(name)]


def _head(status: int, fields: list[tuple[str, str]]) -> bytes:
    lines = [f"HTTP/1.1 {status} {status_phrase(status)}"]
    lines += [f"{name}: {value}" for name, value in sendable(fields)]
    return "\r\n".join([*lines, "", ""]).encode("utf-8", "replace")


def _merged(pieces: list[tuple[float, bytes]]) -> tuple[tuple[float, bytes], ...]:
    """One write for all that goes out at once. Chunked framing still shows the client each boundary."""
    groups: list[tuple[float, list[bytes]]] = []
    for delay, data in pieces:
        if delay > 0 or not groups:
            groups.append((delay, []))
        groups[-1][1].append(data)
    return tuple((delay, b"".join(datas)) for delay, datas in groups)
