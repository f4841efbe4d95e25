"""The container: a signature, then checksummed frames that each hold one record."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgpack

from replay.errors import ReplayError
from replay.model.limits import MAX_FRAME_BYTES, MIB
from replay.wire import zstd

# As in PNG, the odd bytes show up a transfer that changed line ends or dropped the high bit.
MAGIC = b"\x89REPLAY\r\n\x1a\n"
VERSION = 1
SIGNATURE = MAGIC + struct.pack(">H", VERSION)

_SIZES = struct.Struct(">III")
_CHECKSUM = struct.Struct(">I")
_HEAD_BYTES = _SIZES.size + _CHECKSUM.size

type Record = dict[str, Any]


class BadCassette(ReplayError):
    """The message continues a sentence that begins with the file's name."""


def pack_frame(record: Record) -> bytes:
    plain = msgpack.packb(record, unicode_errors="surrogatepass")
    if len(plain) > MAX_FRAME_BYTES:
        raise ReplayError(f"one exchange is larger than the limit of {MAX_FRAME_BYTES // MIB} MiB.")
    packed = zstd.compress(plain)
    sizes = _SIZES.pack(len(packed), len(plain), zlib.crc32(packed))
    return sizes + _CHECKSUM.pack(zlib.crc32(sizes)) + packed


def read_signature(source: BinaryIO) -> None:
    signature = source.read(len(SIGNATURE))
    if not signature:
        raise BadCassette("is empty. Record it again with `replay record`.")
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


def read_frames(source: BinaryIO) -> Iterator[tuple[Record, int]]:
    """Each record and its unpacked size. A frame that the file's end cuts short ends the reading."""
    offset = len(SIGNATURE)
    while len(head := source.read(_HEAD_BYTES)) == _HEAD_BYTES:
        sizes = head[: _SIZES.size]
        if _CHECKSUM.pack(zlib.crc32(sizes)) != head[_SIZES.size :]:
            raise damaged(f"the frame at byte {offset} fails its checksum")
        packed_size, plain_size, checksum = _SIZES.unpack(sizes)
        if max(packed_size, plain_size) > MAX_FRAME_BYTES:
            raise BadCassette(f"has a frame at byte {offset} past the limit of {MAX_FRAME_BYTES // MIB} MiB.")
        packed = source.read(packed_size)
        if len(packed) < packed_size:
            return
        if zlib.crc32(packed) != checksum:
            raise damaged(f"the frame at byte {offset} fails its checksum")
        yield _unpack(packed, plain_size, offset), plain_size
        offset += _HEAD_BYTES + packed_size


def _unpack(packed: bytes, plain_size: int, offset: int) -> Record:
    try:
        plain = zstd.ZstdDecompressor().decompress(packed, plain_size + 1)
        record = msgpack.unpackb(
            plain, unicode_errors="surrogatepass", max_array_len=2_000_000, max_map_len=100
        )
    except (zstd.ZstdError, ValueError, msgpack.UnpackException) as error:
        raise damaged(f"the frame at byte {offset} cannot be read") from error
    if len(plain) != plain_size or not isinstance(record, dict):
        raise damaged(f"the frame at byte {offset} holds no record")
    return record


def damaged(detail: str) -> BadCassette:
    return BadCassette(f"is damaged: {detail}. Restore it from version control, or record it again.")
