"""What stood at each path before a recording first changed it.

As a script, it reads a JSON list of paths, and prints the type and SHA-256 that each has now.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator

Row = tuple[str, str, int, int, str, int, int]

ABSENT, FILE, FOLDER, LINK, SPECIAL = "absent", "file", "folder", "link", "special"
_TYPES = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}
_SQLITE = b"SQLite format 3\0"
_JOURNALS = ("-wal", "-journal")
_INDEX = "-shm"
_PIECE = 1024 * 1024
_MOST_READ = 4096 * _PIECE
"""A larger file gets no digest, since the agent waits while it is read."""
_MOST_COPIES = 5
_NOT_KEPT = -1


class _Original:
    """What `lstat` says of a path. A file's content, or a link's target, lies in the spool at `offset`."""

    __slots__ = ("digest", "mode", "modified", "offset", "size", "stamp", "type")

    def __init__(self, path: str | None) -> None:
        self.type, self.digest, self.offset = ABSENT, "", _NOT_KEPT
        self.mode = self.modified = self.size = 0
        self.stamp: tuple[int, ...] = ()
        if path is not None:
            with contextlib.suppress(OSError):
                found = os.lstat(path)
                self.type = _TYPES.get(stat.S_IFMT(found.st_mode), SPECIAL)
                self.mode, self.modified = stat.S_IMODE(found.st_mode), found.st_mtime_ns
                self.size = found.st_size
                self.stamp = (found.st_dev, found.st_ino, self.size, self.modified, found.st_ctime_ns)

    def row(self, path: str) -> Row:
        return path, self.type, self.mode, self.modified, self.digest, self.offset, self.size


class _Room:
    """What may still be kept."""

    def __init__(self, paths: int, size: int) -> None:
        self.paths, self.size = paths, size


class Originals:
    """Told of each change before it is made. Paths are absolute, and only the last part may be a link."""

    def __init__(
        self, spool: int, project: str, own: list[str], most_paths: int, most_bytes: int, largest: int
    ) -> None:
        """`own` are Replay's own files and folders. What lies outside `project` gets half of each limit."""
        self.unlisted = ""
        """The first path of the project for which the limit on paths left no room."""
        self._spool, self._end = spool, 0
        self._project, self._own = os.path.join(project, ""), tuple(f"{path}/" for path in own)
        self._largest = largest
        self._room, self._outside = _Room(most_paths, most_bytes), _Room(most_paths // 2, most_bytes // 2)
        self._seen: dict[str, _Original] = {}
        self._whole: set[str] = set()
        """Paths of which all that was in them is known."""
        self._databases: set[str] = set()
        self._linked: dict[tuple[int, ...], str] = {}

    def before_change(self, path: str) -> None:
        database = _database_of(path)
        if database not in self._seen and self._is_new(database) and _is_sqlite(database):
            self._keep_database(database)
        self._keep(path)
        if self._linked and (other_name := self._linked.pop(_Original(path).stamp[:2], None)):
            self._keep(other_name)

    def before_link(self, source: str, name: str) -> None:
        """Installers link by the thousand, so the source is copied only once its new name is written to."""
        self._keep(name)
        if (found := _Original(source)).type == FILE and self._is_new(source):
            self._linked[found.stamp[:2]] = source

    def before_removal(self, path: str) -> None:
        """A folder can be removed only once it is empty."""
        if next(_children(path), None) is None:
            self.before_move(path)

    def before_move(self, path: str) -> None:
        waiting, visited = [path], []
        while waiting:
            path = waiting.pop()
            if path not in self._whole and not self._is_ignored(path) and not self._is_covered(path):
                self.before_change(path)
                if path in self._seen:
                    visited.append(path)
                    waiting += _children(path)
        self._whole.update(visited)

    def changed(self) -> list[Row]:
        """What is no longer as it was, parents first: path, type, mode, time, digest, offset and size."""
        seen = dict(self._seen)
        for folder in [path for path in self._whole if seen[path].type == FOLDER]:
            for path in _children(folder):
                if path not in seen and not self._is_ignored(path):
                    seen[path] = _Original(None)
        changed: dict[str, _Original] = {}
        for path, was in sorted(seen.items()):
            # Git's objects are named by their content: one more does no harm, and later commits may need it.
            if was.type == ABSENT and "/.git/objects/" in path:
                continue
            above = [seen[each] for each in parents(path) if each in seen]
            if was.type != SPECIAL and all(each.type == FOLDER for each in above) and _differs(path, was):
                changed[path] = was
        self._make_databases_whole(changed)
        return [was.row(path) for path, was in sorted(changed.items())]

    def _make_databases_whole(self, changed: dict[str, _Original]) -> None:
        """A database means nothing without its own journals, and another's would corrupt it."""
        created = [path for path in changed if path not in self._databases and _is_sqlite(path)]
        for database in (*self._databases, *created):
            changed.pop(database + _INDEX, None)
            members = {path: self._seen.get(path) or _Original(None) for path in _members(database)}
            # Merely reading a database can leave an empty journal behind, or take one away.
            written = [
                path
                for path, was in members.items()
                if changed.pop(path, None) and (path == database or was.size or _Original(path).size)
            ]
            if written:
                changed.update({**members, database + _INDEX: _Original(None)})

    def _keep_database(self, database: str) -> None:
        """Another process may be writing, so the copy is made again until nothing moved meanwhile."""
        rooms, members = self._rooms(database), _members(database)
        before = self._end, [(room.paths, room.size) for room in rooms]
        fresh = [path for path in members if self._is_new(path)]
        for _ in range(_MOST_COPIES):
            self._end = before[0]
            for number, room in enumerate(rooms):
                room.paths, room.size = before[1][number]
            for path in fresh:
                self._seen.pop(path, None)
                self._whole.discard(path)
                self._keep(path)
            if any(path not in self._seen for path in fresh):
                return
            if all(self._seen[path].stamp == _Original(path).stamp for path in fresh):
                break
        else:
            self._seen[database].offset, self._seen[database].digest = _NOT_KEPT, ""
        self._databases.add(database)

    def _keep(self, path: str) -> None:
        if not self._is_new(path):
            return
        rooms = self._rooms(path)
        if any(room.paths <= 0 for room in rooms):
            self.unlisted = self.unlisted or (path if path.startswith(self._project) else "")
            return
        was = self._seen[path] = _Original(path)
        if was.type != FOLDER:
            self._whole.add(path)
        fits = was.size <= min(self._largest, *(room.size for room in rooms))
        if was.type in (FILE, LINK) and was.size <= _MOST_READ:
            with contextlib.suppress(OSError):
                self._copy(path, was, fits)
        for room in rooms:
            room.paths -= 1
            room.size -= 0 if was.offset == _NOT_KEPT else was.size

    def _copy(self, path: str, was: _Original, fits: bool) -> None:
        digest, size = hashlib.sha256(), 0
        for piece in _content(path, was):
            digest.update(piece)
            try:
                fits = fits and os.pwrite(self._spool, piece, self._end + size) == len(piece)
            except OSError:  # A full disk is one more limit.
                fits = False
            size += len(piece)
        was.digest, was.size = digest.hexdigest(), size
        if fits:
            was.offset, self._end = self._end, self._end + size

    def _rooms(self, path: str) -> list[_Room]:
        return [self._room] if path.startswith(self._project) else [self._room, self._outside]

    def _is_new(self, path: str) -> bool:
        return path not in self._seen and not self._is_ignored(path) and not self._is_covered(path)

    def _is_covered(self, path: str) -> bool:
        return any(parent in self._whole for parent in parents(path))

    def _is_ignored(self, path: str) -> bool:
        return path == "/" or is_special(path) or f"{path}/".startswith(self._own) or self._is_bytecode(path)

    def _is_bytecode(self, path: str) -> bool:
        """It stays, for speed. Only its folder among the project's own files shows, as in a listing."""
        if path.endswith("/__pycache__"):
            return not path.startswith(self._project) or "/site-packages/" in path
        return "/__pycache__/" in path


def is_special(path: str) -> bool:
    return f"{path}/".startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith("/dev/shm/")


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _children(path: str) -> Iterator[str]:
    if not os.path.islink(path):
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            yield from (entry.path for entry in entries)


def _content(path: str, found: _Original) -> Iterator[bytes]:
    """No more than `found.size` bytes of a file, which may be growing."""
    if found.type == LINK:
        yield os.fsencode(os.readlink(path))
        return
    fd, left = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), found.size
    try:
        while left and (piece := os.read(fd, min(left, _PIECE))):
            left -= len(piece)
            yield piece
    finally:
        os.close(fd)


def _differs(path: str, was: _Original) -> bool:
    now, folder = _Original(path), os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        return was.type != ABSENT
    if (now.type, now.mode) != (was.type, was.mode):
        return True
    if was.type not in (FILE, LINK):
        return False
    if was.offset == _NOT_KEPT and now.stamp == was.stamp:
        return False
    return now.size != was.size or not was.digest or was.digest != _digest(path, now)


def _digest(path: str, found: _Original) -> str:
    """Empty if it cannot be read."""
    digest = hashlib.sha256()
    try:
        for piece in _content(path, found):
            digest.update(piece)
    except OSError:
        return ""
    return digest.hexdigest()


def _database_of(path: str) -> str:
    return next((path[: -len(end)] for end in (*_JOURNALS, _INDEX) if path.endswith(end)), path)


def _members(database: str) -> list[str]:
    return [database, *(database + end for end in _JOURNALS)]


def _is_sqlite(path: str) -> bool:
    found = _Original(path)
    found.size = min(found.size, len(_SQLITE))
    try:
        return found.type == FILE and b"".join(_content(path, found)) == _SQLITE
    except OSError:
        return False


def _described(path: str) -> tuple[str, str]:
    found = _Original(path)
    is_file = found.type == FILE and not os.path.realpath(path).startswith(("/proc/", "/sys/"))
    return found.type, _digest(path, found) if is_file or found.type == LINK else ""


if __name__ == "__main__":
    import json
    import sys

    json.dump([_described(path) for path in json.load(sys.stdin)], sys.stdout)
