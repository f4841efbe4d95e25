"""Sees each change that a recorded agent is about to make to a file, in time to keep what was there."""

from __future__ import annotations

import os
import queue
import signal
import socket
import sys
import threading

from . import channel, seccomp
from .peers import Peers
from .processes import from_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .backing.files import Touched
    from .originals import Originals

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OPENS = {"open": (1, _WRITING), "openat": (2, _WRITING)}
# For each call, the arguments that name its paths: a folder's descriptor (None for the working folder),
# and the path itself.
_PATHS: dict[str, list[tuple[int | None, int]]] = {
    **{name: [(None, 0)] for name in ("open", "creat", "truncate", "chmod")},
    **{name: [(None, 0)] for name in ("unlink", "rmdir", "mkdir", "mknod")},
    **{name: [(0, 1)] for name in ("openat", "openat2", "fchmodat", "fchmodat2")},
    **{name: [(0, 1)] for name in ("unlinkat", "mkdirat", "mknodat")},
    **{name: [(None, 0), (None, 1)] for name in ("rename", "link")},
    **{name: [(0, 1), (2, 3)] for name in ("renameat", "renameat2", "linkat")},
    "symlink": [(None, 1)],
    "symlinkat": [(1, 2)],
}
_FOLLOW_LINKS = ("open", "openat", "openat2", "creat", "truncate", "chmod", "fchmodat", "fchmodat2", "fchmod")
_MOST_LINKS = 40
_SOCKET_ADDRESS_BYTES = 110


class Watch:
    """Watches this thread and all that it starts from now on. A thread of its own answers the calls."""

    def __init__(self, originals: Originals | Touched, notes_peers: bool = False) -> None:
        self._originals, self._peers = originals, Peers()
        self._busy = threading.Lock()
        self._unseen: set[str] = set()
        self._why_not = ""
        # Started before the filter is there, since it could not answer its own calls.
        listeners: queue.SimpleQueue[seccomp.Listener] = queue.SimpleQueue()
        threading.Thread(target=lambda: self._serve(listeners.get()), daemon=True).start()
        try:
            always = [*(_PATHS.keys() - _OPENS.keys()), "fchmod", "bind", *["connect"] * notes_peers]
            listeners.put(seccomp.hold(always, _OPENS))
        except OSError as error:
            self._why_not = str(error.strerror)

    def report(self, control: socket.socket) -> None:
        with self._busy:
            changed, unlisted = self._originals.changed(), self._originals.unlisted
            unseen, peers = sorted(self._unseen), sorted(self._peers.ports)
            channel.send(control, ("kept", self._why_not, changed, unlisted, unseen, peers))

    def _serve(self, listener: seccomp.Listener) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            while True:
                if call := listener.receive():
                    with self._busy:
                        try:
                            self._look_at(call)
                        except Exception as error:  # noqa: BLE001
                            # It costs the start, and must not cost the recording.
                            self._why_not = f"Replay failed while it watched ({type(error).__name__})"
                    listener.proceed(call)
        finally:
            listener.close()  # Or the agent would wait for ever.

    def _look_at(self, call: seccomp.Call) -> None:
        if call.name == "connect":
            self._peers.note(call)
            return
        try:
            paths = _paths(call)
        except PermissionError:
            process = from_proc(call.thread)
            self._unseen.add(process.program if process else "a process that has ended")
            return
        except OSError:  # A bad address or descriptor, so the call fails too.
            return
        if paths and call.name.startswith("link"):
            self._originals.before_link(*paths)
            return
        for path in paths:
            if call.name.startswith("rename"):
                self._originals.before_move(path)
            elif call.name in ("rmdir", "unlinkat"):
                self._originals.before_removal(path)
            else:
                self._originals.before_change(path)


def _paths(call: seccomp.Call) -> list[str]:
    """What the call may change, each by its real path."""
    named: list[tuple[int | None, str]]
    if call.name == "openat2" and not int.from_bytes(call.memory(2, 8), sys.byteorder) & _WRITING:
        return []
    if call.name == "bind":
        address = call.memory(1, min(call.arguments[2], _SOCKET_ADDRESS_BYTES))
        name = address[2:].partition(b"\0")[0]
        is_file = name and int.from_bytes(address[:2], sys.byteorder) == socket.AF_UNIX
        named = [(None, os.fsdecode(name))] if is_file else []
    elif call.name == "fchmod":
        named = [(0, "")]
    else:
        named = [(folder, call.path(index)) for folder, index in _PATHS[call.name]]
    root = os.readlink(f"/proc/{call.thread}/root")
    paths = []
    for folder, path in named:
        fd = seccomp.AT_FDCWD if folder is None else call.descriptor(folder)
        base = "cwd" if fd == seccomp.AT_FDCWD else f"fd/{fd}"
        start = root if path.startswith("/") else os.readlink(f"/proc/{call.thread}/{base}")
        if not start.startswith("/"):  # A pipe or a socket.
            return []
        paths.append(_resolved(call.thread, root, start, path, call.name in _FOLLOW_LINKS))
    return paths


def _resolved(thread: int, root: str, start: str, path: str, follow_last: bool) -> str:
    """Like `realpath`, but /proc/self, and so /dev/stdout and /dev/fd, are the thread's and not ours."""
    at, rest, links = start, [part for part in reversed(path.split("/")) if part], 0
    while rest:
        part = rest.pop()
        if at == "/proc" and part in ("self", "thread-self"):
            part = str(thread)
        step = os.path.normpath(os.path.join(at, part))
        if (rest or follow_last) and links < _MOST_LINKS and os.path.islink(step):
            target, links = os.readlink(step), links + 1
            rest += [part for part in reversed(target.split("/")) if part]
            at = root if target.startswith("/") else at
        else:
            at = step
    return at
