"""Makes a rename work in a world as it does on the real disk.

The kernel refuses, with EXDEV, to rename a folder of an overlay's lower layer, or anything from one overlay
to another. This runs in the maker of the worlds. It finds both folders with the agent's root as its own,
and from there goes by descriptors and follows no link, so it cannot be led out of the world.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import struct
from collections.abc import Iterable, Iterator

from . import seccomp
from .mounts import is_within
from .namespace import call as c_call

Place = tuple[int, str]
"""A folder's descriptor, and a name in it."""

CALLS = ("rename", "renameat", "renameat2")
_OPENAT2, _NO_MAGIC_LINKS, _IN_ROOT = 437, 2, 16
_NO_REPLACE, _EXCHANGE = 1, 2
_PIECE = 1 << 30


class Renames:
    def __init__(self, listener: seccomp.Listener, points: Iterable[str], project: str, also_at: str) -> None:
        """`points` are the real mounts. The world may show `project` at a second path."""
        self.listener = listener
        self._points, self._project, self._also_at = list(points), project, also_at

    def serve_one(self) -> None:
        if (call := self.listener.receive()) is None:
            return
        error = None
        # Whatever goes wrong on the way, the kernel has the right answer to it.
        with contextlib.suppress(OSError, RecursionError), contextlib.ExitStack() as stack:
            old, new = _named(call, 0), _named(call, 1)
            if not _is_usual(call, old, new):
                error = self._help(call, _place(call, *old, stack), _place(call, *new, stack))
        if error is None:
            self.listener.proceed(call)
        else:
            self.listener.answer(call, error)

    def _help(self, call: seccomp.Call, old: Place, new: Place) -> int | None:
        """An errno or 0 if the rename is settled, and None if the kernel is to make it."""
        flags = _flags(call)
        if _fact("self", old[0], "mnt_id") == _fact("self", new[0], "mnt_id"):
            for place in (old, new) if flags & _EXCHANGE else (old,):
                if _is_lower_folder(place):
                    _rebuild(place)
            return None
        if flags & ~_NO_REPLACE or self._real_mount(old[0]) != self._real_mount(new[0]):
            return None
        if not all(os.access(".", os.W_OK | os.X_OK, dir_fd=folder) for folder, _ in (old, new)):
            return errno.EACCES
        try:
            _carry(call, self.listener, old, new, flags)
        except OSError as error:
            return error.errno
        return 0

    def _real_mount(self, folder: int) -> str:
        path = os.readlink(f"/proc/self/fd/{folder}")
        if self._also_at and is_within(path, self._also_at):
            path = self._project + path[len(self._also_at) :]
        return max((point for point in self._points if is_within(path, point)), key=len, default="/")


def _flags(call: seccomp.Call) -> int:
    return call.arguments[4] & 0xFFFFFFFF if call.name == "renameat2" else 0


def _named(call: seccomp.Call, number: int) -> tuple[str, str]:
    """The link in /proc at which the old or the new path begins, and that path."""
    path = call.path(number if call.name == "rename" else 2 * number + 1)
    fd = seccomp.AT_FDCWD if call.name == "rename" else call.descriptor(2 * number)
    base = "root" if path.startswith("/") else "cwd" if fd == seccomp.AT_FDCWD else f"fd/{fd}"
    return f"/proc/{call.thread}/{base}", path


def _is_usual(call: seccomp.Call, old: tuple[str, str], new: tuple[str, str]) -> bool:
    """A file that stays in its folder. This is quick to tell, and nothing is changed on its strength."""
    before, after = "/".join(old), "/".join(new)
    if _flags(call) & _EXCHANGE or before.rpartition("/")[0] != after.rpartition("/")[0]:
        return False
    try:
        return stat.S_ISREG(os.lstat(before).st_mode)
    except OSError:
        return False


def _place(call: seccomp.Call, base: str, path: str, stack: contextlib.ExitStack) -> Place:
    if path and not path.startswith("/"):
        path = f"{os.readlink(base)}/{path}"
    folder, name = os.path.split(path.rstrip("/"))
    if name in ("", ".", ".."):
        raise OSError(errno.EINVAL, "no name to move")
    root = os.open(f"/proc/{call.thread}/root", os.O_PATH)
    stack.callback(os.close, root)
    how = struct.pack("3Q", os.O_PATH | os.O_DIRECTORY, 0, _IN_ROOT | _NO_MAGIC_LINKS)
    opened = c_call("syscall", _OPENAT2, root, os.fsencode(folder), how, len(how))
    stack.callback(os.close, opened)
    return opened, name


def _fact(process: int | str, fd: int, name: str) -> str:
    with open(f"/proc/{process}/fdinfo/{fd}", "rb", buffering=0) as file:
        words = file.read(256).split()
    return words[words.index(f"{name}:".encode()) + 1].decode()


def _status(place: Place) -> os.stat_result:
    return os.stat(place[1], dir_fd=place[0], follow_symlinks=False)


@contextlib.contextmanager
def _opened(place: Place, flags: int | None = None) -> Iterator[int]:
    flags = os.O_DIRECTORY if flags is None else flags  # No default, since Windows lacks it.
    fd = os.open(place[1], flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=place[0])
    try:
        yield fd
    finally:
        os.close(fd)


def _rename(old: Place, new: Place) -> None:
    os.rename(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0])


def _spare(folder: int) -> Place:
    return folder, f".replay-{os.urandom(8).hex()}"


def _is_lower_folder(place: Place) -> bool:
    """An overlay counts one link for a folder in both layers, which a lower one is once it is touched."""
    if not stat.S_ISDIR(_status(place).st_mode):
        return False
    os.chown(place[1], -1, -1, dir_fd=place[0], follow_symlinks=False)
    return _status(place).st_nlink == 1


def _rebuild(place: Place) -> None:
    """Puts a folder of the upper layer alone in this one's place, with the same files."""
    status, spare = _status(place), _spare(place[0])
    os.mkdir(spare[1], 0o700, dir_fd=spare[0])
    with _opened(place) as old, _opened(spare) as new:
        try:
            for name in os.listdir(old):
                if _is_lower_folder((old, name)):
                    _rebuild((old, name))
                _rename((old, name), (new, name))
            _rename(spare, place)
        except (OSError, RecursionError):
            for name in os.listdir(new):
                _rename((new, name), (old, name))
            os.rmdir(spare[1], dir_fd=spare[0])
            raise
        _give_attributes(new, status)


def _give_attributes(fd: int, status: os.stat_result) -> None:
    with contextlib.suppress(OSError):  # Only root can give a file away.
        os.chown(fd, status.st_uid, status.st_gid)
    os.chmod(fd, stat.S_IMODE(status.st_mode))
    os.utime(fd, ns=(status.st_atime_ns, status.st_mtime_ns))


def _carry(call: seccomp.Call, listener: seccomp.Listener, old: Place, new: Place, flags: int) -> None:
    """To another overlay. The new name appears all at once, as in a rename."""
    status, spare = _status(old), _spare(new[0])
    if flags & _NO_REPLACE and os.access(new[1], os.F_OK, dir_fd=new[0], follow_symlinks=False):
        raise OSError(errno.EEXIST, "the new name is taken")
    still_open = [fd for fd in _descriptors(call.thread, status) if stat.S_ISREG(status.st_mode)]
    try:
        _copy(old, spare)
        _rename(spare, new)
    except (OSError, RecursionError):
        with contextlib.suppress(OSError):
            _remove(spare)
        raise
    _remove(old)
    # What the agent still writes to a file that it has just renamed must reach the new one.
    for fd in still_open:
        how = int(_fact(call.thread, fd, "flags"), 8)
        with _opened(new, how & (os.O_ACCMODE | os.O_APPEND)) as moved:
            os.lseek(moved, int(_fact(call.thread, fd, "pos")), os.SEEK_SET)
            listener.replace_descriptor(call, fd, moved, how & os.O_CLOEXEC)


def _descriptors(thread: int, status: os.stat_result) -> Iterator[int]:
    for name in os.listdir(f"/proc/{thread}/fd"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(f"/proc/{thread}/fd/{name}"), status):
                yield int(name)


def _copy(old: Place, new: Place) -> None:
    status = _status(old)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(old[1], dir_fd=old[0]), new[1], dir_fd=new[0])
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(new[1], 0o700, dir_fd=new[0])
        with _opened(old) as source, _opened(new) as target:
            for name in os.listdir(source):
                _copy((source, name), (target, name))
            _give_attributes(target, status)
    elif stat.S_ISREG(status.st_mode):
        with (
            _opened(old, os.O_RDONLY) as source,
            _opened(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as target,
        ):
            while os.sendfile(target, source, None, _PIECE):
                pass
            _give_attributes(target, status)
    else:
        raise OSError(errno.EXDEV, "a pipe or a socket cannot be copied")


def _remove(place: Place) -> None:
    if stat.S_ISDIR(_status(place).st_mode):
        with _opened(place) as folder:
            for name in os.listdir(folder):
                _remove((folder, name))
        os.rmdir(place[1], dir_fd=place[0])
    else:
        os.unlink(place[1], dir_fd=place[0])
