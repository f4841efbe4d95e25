"""Lists a real folder as the run has left it.

A descriptor's offset counts the real names and then the run's own. Names are only ever added at the end, so a
program that deletes as it reads misses nothing.
"""

from __future__ import annotations

import errno
import functools
import os
import stat
import struct

from .files import Files, is_system
from .resolving import Resolver, open_location
from .tracing import Call, failure

_FOLDERS_KEPT = 256
_HEAD = struct.Struct("=QqHB")


def _real_entries(folder: str) -> dict[str, tuple[int, int]]:
    """Each name's inode and type."""
    found = {name: (os.stat(f"{folder}/{name}").st_ino, stat.S_IFDIR) for name in (".", "..")}
    with os.scandir(folder) as entries:
        for each in entries:
            is_folder, is_file = each.is_dir(follow_symlinks=False), each.is_file(follow_symlinks=False)
            kind = stat.S_IFLNK if each.is_symlink() else stat.S_IFDIR * is_folder + stat.S_IFREG * is_file
            found[each.name] = each.inode(), kind
    return found


class Listings:
    def __init__(self, files: Files, resolver: Resolver) -> None:
        self._files, self._resolver = files, resolver
        self._real = functools.lru_cache(_FOLDERS_KEPT)(_real_entries)

    def read(self, call: Call) -> None:
        fd, buffer, room = call.integer(0), call.arguments[1], call.integer(2)
        location = open_location(call.pid, fd)
        if not location.startswith("/") or is_system(location) or self._resolver.is_hidden(location):
            return
        folder = self._resolver.path_of(location)
        real = self._real(location)
        is_owned = self._files.is_owned(folder)
        own = sorted(self._files.names_in(folder)) if is_owned else self._files.owned_names.get(folder, ())
        names = [*real, *(name for name in own if name not in real)]
        with open(f"/proc/{call.pid}/fdinfo/{fd}", "rb", buffering=0) as file:
            offset = int(file.read(64).split()[1])
        data = bytearray()
        prefix = folder.rstrip("/")
        while offset < len(names):
            name = names[offset]
            entry = self._entry(f"{prefix}/{name}", real.get(name), is_owned)
            record = _record(name, *entry, offset + 1) if entry else b""
            if len(data) + len(record) > room:
                if not data:
                    raise failure(errno.EINVAL)
                break
            data += record
            offset += 1
        if not data:
            call.result = 0
            return
        call.write(buffer, bytes(data))
        call.become("lseek", fd, offset, os.SEEK_SET)
        call.then = lambda _: len(data)

    def _entry(self, path: str, real: tuple[int, int] | None, in_owned: bool) -> tuple[int, int] | None:
        if not in_owned and path not in self._files.owned:
            return None if self._resolver.is_hidden(path) else real
        try:
            status = os.lstat(self._files.copies + path)
        except FileNotFoundError:
            return None
        return status.st_ino, stat.S_IFMT(status.st_mode)


def _record(name: str, inode: int, kind: int, following: int) -> bytes:
    text = os.fsencode(name)
    size = (_HEAD.size + len(text) + 8) & ~7
    return (_HEAD.pack(inode, following, size, kind >> 12) + text).ljust(size, b"\0")
