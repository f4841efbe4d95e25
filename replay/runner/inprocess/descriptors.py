"""The files, sockets and pipes that a fork inherits. Each leads out of any world, so each is replaced."""

import os
import socket
import stat
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from replay.agent.namespace import call
from replay.traffic.limits import MIB

_LARGEST_COPY = 1024 * MIB
_EVENT_COUNTER = "anon_inode:[eventfd]"
_HARMLESS_DEVICES = ("/dev/zero", "/dev/random", "/dev/urandom")
_INTERNET = (socket.AF_INET, socket.AF_INET6)

type _Opener = Callable[[], int]


def open_descriptors() -> list[int]:
    found = []
    for fd in map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")):
        with suppress(OSError):  # The listing's own.
            os.get_inheritable(fd)
            found.append(fd)
    return found


@contextmanager
def borrowed_socket(fd: int) -> Iterator[socket.socket]:
    """OSError if it is no socket."""
    is_blocking = os.get_blocking(fd)
    sock = socket.socket(fileno=fd)
    try:
        yield sock
    finally:
        sock.detach()
        os.set_blocking(fd, is_blocking)  # A default timeout changes it.


def peer_of(sock: socket.socket) -> str:
    """Nothing if it is not connected, or the other end has no name."""
    try:
        peer = sock.getpeername()
    except OSError:
        return ""
    return f"{peer[0]}:{peer[1]}" if sock.family in _INTERNET else peer if isinstance(peer, str) else ""


def point_at(fd: int, new: int) -> None:
    """Takes `new` over."""
    os.dup2(new, fd, os.get_inheritable(fd))
    os.close(new)


def nowhere(flags: int = os.O_RDWR) -> int:
    return os.open(os.devnull, flags)


def file_in_memory() -> int:
    return call("memfd_create", b"copy", 0)  # Builds of Python for old systems lack it in `os`.


def has_named_files() -> bool:
    statuses = map(os.fstat, open_descriptors())
    return any(stat.S_ISREG(status.st_mode) and status.st_nlink for status in statuses)


class Descriptors:
    """Made in a fork, which at once lets go of all but `keep`. The numbers stay taken."""

    def __init__(self, keep: Collection[int]) -> None:
        import fcntl

        self.peers: list[str] = []
        """Where the connections led."""
        self._openers: dict[int, tuple[_Opener, bool]] = {}
        self._nameless: list[int] = []
        self._pipes: dict[int, tuple[int, int]] = {}
        flags = {fd: fcntl.fcntl(fd, fcntl.F_GETFL) for fd in open_descriptors() if fd not in keep}
        self._ends = {(os.fstat(fd).st_ino, flags[fd] & os.O_ACCMODE) for fd in flags}
        for fd in flags:
            opener = self._opener(fd, flags[fd]) if fd > 2 else nowhere
            if opener:
                self._openers[fd] = opener, not flags[fd] & os.O_NONBLOCK
                point_at(fd, nowhere())

    def reopen(self) -> None:
        """In a run's world. What cannot be had there reads as empty, and cannot be written."""
        for fd, (opener, is_blocking) in self._openers.items():
            if fd > 2:
                try:
                    point_at(fd, opener())
                except OSError:
                    point_at(fd, nowhere(os.O_RDONLY))
                with suppress(OSError):
                    os.set_blocking(fd, is_blocking)
        for fd in (*self._nameless, *(end for pipe in self._pipes.values() for end in pipe)):
            os.close(fd)

    def _opener(self, fd: int, flags: int) -> _Opener | None:
        status = os.fstat(fd)
        if stat.S_ISSOCK(status.st_mode):
            with suppress(OSError):
                return self._socket_opener(fd)
        if stat.S_ISFIFO(status.st_mode):
            return partial(self._pipe_end, status.st_ino, flags & os.O_ACCMODE)
        if sys.platform != "linux":
            return None  # There is no world here to open a file in.
        path = os.readlink(f"/proc/self/fd/{fd}")
        if path == _EVENT_COUNTER:
            return partial(os.eventfd, 0)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) or path in _HARMLESS_DEVICES):
            return nowhere
        offset = 0
        with suppress(OSError):
            offset = os.lseek(fd, 0, os.SEEK_CUR)
        if status.st_nlink:
            return partial(_reopened, path, flags, offset)
        with suppress(OSError):
            if status.st_size <= _LARGEST_COPY:
                self._nameless.append(os.open(f"/proc/self/fd/{fd}", os.O_RDONLY))
                return partial(_copied, self._nameless[-1], status.st_size, flags, offset)
        return partial(nowhere, os.O_RDONLY)

    def _socket_opener(self, fd: int) -> _Opener:
        with borrowed_socket(fd) as sock:
            kind = sock.family, sock.type, sock.proto
            if sys.platform == "linux" and sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                return partial(_idle_listener, *kind)
            self.peers += filter(None, [peer_of(sock)])
            try:
                peer = sock.getpeername()
            except OSError:
                return lambda: socket.socket(*kind).detach()
            if sock.type == socket.SOCK_DGRAM:
                return partial(_connected, peer, *kind)
            return partial(_tcp_closed_by_peer, *kind) if sock.family in _INTERNET else _closed_by_peer

    def _pipe_end(self, inode: int, access: int) -> int:
        """A pipe to another process takes anything, and gives nothing."""
        if not {(inode, os.O_RDONLY), (inode, os.O_WRONLY)} <= self._ends:
            return _closed_by_peer() if access == os.O_RDONLY else nowhere()
        if inode not in self._pipes:
            self._pipes[inode] = os.pipe()
        return os.dup(self._pipes[inode][access != os.O_RDONLY])


def _reopened(path: str, flags: int, offset: int) -> int:
    fd = os.open(path, flags & (os.O_ACCMODE | os.O_APPEND))
    if offset:
        os.lseek(fd, offset, os.SEEK_SET)
    return fd


def _copied(source: int, size: int, flags: int, offset: int) -> int:
    with open(file_in_memory(), "wb", buffering=0) as copy:
        done = 0
        while done < size and (sent := os.sendfile(copy.fileno(), source, done, size - done)):
            done += sent
        return _reopened(f"/proc/self/fd/{copy.fileno()}", flags, offset)


def _closed_by_peer() -> int:
    ours, theirs = socket.socketpair()
    theirs.close()
    return ours.detach()


def _tcp_closed_by_peer(family: int, kind: int, protocol: int) -> int:
    """Of the same family, since a client may ask for its addresses before it finds it closed."""
    with socket.socket(fileno=_idle_listener(family, kind, protocol)) as listener:
        fd = _connected(listener.getsockname(), family, kind, protocol)
        listener.accept()[0].close()
    return fd


def _idle_listener(family: int, kind: int, protocol: int) -> int:
    with socket.socket(family, kind, protocol) as sock:
        sock.bind({socket.AF_INET: ("127.0.0.1", 0), socket.AF_INET6: ("::1", 0)}.get(sock.family, ""))
        sock.listen()
        return sock.detach()


def _connected(peer: str | tuple[str, int], family: int, kind: int, protocol: int) -> int:
    with socket.socket(family, kind, protocol) as sock:
        sock.connect(peer)
        return sock.detach()
