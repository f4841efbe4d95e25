"""The calls that name a file. Each is pointed at the run's version, which a change first brings about."""

from __future__ import annotations

import errno
import os
import re
import stat
import struct
from collections.abc import Callable
from functools import partial

from ..mounts import is_within
from .files import Files
from .listing import Listings
from .resolving import WORKING_FOLDER, Place, Resolver, has_name, open_location
from .tracing import Call, Handler, failure

_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_NO_REPLACE, _EXCHANGE = 1, 2
_O_PATH, _O_TMPFILE = 0o10000000, 0o20000000
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_STAT, _STATX = (24, 88), (28, 112)
"""Where the mode is, and the time of the last change."""
_INTERPRETER = re.compile(rb"#![ \t]*([^ \t\n\0]+)[ \t]*([^\n\0]*)")


class _Name:
    """Which arguments of a call name a file."""

    def __init__(self, text: int, folder: int | None = None, flags: int | None = None, follow: bool = True):
        self.text, self.folder, self._flags, self._follow = text, folder, flags, follow

    def flags(self, call: Call) -> int:
        return 0 if self._flags is None else call.integer(self._flags)

    def follows(self, call: Call) -> bool:
        return bool(self.flags(call) & _FOLLOW) or (self._follow and not self.flags(call) & _NO_FOLLOW)

    def start(self, call: Call) -> int:
        return WORKING_FOLDER if self.folder is None else call.integer(self.folder)


def _link(text: int, folder: int | None = None, flags: int | None = None) -> _Name:
    return _Name(text, folder, flags, follow=False)


class Paths:
    def __init__(self, files: Files, resolver: Resolver) -> None:
        self._files, self._resolver = files, resolver
        self._listings = Listings(files, resolver)

    def handlers(self) -> dict[str, Handler]:
        first, at, link, link_at = _Name(0), _Name(1, 0), _link(0), _link(1, 0)

        def each(names: str, handler: Callable[..., object], *given: object) -> dict[str, Handler]:
            return dict.fromkeys(names.split(), partial(handler, *given))

        return {
            "open": lambda call: self._open(first, call.integer(1), call),
            "openat": lambda call: self._open(at, call.integer(2), call),
            **each("creat", self._open, first, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
            **each("access statfs getxattr listxattr chdir", self._look, first),
            **each("lgetxattr llistxattr", self._look, link),
            **each("faccessat", self._look, at),
            **each("faccessat2", self._look, _Name(1, 0, 3)),
            **each("stat", self._stat, first, 1, _STAT),
            **each("lstat", self._stat, link, 1, _STAT),
            **each("newfstatat", self._stat, _Name(1, 0, 3), 2, _STAT),
            **each("statx", self._stat, _Name(1, 0, 2), 4, _STATX),
            **each("readlink", self._read_link, link),
            **each("readlinkat", self._read_link, link_at),
            **each("truncate chmod chown utime utimes setxattr removexattr", self._change, first),
            **each("lchown lsetxattr lremovexattr", self._change, link),
            **each("fchmodat futimesat", self._change, at),
            **each("fchmodat2 utimensat", self._change, _Name(1, 0, 3)),
            **each("fchownat", self._change, _Name(1, 0, 4)),
            **{f"f{name}": partial(self._change_open, name) for name in _ALSO_BY_DESCRIPTOR},
            **each("mkdir mknod", self._create, link),
            **each("mkdirat mknodat", self._create, link_at),
            **each("symlink", self._create, _link(1)),
            **each("symlinkat", self._create, _link(2, 1)),
            **each("link", self._hard_link, link, _link(1)),
            **each("linkat", self._hard_link, _link(1, 0, 4), _link(3, 2)),
            "unlink": lambda call: self._remove(link, False, call),
            "rmdir": lambda call: self._remove(link, True, call),
            "unlinkat": lambda call: self._remove(link_at, bool(call.integer(2) & _REMOVE_FOLDER), call),
            "rename": lambda call: self._rename(link, _link(1), 0, call),
            "renameat": lambda call: self._rename(link_at, _link(3, 2), 0, call),
            "renameat2": lambda call: self._rename(link_at, _link(3, 2), call.integer(4), call),
            **each("execve", self._execute, first),
            **each("execveat", self._execute, _Name(1, 0, 4)),
            "inotify_add_watch": self._watch,
            "flock": self._lock,
            "getcwd": self._working_folder,
            "getdents64": self._listings.read,
        }

    def _find(self, name: _Name, call: Call, follow: bool | None = None) -> Place:
        if not (text := call.text(name.text)):
            raise failure(errno.ENOENT)
        follow = name.follows(call) if follow is None else follow
        return self._resolver.find(call.pid, name.start(call), text, follow)

    def _look(self, name: _Name, call: Call) -> Place | None:
        if not call.arguments[name.text] or not (text := call.text(name.text)):
            return None
        place = self._resolver.find(call.pid, name.start(call), text, name.follows(call))
        if not place.mode:
            raise failure(errno.ENOENT)
        if place.is_elsewhere:
            call.set_text(name.text, place.location)
        return place

    def _stat(self, name: _Name, buffer: int, layout: tuple[int, int], call: Call) -> None:
        """A real folder keeps its inode, which `rm -r` checks, but gets a new time, which `import` does."""
        place = self._look(name, call)
        if not (place and place.is_real and place.path in self._files.dated):
            return
        twin = os.stat(self._files.copies + place.path)
        mode_at, time_at = (call.arguments[buffer] + offset for offset in layout)
        is_restyled = place.path in self._files.restyled

        def correct(result: int) -> int:
            call.write(time_at, struct.pack("qI", *divmod(twin.st_mtime_ns, 10**9)))
            if is_restyled:
                call.write(mode_at, struct.pack("H", twin.st_mode))
            return result

        call.then = correct

    def _read_link(self, name: _Name, call: Call) -> None:
        place = self._look(name, call)
        if place and re.match(r"/proc/\d", place.path) and stat.S_ISLNK(place.mode):
            target = os.fsencode(self._resolver.name_of(os.readlink(place.path)))
            target = target[: max(0, call.integer(name.text + 2))]
            call.write(call.arguments[name.text + 1], target)
            call.result = len(target)

    def _working_folder(self, call: Call) -> None:
        location = open_location(call.pid, WORKING_FOLDER)
        name = self._resolver.name_of(location)
        if name != location and has_name(location):
            data = os.fsencode(name) + b"\0"
            if len(data) > call.arguments[1]:
                raise failure(errno.ERANGE)
            call.write(call.arguments[0], data)
            call.result = len(data)

    def _watch(self, call: Call) -> None:
        place = self._look(_Name(1), call)
        if place and place.is_real and not place.is_shared:
            is_folder = stat.S_ISDIR(place.mode)
            call.set_text(1, (self._files.twin if is_folder else self._files.to_change)(place.path))

    def _lock(self, call: Call) -> None:
        """A lock on a real file would hold up other runs, and real programs."""
        location = open_location(call.pid, call.integer(0))
        if has_name(location) and not self._resolver.is_hidden(location):
            call.result = 0

    def _open(self, name: _Name, flags: int, call: Call) -> None:
        if flags & _O_PATH:
            flags &= os.O_NOFOLLOW
        must_be_new = flags & os.O_CREAT and flags & os.O_EXCL
        place = self._find(name, call, follow=not (must_be_new or flags & os.O_NOFOLLOW))
        location = place.location
        if not place.mode and (place.is_shared or not flags & os.O_CREAT):
            raise failure(errno.EROFS if flags & os.O_CREAT else errno.ENOENT)
        if place.is_shared or stat.S_ISCHR(place.mode) or stat.S_ISBLK(place.mode):
            pass  # Landlock says which of these may be written.
        elif not place.mode:
            if call.text(name.text).endswith("/"):
                raise failure(errno.EISDIR)
            location = self._files.to_create(place.path)
        elif must_be_new:
            raise failure(errno.EEXIST)
        elif flags & _O_TMPFILE and place.is_real and stat.S_ISDIR(place.mode):
            location = self._files.twin(place.path)
        elif stat.S_ISREG(place.mode) and flags & os.O_TRUNC and not flags & os.O_DIRECTORY:
            location = self._files.to_overwrite(place.path)
        elif stat.S_ISFIFO(place.mode) or (stat.S_ISREG(place.mode) and flags & _WRITES):
            location = self._files.to_change(place.path)
        if place.is_elsewhere or location != place.location:
            call.set_text(name.text, location)

    def _changeable(self, place: Place) -> str:
        if not place.mode:
            raise failure(errno.ENOENT)
        if not place.is_shared:
            return self._files.to_change(place.path)
        if re.fullmatch(r"/proc/\d+/fd/\d+", place.path):
            return place.path  # It has no name on the disk.
        raise failure(errno.EROFS)

    def _change(self, name: _Name, call: Call) -> None:
        if call.arguments[name.text] and (call.text(name.text) or not name.flags(call) & _EMPTY_PATH):
            call.set_text(name.text, self._changeable(self._find(name, call)))
        elif location := self._copy_of_open(call, name.start(call)):
            call.set_text(name.text, location)

    def _change_open(self, by_name: str, call: Call) -> None:
        if location := self._copy_of_open(call, call.integer(0)):
            call.become(by_name)
            call.set_text(0, location)

    def _copy_of_open(self, call: Call, fd: int) -> str:
        """Nothing, unless a real file is open. Even one that is open only for reading can be changed."""
        location = open_location(call.pid, fd)
        if not has_name(location) or self._resolver.is_hidden(location):
            return ""
        return self._changeable(self._resolver.find(call.pid, fd, self._resolver.name_of(location), False))

    def _create(self, name: _Name, call: Call) -> None:
        call.set_text(name.text, self.to_create(self._find(name, call)))

    def to_create(self, place: Place) -> str:
        if place.mode:
            raise failure(errno.EEXIST)
        if place.is_shared:
            raise failure(errno.EROFS)
        return self._files.to_create(place.path)

    def _hard_link(self, old: _Name, new: _Name, call: Call) -> None:
        self._change(old, call)
        self._create(new, call)

    def _entry(self, name: _Name, call: Call) -> Place:
        """A name that is to go. A slash at its end must not lead through a link."""
        text = call.text(name.text)
        if text.rstrip("/").rpartition("/")[2] in ("", ".", ".."):
            raise failure(errno.EINVAL if text else errno.ENOENT)
        place = self._resolver.find(call.pid, name.start(call), text.rstrip("/"), follow=False)
        if text.endswith("/") and place.mode and not stat.S_ISDIR(place.mode):
            raise failure(errno.ENOTDIR)
        if place.is_shared:
            raise failure(errno.EROFS)
        return place

    def _remove(self, name: _Name, is_folder: bool, call: Call) -> None:
        place = self._entry(name, call)
        if not place.mode:
            raise failure(errno.ENOENT)
        if stat.S_ISDIR(place.mode) != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and self._files.names_in(place.path):
            raise failure(errno.ENOTEMPTY)
        if place.is_real:
            self._files.remove(place.path)
            call.result = 0
        else:
            self._files.change_folder_of(place.path)
            self._files.count_removal()
            call.set_text(name.text, place.location)

    def _rename(self, old_name: _Name, new_name: _Name, flags: int, call: Call) -> None:
        old, new = self._entry(old_name, call), self._entry(new_name, call)
        files = self._files
        if not old.mode:
            raise failure(errno.ENOENT)
        if new.mode and flags & _NO_REPLACE:
            raise failure(errno.EEXIST)
        if old.path != new.path and is_within(new.path, old.path):
            raise failure(errno.EINVAL)
        if old.path != new.path and is_within(old.path, new.path):
            raise failure(errno.ENOTEMPTY)
        is_in_the_way = stat.S_ISDIR(new.mode) and new.path != old.path and not flags & _EXCHANGE
        if is_in_the_way and not stat.S_ISDIR(old.mode):
            raise failure(errno.EISDIR)
        if is_in_the_way and files.names_in(new.path):
            raise failure(errno.ENOTEMPTY)
        files.change_folder_of(old.path)
        files.change_folder_of(new.path)
        call.set_text(old_name.text, files.to_move(old.path))
        call.set_text(new_name.text, files.to_move(new.path) if new.mode else files.to_create(new.path))

        def note(result: int) -> int:
            files.count_removal()
            if stat.S_ISDIR(old.mode):
                self._resolver.moves.append((old.path, new.path))
            return result

        call.then = note

    def _execute(self, name: _Name, call: Call) -> None:
        """The kernel would seek a script's interpreter among the real files, and tell it the copy's name."""
        script = call.arguments[name.text]
        place = self._look(name, call)
        if not (place and stat.S_ISREG(place.mode) and os.access(place.location, os.R_OK | os.X_OK)):
            return
        with open(place.location, "rb", buffering=0) as file:
            line = _INTERPRETER.match(file.read(256))
        if not line:
            return
        interpreter = self._resolver.find(call.pid, WORKING_FOLDER, os.fsdecode(line[1]), follow=True)
        if place.is_elsewhere or interpreter.is_elsewhere:
            words = [call.put(word + b"\0") for word in (line[1], line[2].rstrip(b" \t")) if word]
            pointers = [*words, script, *_pointers(call, call.arguments[name.text + 1])[1:], 0]
            call.set_text(name.text, interpreter.location)
            call.arguments[name.text + 1] = call.put(struct.pack(f"{len(pointers)}Q", *pointers))


_ALSO_BY_DESCRIPTOR = ("chmod", "chown", "setxattr", "removexattr")


def _pointers(call: Call, address: int) -> list[int]:
    found: list[int] = []
    while address and (pointer := int.from_bytes(call.read(address + 8 * len(found), 8), "little")):
        found.append(pointer)
    return found
