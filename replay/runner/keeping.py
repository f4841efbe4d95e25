"""A recording's start: from what the supervisor kept to the cassette's list and NAME.start."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from replay.agent.originals import Row, parents
from replay.cassette.redact.command import redacted_command
from replay.errors import ReplayError
from replay.runner.backing.outside import servers_among, warnings_about
from replay.runner.proxy.authority import replay_home
from replay.runner.proxy.recording.destination import Destination
from replay.runner.sandbox import Sandbox
from replay.store.files import DEFAULT_DATABASE, AnyPath, explained, refuse_overwrite
from replay.store.kinds import START
from replay.store.pins import DEFAULT_PINS
from replay.store.starts import save_start, start_beside
from replay.traffic.limits import MAX_START_BYTES, MAX_START_FILE_BYTES, MAX_START_PATHS, MIB
from replay.traffic.start import Original, Roots, Start, is_below, is_sound, original_of
from replay.traffic.state import Entry, Type
from replay.traffic.text import listed

LIMITS = f"{MAX_START_FILE_BYTES // MIB} MiB a file and {MAX_START_BYTES // MIB} MiB in all"


def roots_of(cwd: AnyPath | None, env: Mapping[str, str]) -> Roots:
    return Roots(os.path.realpath(cwd or "."), os.path.realpath(env.get("HOME") or os.path.expanduser("~")))


class Keeping(AbstractContextManager["Keeping"]):
    """Made before the agent starts. Copies wait in a file without a name, which no crash leaves behind."""

    def __init__(self, destination: Destination, cwd: AnyPath | None, env: Mapping[str, str]) -> None:
        self._roots, self._env = roots_of(cwd, env), env
        self._target, self._draft = map(os.path.realpath, (destination.target, destination.draft))
        self._file = str(start_beside(self._target))
        refuse_overwrite(start_beside(destination.target), START)
        # An agent that lists its folder must not see what Replay has put there, or taken away, since.
        results = os.path.join(self._roots.project, os.path.dirname(DEFAULT_DATABASE))
        pins = os.path.join(self._roots.project, DEFAULT_PINS)
        later = (path for path in (self._file, results, pins) if not is_below(self._draft, path))
        own = [Entry(path, Type.ABSENT) for path in later if not os.path.lexists(path)]
        own.append(Entry(self._draft, Type.FILE))
        self._own = [entry for entry in own if is_below(entry.path, self._roots.project)]
        self._id = secrets.token_hex(8)
        self._spooled: list[tuple[Entry, int, int]] = []
        """Each entry, with the offset and size of its data."""
        self._notes: list[str] = []
        self._data: list[Row] = []
        self._unlisted_data = ""
        with explained("write", "a temporary file"):
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def watch(self, sandbox: Sandbox) -> None:
        sandbox.watch_writes(self._spool.fileno(), {"project": self._roots.project, **self._limits()})

    def for_data(self) -> dict[str, object]:
        """For `replay.agent.backing.files.Data`."""
        named = (self._env.get("TMPDIR", "/"), self._env.get("XDG_RUNTIME_DIR", "/"))
        shared = (self._roots.project, self._roots.home, *named, "/tmp", "/var/tmp", "/var/lib")
        return {"shared": list(map(os.path.realpath, shared)), **self._limits()}

    def _limits(self) -> dict[str, object]:
        return {
            "own": [self._target, self._draft, self._file, os.path.realpath(replay_home())],
            "most_paths": MAX_START_PATHS,
            "most_bytes": MAX_START_BYTES,
            "largest": MAX_START_FILE_BYTES,
        }

    def add_data(self, report: Sequence[Any], spool: int) -> None:
        """What the host of the services kept, once the agent has ended."""
        why_not, rows, self._unlisted_data, unseen, _ = report
        if why_not or unseen:
            why_not = why_not or f"the system hides {listed(unseen)} from Replay"
            self._notes.append(
                f"The data of the services was not kept as it was, since {why_not}. "
                "Put it back before you replay."
            )
            return
        end = self._spool.seek(0, os.SEEK_END)
        with explained("write", "a temporary file"), open(spool, "rb", closefd=False) as source:
            shutil.copyfileobj(source, self._spool)
            self._spool.flush()
        self._data = [(*row[:5], row[5] + end * (row[5] >= 0), row[6]) for row in rows]

    async def start(self, sandbox: Sandbox, proxy_port: int) -> Start | None:
        """What the cassette is to hold, once the agent has ended. None if it could not be watched."""
        try:
            why_not, rows, unlisted, unseen, peers = await sandbox.kept()
        except EOFError:
            why_not = "the process that watched it was ended"
        if why_not:
            self._notes.append(
                f"No file that the agent changed was kept as it was, since {why_not}. "
                "Put such files back before you replay."
            )
            return None
        servers = servers_among(peers, proxy_port)
        self._notes += warnings_about(servers)
        return replace(self.start_with(rows, unlisted, unseen), servers=tuple(map(str, servers)))

    def start_with(self, agents: Sequence[Row], unlisted: str = "", unseen: Sequence[str] = ()) -> Start:
        """The agent's files, and the data of the services."""
        rows, unlisted = _together(agents, self._data), unlisted or self._unlisted_data
        data = {row[0] for row in self._data}.intersection(row[0] for row in rows)
        names = [self._roots.shortened(row[0]) for row in rows]
        secret = _holding_secrets(names, self._env)
        originals = {
            own.path: original_of(replace(own, path=self._roots.shortened(own.path))) for own in self._own
        }
        for name, (path, kind, mode, modified, digest, offset, size) in zip(names, rows, strict=True):
            if name not in secret and is_sound(name):
                has_content = kind in (Type.FILE, Type.LINK)
                originals[path] = Original(name, Type(kind), digest, left_out=has_content and offset < 0)
                if not originals[path].left_out and not path.endswith("/__pycache__"):
                    self._spooled.append(
                        (Entry(name, Type(kind), b"", mode, modified), offset, size * has_content)
                    )
        project, is_inside = self._roots.project, is_below(self._file, self._roots.project)
        start = Start(
            project,
            tuple(originals[path] for path in sorted(originals)),
            unlisted and self._roots.shortened(unlisted),
            data=tuple(
                originals[path].path
                for path in sorted(data)
                if path in originals and os.path.dirname(path) not in data
            ),
        )
        if self._spooled:
            start = replace(
                start, kept_in=os.path.relpath(self._file, project) if is_inside else self._file, id=self._id
            )
        self._notes += _notes(start, list(secret.values()), unseen)
        return start

    def save(self) -> list[str]:
        """Writes the start file beside the draft of the cassette. Returns what the user should know."""
        entries = (
            replace(entry, data=os.pread(self._spool.fileno(), size, offset)) if size else entry
            for entry, offset, size in self._spooled
        )
        try:
            if self._spooled:
                save_start(self._id, entries, start_beside(self._draft))
        except ReplayError as error:
            return [*self._notes, f"The files that the agent changed were not kept as they were: {error}"]
        return self._notes


def _together(agents: Sequence[Row], data: Sequence[Row]) -> list[Row]:
    """Within one limit. A data folder is copied after the agent has ended, so its own copies come first."""
    if not data:
        return list(agents)
    rows, room = {row[0]: row for row in agents}, MAX_START_BYTES
    for row in data:
        rows.setdefault(row[0], row)
    for path, row in list(rows.items()):
        if any(rows[each][1] != Type.FOLDER for each in parents(path) if each in rows):
            del rows[path]
        elif row[5] >= 0 and (room := room - row[6]) < 0:
            rows[path] = (*row[:5], -1, row[6])
    return sorted(rows.values())


def _holding_secrets(names: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Those names that may not be written down, each in its redacted form."""
    plain = [" ".join(name.split("\n")).encode("utf-8", "backslashreplace").decode() for name in names]
    clean = redacted_command(["\n".join(plain)], env)[0].split("\n")
    return {name: after for name, before, after in zip(names, plain, clean, strict=False) if before != after}


def _notes(start: Start, secret: Sequence[str], unseen: Sequence[str]) -> Iterator[str]:
    if left_out := [original.path for original in start.originals if original.left_out]:
        yield (
            f"Not kept, being unreadable or past the limit of {LIMITS}: {listed(left_out)}. "
            "Put that back as it was before you replay."
        )
    if start.unlisted:
        yield (
            f"The agent changed more paths than the limit of {MAX_START_PATHS:,}, so from {start.unlisted} "
            "on none was kept, and this recording cannot be replayed."
        )
    if secret:
        yield f"Not kept, since the name holds a secret: {listed(secret)}."
    if unseen:
        yield f"Whatever {listed(unseen)} changed was not kept: the system hides that process from Replay."
