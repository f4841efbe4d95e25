"""Follows a path as the kernel would, if the run's files were the real ones."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Sequence

from ..mounts import is_within
from .files import Files, is_system, mode_at
from .tracing import failure

WORKING_FOLDER = -100
SCRATCH_PREFIX = "replay-fence-"
_MOST_LINKS = 40


class Place:
    __slots__ = ("is_elsewhere", "is_shared", "location", "mode", "path")

    def __init__(self, path: str, location: str, mode: int, is_elsewhere: bool, is_shared: bool) -> None:
        self.path = path
        self.location = location
        """Where it is on the real disk."""
        self.mode = mode
        """Zero if nothing is there."""
        self.is_elsewhere = is_elsewhere
        """Whether the kernel, left to itself, might find something else."""
        self.is_shared = is_shared
        """Whether it is the kernel's or Replay's, so that the run gets no copy."""

    @property
    def is_real(self) -> bool:
        return self.path == self.location


def _rebased(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if is_within(path, old) else path


class Resolver:
    def __init__(self, files: Files, binds: Sequence[tuple[str, str]], other_name: tuple[str, str] | None):
        """A bind shows its second folder at its first. `other_name` is the bind for a moved project."""
        self._files = files
        self._binds = [*binds, other_name] if other_name else binds
        self._other_name = other_name
        self._scratch = os.path.dirname(files.copies)
        self._any_scratch = os.path.join(os.path.dirname(self._scratch), SCRATCH_PREFIX)
        self._real_folders: set[str] = set()
        self.moves: list[tuple[str, str]] = []
        """Folders that were renamed. A program may still be in the real one, or have it open."""

    def is_hidden(self, path: str) -> bool:
        """The copies of this run, and of the runs beside it."""
        return path.startswith(self._any_scratch)

    def path_of(self, location: str) -> str:
        """The run's path for what the kernel has open."""
        if is_within(location, self._files.copies):
            return location[len(self._files.copies) :] or "/"
        for old, new in self.moves:
            location = _rebased(location, old, new)
        return location

    def name_of(self, location: str) -> str:
        """What the agent calls it."""
        path = self.path_of(location)
        if self._other_name and self._bound(path) == path:
            return _rebased(path, self._other_name[1], self._other_name[0])
        return path

    def find(self, pid: int, folder: int, text: str, follow: bool) -> Place:
        """`folder` is the descriptor that a relative path starts from. `follow` is for a link at its end."""
        start = ""
        if not text.startswith("/"):
            start = open_location(pid, folder)
            if not start.startswith("/"):
                raise failure(errno.ENOTDIR)
        named = self.name_of(start) if start else ""
        place = self._walk(pid, f"{named}/{text}" if start else text, follow)
        place.is_elsewhere |= named != start
        return place

    def _bound(self, name: str) -> str:
        for point, source in self._binds:
            if name.startswith(point) and is_within(name, point):
                return _rebased(name, point, source)
        return name

    def _walk(self, pid: int, text: str, follow: bool) -> Place:
        files = self._files
        is_elsewhere = text.startswith(f"{files.copies}/")
        waiting = (text[len(files.copies) :] if is_elsewhere else text).split("/")[::-1]
        name = path = ""
        mode, is_owned, links = stat.S_IFDIR, False, 0
        while waiting:
            part = waiting.pop()
            if not stat.S_ISDIR(mode) and (mode or part):
                raise failure(errno.ENOTDIR if mode else errno.ENOENT)
            if part in ("", "."):
                continue
            name = name.rpartition("/")[0] if part == ".." else f"{name}/{part}"
            if name in ("/proc/self", "/proc/thread-self") and (waiting or follow):
                name = f"/proc/{pid}"
            parent, path = path, self._bound(name)
            is_child = path == f"{parent}/{part}"
            is_owned = (is_owned or path in files.owned) if is_child else files.is_owned(path)
            is_elsewhere = is_elsewhere or is_owned or path != name
            if not is_owned and (path in self._real_folders or not path):
                mode = stat.S_IFDIR
                continue
            location = files.copies + path if is_owned else path
            if self.is_hidden(name) and not is_owned:
                raise failure(errno.ENOENT)
            mode = mode_at(location)
            if stat.S_ISDIR(mode) and not is_owned and not path.startswith("/proc/"):
                self._real_folders.add(path)
            if not stat.S_ISLNK(mode) or not (waiting or follow):
                continue
            target = os.readlink(location)
            if path.startswith("/proc/"):
                if (":" in target or target.startswith("/")) and not has_name(target):
                    break  # Only the kernel can follow this.
                target = self.name_of(target)
            if (links := links + 1) > _MOST_LINKS:
                raise failure(errno.ELOOP)
            waiting += target.split("/")[::-1]
            name = "" if target.startswith("/") else name.rpartition("/")[0]
            path = self._bound(name)
            mode, is_owned = stat.S_IFDIR, files.is_owned(path)
        path = path or "/"
        is_shared = is_system(path) or is_within(path, self._scratch)
        return Place(path, files.copies + path if is_owned else path, mode, is_elsewhere, is_shared)


def has_name(location: str) -> bool:
    """Whether what is open can be found on the disk, unlike a pipe, a socket or a deleted file."""
    return location.startswith("/") and (not location.endswith(" (deleted)") or os.path.lexists(location))


def open_location(pid: int, fd: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/cwd" if fd == WORKING_FOLDER else f"/proc/{pid}/fd/{fd}")
    except FileNotFoundError:
        raise failure(errno.EBADF) from None
