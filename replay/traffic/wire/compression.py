"""HTTP content codings, chunk by chunk, so that a compressed stream keeps its timing."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import brotli

from replay.errors import ReplayError
from replay.traffic.limits import MAX_BODY_BYTES, MIB
from replay.traffic.wire import zstd

_GZIP_WINDOW = 16 + zlib.MAX_WBITS

type _Member = zlib._Decompress | zstd.ZstdDecompressor


class BodyTooLarge(ReplayError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"a body expands to more than the limit of {limit // MIB} MiB")


class _Unproven(Exception):
    """The bytes ended without showing that they are in the coding."""


def decompress(coding: str, chunks: Sequence[bytes], limit: int = MAX_BODY_BYTES) -> list[bytes] | None:
    """What each chunk adds to the plain body, or None if the bytes are not in that coding.

    A body that was cut short gives as much as can be read. Raises BodyTooLarge past the limit.
    """
    for attempt in _READERS.get(coding, ()):
        try:
            plain, size = [], 0
            for piece in attempt(chunks, limit):
                size += len(piece)
                if size > limit:
                    raise BodyTooLarge(limit)
                plain.append(piece)
        except (zlib.error, zstd.ZstdError, brotli.error, _Unproven):
            continue
        return plain
    return None


def _read_members(new_member: Callable[[], _Member], chunks: Sequence[bytes], limit: int) -> Iterator[bytes]:
    member, room = new_member(), limit
    for data in chunks:
        pieces = []
        while data and limit >= 0:
            if member.eof:
                member = new_member()
            pieces.append(member.decompress(data, limit + 1))
            limit -= len(pieces[-1])
            data = member.unused_data if member.eof else b""
        yield b"".join(pieces)
    if limit == room and any(chunks) and not member.eof:
        raise _Unproven


def _read_bare_deflate(chunks: Sequence[bytes], limit: int) -> Iterator[bytes]:
    member = zlib.decompressobj(-zlib.MAX_WBITS)
    for data in chunks:
        piece = member.decompress(data, limit + 1)
        limit -= len(piece)
        yield piece
    # It has no signature, and plain JSON often reads as its beginning, so only a clean end counts.
    if not member.eof or member.unused_data:
        raise _Unproven


def _read_brotli(chunks: Sequence[bytes], limit: int) -> Iterator[bytes]:
    reader, room = brotli.Decompressor(), limit
    for data in chunks:
        pieces = [reader.process(data, output_buffer_limit=MIB)]
        limit -= len(pieces[-1])
        while pieces[-1] and limit >= 0 and not reader.is_finished():
            pieces.append(reader.process(b"", output_buffer_limit=MIB))
            limit -= len(pieces[-1])
        yield b"".join(pieces)
    if limit == room and any(chunks) and not reader.is_finished():
        raise _Unproven


_READERS: dict[str, list[Callable[[Sequence[bytes], int], Iterator[bytes]]]] = {
    "gzip": [partial(_read_members, lambda: zlib.decompressobj(_GZIP_WINDOW))],
    # Servers send it both with and without the zlib wrapper.
    "deflate": [partial(_read_members, zlib.decompressobj), _read_bare_deflate],
    "br": [_read_brotli],
    "zstd": [partial(_read_members, zstd.ZstdDecompressor)],
}
CODINGS = tuple(_READERS)


def compress(coding: str, chunks: Sequence[bytes]) -> tuple[list[bytes], bytes]:
    """Each chunk compressed so that it can be read on arrival, and the bytes that close the body."""
    if coding == "br":
        writer = brotli.Compressor(quality=1)
        return [writer.process(data) + writer.flush() for data in chunks], writer.finish()
    if coding == "zstd":
        packer = zstd.ZstdCompressor()
        return [packer.compress(data, zstd.ZstdCompressor.FLUSH_BLOCK) for data in chunks], packer.flush()
    deflater = zlib.compressobj(1, wbits=_GZIP_WINDOW if coding == "gzip" else zlib.MAX_WBITS)
    return [deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH) for data in chunks], deflater.flush()
