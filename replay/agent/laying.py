"""Fills the upper folder of an overlay before it is mounted, so that a run finds its files as they began."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable

from .originals import parents

Entry = tuple[str, str, bytes, int, int]
"""The fields of `replay.traffic.state.Entry`."""

_WHITEOUT = stat.S_IFCHR


def lay(upper: str, point: str, entries: Iterable[Entry], folders: Iterable[str]) -> list[str]:
    """Returns all that it made. `point` is the real folder, and every path lies below it.

    `folders` are real ones that the agent is likely to write in. They are made ahead, since the kernel cannot
    copy up a parent whose owner has no id in our user namespace.
    """
    tree = _Tree(upper, point)
    for path, kind, data, mode, modified in entries:
        if path == point or tree.make_folder(os.path.dirname(path), must_exist=kind == "absent"):
            tree.add(path, kind, data, mode, modified)
    for folder in folders:
        tree.make_folder(folder, must_exist=True)
    return tree.finish()


def own_mode(path: str, status: os.stat_result) -> int:
    """The mode for a copy that we own, so that we may do with it just what we may do with the real one."""
    mode = stat.S_IMODE(status.st_mode)
    if status.st_uid == os.geteuid() or os.geteuid() == 0:
        return mode
    return mode & ~0o700 | sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(path, right)) << 6


def copy_attributes(real: str, status: os.stat_result, copy: str) -> None:
    with contextlib.suppress(OSError):  # Only root can give a file away.
        os.chown(copy, status.st_uid, status.st_gid)
    os.chmod(copy, own_mode(real, status))
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


class _Tree:
    """Nothing is made but inside a folder that was made here, so no link can lead out."""

    def __init__(self, upper: str, point: str) -> None:
        self._upper, self._point = upper, point
        self._folders: dict[str, tuple[int, int] | None] = {point: None}
        """With the mode and the time that an entry gave it."""
        self._others: set[str] = set()
        self._real: dict[str, bool] = {}

    def make_folder(self, path: str, must_exist: bool) -> bool:
        missing = []
        while path not in self._folders:
            if path in self._others or (must_exist and not self._is_real_folder(path)):
                return False
            missing.append(path)
            path = os.path.dirname(path)
        for path in reversed(missing):
            os.mkdir(self._copy(path))
            self._folders[path] = None
        return True

    def add(self, path: str, kind: str, data: bytes, mode: int, modified: int) -> None:
        if kind == "folder":
            if self.make_folder(path, must_exist=False):
                self._folders[path] = mode, modified
            return
        if path in self._folders or path in self._others:
            return
        # Where there is nothing to hide, a whiteout would itself be listed.
        if kind == "absent" and not (self._is_real_folder(os.path.dirname(path)) and os.path.lexists(path)):
            return
        copy = self._copy(path)
        self._others.add(path)
        if kind == "absent":
            os.mknod(copy, _WHITEOUT, 0)
            return
        if kind == "link":
            os.symlink(data, copy)
        else:
            with open(copy, "xb") as file:
                file.write(data)
        self._stamp(path, None if kind == "link" else mode, modified)

    def finish(self) -> list[str]:
        for path, given in reversed(self._folders.items()):
            if given:
                self._stamp(path, *given)
            elif self._is_real_folder(path):
                copy_attributes(path, os.stat(path), self._copy(path))
        return [self._copy(path) for path in (*self._folders, *self._others)]

    def _is_real_folder(self, path: str) -> bool:
        """As the overlay sees it, which follows no link."""
        if path not in self._real:
            self._real[path] = os.path.isdir(path) and os.path.realpath(path) == path
        return self._real[path]

    def _stamp(self, path: str, mode: int | None, modified: int) -> None:
        copy = self._copy(path)
        with contextlib.suppress(OSError):
            owner = os.lstat(next(each for each in (path, *parents(path), "/") if os.path.lexists(each)))
            os.chown(copy, owner.st_uid, owner.st_gid, follow_symlinks=False)
        if mode is not None:
            os.chmod(copy, mode & 0o1777)
        os.utime(copy, ns=(modified, modified), follow_symlinks=False)

    def _copy(self, path: str) -> str:
        return self._upper + path[len(self._point.rstrip("/")) :].rstrip("/")
