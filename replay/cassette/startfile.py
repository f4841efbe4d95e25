"""NAME.start as bytes: a signature of its own, then frames like a cassette's."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from replay.cassette.frames import Allowance, BadCassette, Record, damaged, pack_frame, read_frames
from replay.cassette.records import BINARY, expect
from replay.traffic.limits import MAX_START_BYTES, MAX_START_FILE_BYTES, MAX_START_PATHS, MIB
from replay.traffic.start import is_sound
from replay.traffic.state import Entry, Type

MAGIC = b"\x89RSTART\r\n\x1a\n"
VERSION = 1
_SIGNATURE = MAGIC + struct.pack(">H", VERSION)
# Whole databases and Replay's own files can bring a few more paths than were counted.
MOST_ENTRIES = 5 * MAX_START_PATHS
_LONGEST_TARGET = 4095
_MODE_BITS = 0o7777


def encode_start(start_id: str, entries: Iterable[Entry]) -> Iterator[bytes]:
    yield _SIGNATURE + pack_frame({"type": "header", "id": start_id})
    for entry in entries:
        yield pack_frame({"type": "entry", "entry": BINARY.write(entry)})
    yield pack_frame({"type": "end"})


def read_id(source: BinaryIO) -> str:
    return _opened(source)[0]


def read_entries(source: BinaryIO) -> dict[str, Entry]:
    """By path. Anyone may have written the bytes."""
    entries: dict[str, Entry] = {}
    total = 0
    for number, record in enumerate(_opened(source)[1], 2):
        if record.get("type") == "end":
            return entries
        if number > MOST_ENTRIES + 1:
            raise BadCassette(f"has more records than the limit of {MOST_ENTRIES:,}.")
        if record.get("type") != "entry":
            continue
        try:
            entry = _checked(BINARY.read(Entry, record.get("entry")))
        except ValueError as error:
            raise damaged(f"record {number} is malformed ({error})") from error
        total += len(entry.data)
        if len(entry.data) > MAX_START_FILE_BYTES or total > MAX_START_BYTES:
            raise BadCassette(
                f"holds more than the limit of {MAX_START_FILE_BYTES // MIB} MiB for a file, "
                f"or {MAX_START_BYTES // MIB} MiB in all."
            )
        entries[entry.path] = entry
    raise damaged("it was cut short")


def _opened(source: BinaryIO) -> tuple[str, Iterator[Record]]:
    signature = source.read(len(_SIGNATURE))
    if len(signature) < len(_SIGNATURE) or not signature.startswith(MAGIC):
        raise BadCassette("is not a start file of Replay's.")
    if (version := int.from_bytes(signature[len(MAGIC) :])) != VERSION:
        raise BadCassette(f"has format version {version}, and this Replay reads {VERSION}. Upgrade Replay.")
    records = read_frames(source, Allowance())
    try:
        return expect(str, next(records, {}).get("id")), records
    except ValueError:
        raise damaged("it has no header") from None


def _checked(entry: Entry) -> Entry:
    if not is_sound(entry.path):
        raise ValueError("its path is none that Replay writes")
    if not 0 <= entry.mode <= _MODE_BITS or entry.modified >= 2**63:
        raise ValueError("its mode or time is out of range")
    if entry.type is Type.LINK and (b"\0" in entry.data or not 0 < len(entry.data) <= _LONGEST_TARGET):
        raise ValueError("no link has such a target")
    return entry
