"""NAME.start on disk, beside NAME.cassette. It is private, and only ever replaces a file of its own kind."""

import io
import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from replay.cassette.frames import BadCassette
from replay.cassette.startfile import encode_start, read_entries, read_id
from replay.errors import ReplayError
from replay.store.files import AnyPath, explained, read_bytes, refuse_overwrite, write_atomically
from replay.store.kinds import START
from replay.traffic.cassette import Cassette
from replay.traffic.limits import MAX_START_BYTES
from replay.traffic.start import Start
from replay.traffic.state import Entry

_PRIVATE = 0o600
_GIT_PATIENCE = 10


def start_beside(cassette: AnyPath) -> Path:
    path = Path(cassette)
    return path.with_name(f"{path.name.removesuffix('.cassette')}.start")


def with_start_beside(cassette: Cassette, path: AnyPath) -> Cassette:
    """Notes where the start file lies now, so that what is made from the cassette finds it too."""
    start = cassette.start
    if start and start.id:
        beside = str(start_beside(os.path.realpath(path)))
        if beside != os.path.join(start.project, start.kept_in) and belongs_to(start, beside):
            return replace(cassette, start=replace(start, kept_in=beside))
    return cassette


def belongs_to(start: Start, path: AnyPath) -> bool:
    """Whether this is that recording's start file. A later recording may have taken its name."""
    with suppress(OSError, BadCassette):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return read_id(file) == start.id
    return False


def read_start(path: AnyPath) -> bytes:
    return read_bytes(path, 2 * MAX_START_BYTES)


def entries_in(packed: bytes, name: str) -> dict[str, Entry]:
    try:
        return read_entries(io.BytesIO(packed))
    except BadCassette as error:
        raise ReplayError(f"{name} {error}") from error


def save_start(start_id: str, entries: Iterable[Entry], path: Path) -> None:
    refuse_overwrite(path, START)
    write_atomically(path, encode_start(start_id, entries), _PRIVATE)


def move_start(old: AnyPath, new: AnyPath) -> None:
    """Follows a cassette that was renamed. The start of the cassette that it replaced goes too."""
    source, target = start_beside(old), start_beside(new)
    if source != target:
        with explained("write", target):
            if source.exists():
                refuse_overwrite(target, START)
                source.replace(target)
            else:
                remove_start(target)


def remove_start(path: Path) -> None:
    """A file of another kind stays."""
    with suppress(ReplayError, OSError):
        refuse_overwrite(path, START)
        if path.is_file():
            path.unlink()


def hide_from_git(path: Path) -> bool:
    """Lists the file in the clone's own `info/exclude`, which no one shares. Says whether git ignores it."""

    def git(*words: str) -> subprocess.CompletedProcess[bytes]:
        command = ["git", "-C", str(path.parent), *words]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_PATIENCE)

    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        if git("check-ignore", "-q", "--no-index", "--", path.name).returncode == 0:
            return True
        exclude, folder = git("rev-parse", "--git-path", "info/exclude", "--show-prefix").stdout.splitlines()
        if "\n" not in path.name:
            file = path.parent / os.fsdecode(exclude)
            file.parent.mkdir(exist_ok=True)
            with file.open("ab") as lines:
                lines.write(b"\n/%s\n" % re.sub(rb"[\\*?\[]", rb"\\\g<0>", folder + os.fsencode(path.name)))
            return True
    return False
