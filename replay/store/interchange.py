"""Recordings to and from other formats on disk."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from replay.cassette.importers.detect import import_recording
from replay.cassette.importers.harwriter import write_har
from replay.cassette.importers.jsonlines import write_lines
from replay.cassette.redact.redactor import Redactor, new_salt
from replay.errors import ReplayError
from replay.store.cassettes import load, save
from replay.store.files import AnyPath, read_bytes, refuse_overwrite, write_atomically
from replay.store.kinds import CASSETTE, HAR, JSON_LINES
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import Json
from replay.traffic.limits import MAX_IMPORT_BYTES

_FORMATS = {".har": (write_har, HAR), ".jsonl": (write_lines, JSON_LINES)}


def import_file(source: AnyPath, output: AnyPath, *, personal: bool = False) -> Cassette:
    """Redact a recording and save it as a cassette. `personal` replaces personal data too."""
    refuse_overwrite(output, CASSETTE, source)
    recording = import_recording(read_bytes(source, MAX_IMPORT_BYTES), str(source))
    if not recording.exchanges and not recording.outcome and not recording.edits:
        raise ReplayError(f"{source} holds no HTTP exchanges, so there is nothing to import.")
    salt = recording.salt or (new_salt() if personal else "")
    cassette = Redactor(environment=os.environ, salt=salt).cassette(recording)
    save(cassette, output)
    return cassette


def export_file(source: AnyPath, output: AnyPath) -> Cassette:
    """Write a cassette as HAR or JSON Lines, as the output's suffix says."""
    if (suffix := Path(output).suffix.lower()) not in _FORMATS:
        raise ReplayError(f"cannot tell which format {output} should have. End its name in .har or .jsonl.")
    write, kind = _FORMATS[suffix]
    refuse_overwrite(output, kind, source)
    cassette = load(source)
    write_atomically(output, write(cassette))
    return cassette


def save_transcripts(transcripts: Iterable[Mapping[str, Json]], path: AnyPath) -> None:
    """Runs as JSON Lines, for evaluation tools."""
    # Traffic may hold NaN, which is not JSON. ASCII keeps U+2028 from splitting a line for any reader.
    finite = (json.loads(json.dumps(each), parse_constant=str) for each in transcripts)
    write_atomically(path, (f"{json.dumps(each)}\n".encode() for each in finite))
