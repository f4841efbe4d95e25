"""Worlds made of namespaces and overlays: what to ask of their maker, and reading what a run wrote."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from replay import agent
from replay.agent.mounts import EMPTY, is_within
from replay.runner.world import MOST_FILES_WRITTEN, Mark, World, mark_of_file, room, statuses_in
from replay.traffic.limits import MIB
from replay.traffic.state import Beginning, Entry, Type

_TEMPORARY = ("/tmp", "/var/tmp")
_FOLDER_VARIABLES = ("HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME")
_TICK_NS = 20_000_000

type _Stamp = tuple[int, int, int]
_stamp_of: Callable[[os.stat_result], _Stamp] = attrgetter("st_ctime_ns", "st_size", "st_ino")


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


class _Walk(NamedTuple):
    skip: Callable[[str], bool]
    stamps: dict[str, _Stamp | None]
    """By their places on the stage."""
    marks: list[tuple[str, Mark]]


class Overlays(World):
    """Our end of `replay.agent.worlds`. The upper folder of each overlay is the difference."""

    way = "namespaces"
    _stage = -1

    def _ready(self, message: tuple[Any, ...], fds: list[int]) -> None:
        _, self.supervisor, self.has_own_processes, attributes, overlays = message
        self._stage = stage = fds[0]
        self._stage_path = f"/proc/self/fd/{stage}"
        self.mailbox = f"{self._stage_path}/mailbox"
        self._opaque = f"{attributes}.overlay.opaque"
        self._uppers: dict[str, str] = {point: f"{self._stage_path}/{n}/upper" for point, n in overlays}
        self._on_stage = [(point, f"{number}/upper") for point, number in overlays]
        self._size_when_empty = os.stat(EMPTY, dir_fd=stage).st_size
        self._last_walk: _Walk | None = None

    def close(self) -> None:
        super().close()
        if self._stage >= 0:
            os.close(self._stage)

    def marks(self, skip: Callable[[str], bool]) -> Iterator[tuple[str, Mark]]:
        """Most requests follow no write, and a look at what the last walk found is quicker than another."""
        last = self._last_walk
        if last and last.skip == skip and all(self._stamp(at) == was for at, was in last.stamps.items()):
            yield from last.marks
            return
        self._last_walk, settled = None, time.time_ns() - _TICK_NS
        walk = _Walk(skip, self._stamps_of_uppers(), [])
        waiting = self._in_use(walk.stamps)[::-1]
        while waiting:
            folder, upper = waiting.pop()
            for name, status in statuses_in(f"{self._stage_path}/{upper}"):
                path, place = os.path.join(folder, name), f"{upper}/{name}"
                walk.stamps[place] = _stamp_of(status)
                if mark := self._mark(place, status):
                    walk.marks.append((path, mark))
                    yield path, mark
                if stat.S_ISDIR(status.st_mode) and not skip(path):
                    waiting.append((path, place))
        # A second change within one tick of the clock would leave a folder's times as they are.
        if all(stamp and stamp[0] < settled for stamp in walk.stamps.values()):
            self._last_walk = walk

    def source(self, path: str) -> str:
        point = path
        while point not in self._uppers and point != "/":
            point = point.rpartition("/")[0] or "/"
        return self._uppers[point] + path[len(point.rstrip("/")) :]

    def is_full(self) -> bool:
        rooms = (os.statvfs(self._uppers[point]) for point, _ in self._in_use(self._stamps_of_uppers()))
        return any(each.f_bavail * each.f_frsize < MIB // 4 or each.f_favail < 16 for each in rooms)

    def _stamps_of_uppers(self) -> dict[str, _Stamp | None]:
        return {upper: self._stamp(upper) for _, upper in self._on_stage}

    def _in_use(self, stamps: Mapping[str, _Stamp | None]) -> list[tuple[str, str]]:
        """Most overlays stay empty. In memory a folder's size tells, which is quicker than a listing."""
        empty = self._size_when_empty
        return [each for each in self._on_stage if (stamp := stamps[each[1]]) and stamp[1] != empty]

    def _mark(self, place: str, status: os.stat_result) -> Mark | None:
        if stat.S_ISCHR(status.st_mode):
            return Mark(Type.ABSENT)
        if stat.S_ISDIR(status.st_mode):
            return Mark(Type.FOLDER, mode=stat.S_IMODE(status.st_mode), hides=self._hides(place))
        return mark_of_file(status)

    def _stamp(self, place: str) -> _Stamp | None:
        try:
            return _stamp_of(os.stat(place, dir_fd=self._stage, follow_symlinks=False))
        except OSError:  # It has gone, or the maker has died and the stage with it.
            return None

    def _hides(self, place: str) -> bool:
        try:
            return os.getxattr(f"{self._stage_path}/{place}", self._opaque) == b"y"
        except OSError:
            return False
