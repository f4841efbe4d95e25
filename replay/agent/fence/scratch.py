"""The folder that holds a fence's copies: making it, measuring it, and seeing that it does not stay."""

from __future__ import annotations

import contextlib
import glob
import os
import stat
import tempfile
import time
from collections.abc import Iterable

from . import COPIES, MAILBOX
from .resolving import SCRATCH_PREFIX

_LONGEST_PARENT = 50  # The mailbox holds a socket, whose address is short.
_SECONDS_TO_LOCK = 10


def make() -> str:
    """It is locked for as long as this process lives. Those of fences that were killed are removed."""
    usual = os.path.realpath(tempfile.gettempdir())
    parent = usual if len(usual) <= _LONGEST_PARENT or not os.access("/tmp", os.W_OK) else "/tmp"
    for other in glob.glob(os.path.join(glob.escape(parent), f"{SCRATCH_PREFIX}*")):
        with contextlib.suppress(OSError):
            status = os.lstat(other)
            if status.st_uid == os.geteuid() and time.time() - status.st_mtime > _SECONDS_TO_LOCK:
                lock = _lock(other)
                remove(other)
                os.close(lock)
    folder = tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent)
    _lock(folder)
    for name in (COPIES, MAILBOX):
        os.mkdir(os.path.join(folder, name))
    return folder


def _lock(folder: str) -> int:
    import fcntl

    fd = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        raise
    return fd


def empty(top: str) -> None:
    """Whatever the modes, and however deep. Each inner folder is first moved to the top."""
    os.chmod(top, stat.S_IRWXU)
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        with os.scandir(folder) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry.path, stat.S_IRWXU)
                    waiting.append(os.path.join(top, os.urandom(12).hex()))
                    os.rename(entry.path, waiting[-1])
                else:
                    os.unlink(entry.path)
        if folder != top:
            os.rmdir(folder)


def remove(folder: str) -> None:
    empty(folder)
    os.rmdir(folder)


class Gauge:
    """Says whether a run has outgrown its room. It counts only once the disk has lost enough for that."""

    def __init__(self, folder: str, room: int) -> None:
        self._folder = folder
        self._free = self._free_bytes()
        self._room = self._slack = min(room, self._free // 2)

    def is_past(self, pids: Iterable[int]) -> bool:
        free, self._free = self._free, self._free_bytes()
        self._slack -= max(0, free - self._free)
        if self._slack >= 0:
            return False
        left = self._room - self._used(pids)
        self._slack = max(left, 0)
        return left < 0

    def _free_bytes(self) -> int:
        status = os.statvfs(self._folder)
        return status.f_bavail * status.f_frsize

    def _used(self, pids: Iterable[int]) -> int:
        blocks = {}
        for folder, _, names in os.walk(self._folder):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(os.path.join(folder, name))
                    blocks[status.st_ino] = status.st_blocks
        # A temporary file may have no name.
        for link in (link for pid in pids for link in glob.glob(f"/proc/{pid}/fd/*")):
            with contextlib.suppress(OSError):
                if os.readlink(link).startswith(self._folder):
                    status = os.stat(link)
                    blocks[status.st_ino] = status.st_blocks
        return 512 * sum(blocks.values())
