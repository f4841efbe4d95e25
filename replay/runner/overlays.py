"""Worlds made of namespaces and overlays: what to ask of their maker, and reading what a run wrote."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from replay import agent
from replay.agent.mounts import EMPTY, is_within
from replay.runner.world import MOST_FILES_WRITTEN, Mark, World, mark_of_file, room, statuses_in
from replay.traffic.limits import MIB
from replay.traffic.state import Beginning, Entry, Type

_TEMPORARY = ("/tmp", "/var/tmp")
_FOLDER_VARIABLES = ("HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME")


def plan_for(
    beginning: Beginning, project: str, command: Sequence[str], env: Mapping[str, str]
) -> dict[str, Any]:
    """For `replay.agent.mounts.Tree`."""
    named = [env[name] for name in _FOLDER_VARIABLES if env.get(name)]
    needed = _still_needed(beginning.recorded_in, project, command, env)
    points = [os.path.join(project, name) for name in needed]
    if beginning.recorded_in and not os.path.isdir(beginning.recorded_in):
        points.append(beginning.recorded_in)
    entries = (*beginning.entries, *(Entry(path, Type.FOLDER, mode=0o755) for path in points))
    return {
        "project": project,
        "entries": [(path, kind.value, *rest) for path, kind, *rest in map(astuple, entries)],
        "folders": list(dict.fromkeys(map(os.path.realpath, (project, *named, *_TEMPORARY)))),
        "recorded_in": beginning.recorded_in,
        "still_needed": needed,
        "bytes": room(beginning),
        "files": MOST_FILES_WRITTEN + len(entries),
    }


def _still_needed(old: str, project: str, command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Folders such as a virtual environment, which the project would hide where it was recorded."""
    used = (*command, *env.get("PATH", "").split(os.pathsep), agent.__file__, sys.executable)
    inside = [Path(path).relative_to(old).parts for path in used if old and is_within(path, old)]
    names = dict.fromkeys(parts[0] for parts in inside if len(parts) > 1)
    return [name for name in names if Path(old, name).is_dir() and not Path(project, name).exists()]


class Overlays(World):
    """Our end of `replay.agent.worlds`. The upper folder of each overlay is the difference."""

    way = "namespaces"
    _stage = -1

    def _ready(self, message: tuple[Any, ...], fds: list[int]) -> None:
        _, self.supervisor, self.has_own_processes, attributes, overlays = message
        self._stage = stage = fds[0]
        self.mailbox = f"/proc/self/fd/{stage}/mailbox"
        self._opaque = f"{attributes}.overlay.opaque"
        self._uppers: dict[str, str] = {point: f"/proc/self/fd/{stage}/{n}/upper" for point, n in overlays}
        self._on_stage = [(point, f"{number}/upper") for point, number in overlays]
        self._size_when_empty = os.stat(EMPTY, dir_fd=stage).st_size

    def close(self) -> None:
        super().close()
        if self._stage >= 0:
            os.close(self._stage)

    def marks(self, skip: Callable[[str], bool]) -> Iterator[tuple[str, Mark]]:
        waiting = [(point, self._uppers[point]) for point in reversed(self._in_use())]
        while waiting:
            folder, upper = waiting.pop()
            for name, status in statuses_in(upper):
                path, source = os.path.join(folder, name), f"{upper}/{name}"
                if stat.S_ISCHR(status.st_mode):
                    yield path, Mark(Type.ABSENT)
                elif stat.S_ISDIR(status.st_mode):
                    yield (
                        path,
                        Mark(Type.FOLDER, mode=stat.S_IMODE(status.st_mode), hides=self._hides(source)),
                    )
                    if not skip(path):
                        waiting.append((path, source))
                elif mark := mark_of_file(status):
                    yield path, mark

    def source(self, path: str) -> str:
        point = path
        while point not in self._uppers and point != "/":
            point = point.rpartition("/")[0] or "/"
        return self._uppers[point] + path[len(point.rstrip("/")) :]

    def is_full(self) -> bool:
        rooms = (os.statvfs(self._uppers[point]) for point in self._in_use())
        return any(each.f_bavail * each.f_frsize < MIB // 4 or each.f_favail < 16 for each in rooms)

    def _in_use(self) -> list[str]:
        """Most overlays stay empty. In memory a folder's size tells, which is quicker than a listing."""
        found = []
        for point, upper in self._on_stage:
            with suppress(OSError):  # The maker has died, and the stage with it.
                if os.stat(upper, dir_fd=self._stage).st_size != self._size_when_empty:
                    found.append(point)
        return found

    def _hides(self, folder: str) -> bool:
        try:
            return os.getxattr(folder, self._opaque) == b"y"
        except OSError:
            return False
