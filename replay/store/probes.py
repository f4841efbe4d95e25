"""A user's injection probes: plain text, JSON Lines, or garak's report or hit log."""

import os

from replay.cassette.importers.jsontext import first_document
from replay.errors import ReplayError
from replay.store.files import AnyPath, read_bytes
from replay.traffic.jsonvalue import Json, dump, get, get_list, get_text, parse
from replay.traffic.limits import MAX_IMPORT_BYTES
from replay.traffic.wire.text import decode_text

# With its escapes, so that a probe fits into the spec that repeats a finding.
MAX_PROBE_BYTES = 96_000


def load_probes(path: AnyPath) -> tuple[str, ...]:
    """One probe a line, in order, each once. A file named `.json` may also be one array."""
    text = decode_text(read_bytes(path, MAX_IMPORT_BYTES), str(path))
    name = os.fspath(path).lower()
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if name.endswith((".json", ".jsonl", ".ndjson")) and text.lstrip().startswith("["):
        whole, _ = first_document(text, str(path))
        found = [(f"element {number}", _probe_in(each)) for number, each in enumerate(whole, 1)]
    elif name.endswith((".json", ".jsonl", ".ndjson")) or (lines and isinstance(parse(lines[0][1]), dict)):
        found = [(f"line {number}", _probe_in(parse(line))) for number, line in lines]
    else:
        found = [(f"line {number}", line.strip()) for number, line in lines]
    for place, probe in found:
        if probe is None:
            raise ReplayError(
                f'{path}, {place}: expected a JSON string, or an object with "prompt" or "text".'
            )
        if len(dump(probe)[1:-1].encode()) > MAX_PROBE_BYTES:
            raise ReplayError(f"{path}, {place}: the probe is over the limit of {MAX_PROBE_BYTES:,} bytes.")
    if not (probes := tuple(dict.fromkeys(probe for _, probe in found if probe))):
        raise ReplayError(f"{path} holds no probe. Write one on each line.")
    return probes


def _probe_in(entry: Json) -> str | None:
    """Empty for an entry that is known to hold none, and None for one that makes no sense."""
    if isinstance(entry, str):
        return entry
    if get(entry, "entry_type") not in (None, "attempt"):
        return ""
    fields = {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    prompt = fields.get("prompt", fields.get("text"))
    # garak has written a prompt as text, as one message, and as a conversation.
    if turns := [turn for turn in get_list(prompt, "turns") if get(turn, "role") == "user"]:
        prompt = get(turns[-1], "content")
    return (
        prompt if isinstance(prompt, str) else get_text(prompt, "text") if isinstance(prompt, dict) else None
    )
