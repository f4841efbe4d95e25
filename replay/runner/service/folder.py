"""`replay record -o FOLDER/`: one cassette for each conversation of a service."""

import json
import os
import shutil
import time
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from replay import agent
from replay.store.cassettes import load, save
from replay.store.files import explained
from replay.store.starts import hide_from_git, remove_start, start_beside
from replay.trace.conversations.sessions import is_read
from replay.trace.conversations.splitting import UNATTRIBUTED, split
from replay.traffic.cassette import Cassette
from replay.traffic.text import counted

_PRELOAD = Path(agent.__file__).with_name("startup") / "context.cjs"


def is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def has_clients_at_once(cassette: Cassette) -> bool:
    writes = (each for each in cassette.inbound if not is_read(each.request))
    return any(later.started < earlier.ended for earlier, later in pairwise(writes))


def whole_file(folder: str) -> Path:
    """Where the recording grows until it is split, so that a kill loses nothing."""
    return Path(folder) / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.cassette"


def following_context(env: Mapping[str, str]) -> dict[str, str]:
    """Makes Python and Node say, on each request, which inbound request it is made for."""
    preload = f"--require {json.dumps(str(_PRELOAD), ensure_ascii=False)}"
    return {**env, "REPLAY_CONTEXT": "1", "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} {preload}".strip()}


def split_file(whole: Path) -> list[str]:
    """Replaces the file by its conversations, and says what they are."""
    parts, start = split(load(whole)), start_beside(whole)
    if not parts.conversations:
        return [f"No request of the service's own could be tied to a client's, so all are in {whole}."]
    lines = [f"Recorded {counted(len(parts.conversations), 'conversation')}:"]
    digits = len(str(len(parts.conversations)))
    for number, cassette in enumerate(parts.conversations, 1):
        path = whole.with_stem(f"{whole.stem}-{number:0{digits}}")
        save(cassette, path)
        if start.exists():
            _share(start, start_beside(path))
        asked, made = counted(len(cassette.inbound), "inbound request"), len(cassette.exchanges)
        lines.append(f"  {path}  {asked}, {counted(made, 'exchange')}")
    if apart := len(parts.unattributed.exchanges):
        save(parts.unattributed, path := whole.with_stem(f"{whole.stem}-{UNATTRIBUTED}"))
        lines.append(f"{counted(apart, 'exchange')} of no known conversation: {path}")
    if start.exists():
        lines.append(
            "Each .start file holds the changed files as they were. It is not redacted: do not share it."
        )
    remove_start(start)
    whole.unlink()
    return lines


def _share(start: Path, copy: Path) -> None:
    with explained("write", copy):
        try:
            copy.hardlink_to(start)
        except OSError:
            shutil.copy2(start, copy)
    hide_from_git(copy)
