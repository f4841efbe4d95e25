"""The container: a signature, then checksummed frames that each hold one record."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from io import SEEK_CUR, SEEK_END
from typing import Any, BinaryIO

import msgpack

from replay.cassette.weighing import has_too_many_values, unpack_and_weigh
from replay.errors import ReplayError
from replay.traffic.limits import (
    FREE_CASSETTE_BYTES,
    MAX_CASSETTE_BYTES,
    MAX_FRAME_BYTES,
    MAX_FRAME_EXPANSION,
    MAX_FRAME_VALUES,
    MAX_SPAN_EXPANSION,
    MIB,
)
from replay.traffic.wire import zstd

# As in PNG, the odd bytes show up a transfer that changed line ends or dropped the high bit.
MAGIC = b"\x89REPLAY\r\n\x1a\n"
VERSION = 1
SIGNATURE = MAGIC + struct.pack(">H", VERSION)

_SIZES = struct.Struct(">III")
_CHECKSUM = struct.Struct(">I")
_HEAD_BYTES = _SIZES.size + _CHECKSUM.size

_QUICK, _THOROUGH = 3, 11
_FIRST_COLUMN = msgpack.packb("sizes")

type Record = dict[str, Any]


class BadCassette(ReplayError):
    """The message continues a sentence that begins with the file's name."""


@dataclass(slots=True)
class Allowance:
    """The memory that a file may take, which grows with its size so that a small file stays small."""

    held: int = 0
    file_bytes: int = 0

    def check_frames(self, extra: int, file_bytes: int, offset: int) -> None:
        self.file_bytes = file_bytes
        self._check(extra, MAX_FRAME_EXPANSION * file_bytes, f"the frame at byte {offset}")

    def check_bodies(self, total: int, file_bytes: int) -> None:
        self._check(total, MAX_SPAN_EXPANSION * file_bytes, "its request bodies")

    def _check(self, extra: int, earned: int, part: str) -> None:
        limit = min(FREE_CASSETTE_BYTES + earned, MAX_CASSETTE_BYTES)
        if self.held + extra > limit:
            raise BadCassette(
                f"would take more than {limit // MIB} MiB of memory with {part}, "
                "which is the limit for a cassette of its size."
            )


def pack_frame(record: Record) -> bytes:
    plain = msgpack.packb(record, unicode_errors="surrogatepass")
    if len(plain) > MAX_FRAME_BYTES or has_too_many_values(plain):
        raise ReplayError(
            f"one exchange is past the limit of {MAX_FRAME_BYTES // MIB} MiB or {MAX_FRAME_VALUES:,} values."
        )
    return framed(plain)


def framed(plain: bytes) -> bytes:
    """A frame around any bytes."""
    packed = _compress(plain)
    sizes = _SIZES.pack(len(packed), len(plain), zlib.crc32(packed))
    return sizes + _CHECKSUM.pack(zlib.crc32(sizes)) + packed


def _compress(plain: bytes) -> bytes:
    if len(plain) > MIB // 4 or (split := plain.rfind(_FIRST_COLUMN)) < 0:
        return zstd.compress(plain, _QUICK)
    # Each zstd block has its own code tables, and text and timing have very different bytes.
    packer = zstd.ZstdCompressor(_THOROUGH)
    packer.set_pledged_input_size(len(plain))
    return packer.compress(plain[:split], packer.FLUSH_BLOCK) + packer.compress(
        plain[split:], packer.FLUSH_FRAME
    )


def read_signature(source: BinaryIO) -> None:
    signature = source.read(len(SIGNATURE))
    if not signature:
        raise BadCassette("is empty. Record it again with `replay record`.")
    if SIGNATURE.startswith(signature):
        return
    if signature.startswith(MAGIC[:7]) and not signature.startswith(MAGIC[: len(signature)]):
        raise BadCassette(
            "had its line ends changed. Add `*.cassette binary` to .gitattributes and copy it again."
        )
    if signature.startswith(b"version https"):
        raise BadCassette("is a Git LFS pointer. Fetch the file itself with `git lfs pull`.")
    if len(signature) < len(SIGNATURE) or not signature.startswith(MAGIC):
        raise BadCassette("is not a Replay cassette. For another tool's recording, use `replay import`.")
    version = int.from_bytes(signature[len(MAGIC) :])
    if version > VERSION:
        raise BadCassette(
            f"has format version {version}, newer than this Replay reads ({VERSION}). Upgrade Replay."
        )
    if version == 0:
        raise damaged("its format version is 0")


def most_bytes(source: BinaryIO) -> int:
    """The file's size or, for a pipe, the most that it may be."""
    if not source.seekable():
        return MAX_CASSETTE_BYTES
    start, size = source.tell(), source.seek(0, SEEK_END)
    source.seek(start)
    return size


def has_more_frames(source: BinaryIO, limit: int) -> bool:
    """Goes by their heads alone, which is far quicker than reading them. False for a pipe."""
    if not source.seekable():
        return False
    start, count = source.tell(), 0
    while count <= limit and len(head := source.read(_HEAD_BYTES)) == _HEAD_BYTES and _is_sound(head):
        source.seek(_SIZES.unpack_from(head)[0], SEEK_CUR)
        count += 1
    source.seek(start)
    return count > limit


def _is_sound(head: bytes) -> bool:
    return _CHECKSUM.pack(zlib.crc32(head[: _SIZES.size])) == head[_SIZES.size :]


def read_frames(source: BinaryIO, allowance: Allowance) -> Iterator[Record]:
    """Each record. A frame that the file's end cuts short ends the reading."""
    offset = len(SIGNATURE)
    while len(head := source.read(_HEAD_BYTES)) == _HEAD_BYTES:
        if not _is_sound(head):
            raise damaged(f"the frame at byte {offset} fails its checksum")
        packed_size, plain_size, checksum = _SIZES.unpack_from(head)
        if max(packed_size, plain_size) > MAX_FRAME_BYTES:
            raise BadCassette(f"has a frame at byte {offset} past the limit of {MAX_FRAME_BYTES // MIB} MiB.")
        packed = source.read(packed_size)
        if len(packed) < packed_size:
            return
        if zlib.crc32(packed) != checksum:
            raise damaged(f"the frame at byte {offset} fails its checksum")
        end = offset + _HEAD_BYTES + packed_size
        # While a frame is unpacked, it is in memory twice.
        allowance.check_frames(2 * plain_size, end, offset)
        record, weight = _unpack(packed, plain_size, offset)
        allowance.held += weight
        yield record
        offset = end


def _unpack(packed: bytes, plain_size: int, offset: int) -> tuple[Record, int]:
    """The record, and the bytes of memory that it takes."""
    try:
        plain = zstd.ZstdDecompressor().decompress(packed, plain_size + 1)
        if has_too_many_values(plain):
            raise BadCassette(f"has a frame at byte {offset} past the limit of {MAX_FRAME_VALUES:,} values.")
        record, weight = unpack_and_weigh(plain)
    except (zstd.ZstdError, ValueError, msgpack.UnpackException) as error:
        raise damaged(f"the frame at byte {offset} cannot be read") from error
    if len(plain) != plain_size or not isinstance(record, dict):
        raise damaged(f"the frame at byte {offset} holds no record")
    return record, weight


def damaged(detail: str) -> BadCassette:
    return BadCassette(f"is damaged: {detail}. Restore it from version control, or record it again.")
