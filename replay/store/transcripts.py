"""Runs as JSON Lines, for evaluation tools."""

import json
from collections.abc import Iterable, Mapping

from replay.store.files import AnyPath, write_atomically
from replay.traffic.jsonvalue import Json


def save_transcripts(transcripts: Iterable[Mapping[str, Json]], path: AnyPath) -> None:
    # Traffic may hold NaN, which is not JSON. ASCII keeps U+2028 from splitting a line for any reader.
    finite = (json.loads(json.dumps(each), parse_constant=str) for each in transcripts)
    write_atomically(path, (f"{json.dumps(each)}\n".encode() for each in finite))
