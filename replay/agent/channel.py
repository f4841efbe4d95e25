"""Messages and file descriptors between Replay and a supervisor, over a Unix socket.

A message is a tuple of plain values whose first item is its kind:

    to the supervisor     ("run", command, env, cwd, has_world) with stdin, stdout, stderr and, last,
                          the world's namespace; ("stop",)
    from the supervisor   ("ready",) with the listener;
                          then for each run ("failed", "cwd" | "command", errno), or
                          ("started", pid), ("exited", code), ("ended", orphans, blocked)

("watch", settings) with a file keeps what later runs change. ("kept",) asks for the list, and is answered
in kind.

("become", command, env, cwd) makes the supervisor a fork server. It is then sent ("warm", profile,
contained), and answers ("ready",) or ("unforkable", package, deed). Its runs also get the clock's two
descriptors. One that is to be held is sent nothing, answers ("ready",) once it is, and has no clock.

The maker of worlds has a socket of its own. It is sent ("plan", plan), and answers ("uncontained", why) or
("ready", supervisor's pid, has_own_processes, attributes, overlays) with the stage. After that it answers
each ("world",) with a fresh world's namespace, and each ("way", host, port) as `send_way` does.
"""

from __future__ import annotations

import marshal
import os
import socket

TYPE_CHECKING = False  # Importing `typing` would add a third to the supervisor's start-up.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_HEADER_BYTES = 4
_MOST_FDS = 6
_PIECE = 1024 * 1024
_MARSHAL_VERSION = 4  # The two ends may be different versions of Python.


def send(control: socket.socket, message: tuple[Any, ...], fds: Sequence[int] = ()) -> None:
    body = marshal.dumps(message, _MARSHAL_VERSION)
    data = len(body).to_bytes(_HEADER_BYTES, "big") + body
    sent = socket.send_fds(control, [data], fds) if fds else 0
    if sent < len(data):
        control.sendall(data[sent:])


def send_way(line: socket.socket, address: tuple[str, int] | None) -> None:
    """Answers ("way", host, port), with a socket in this process's network unless there is no way."""
    try:
        end = address and socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    except OSError:  # No IPv6.
        end = None
    send(line, ("way", *(address or ())), [end.fileno()] if end else [])
    if end:
        end.close()


def receive(control: socket.socket) -> tuple[tuple[Any, ...], list[int]]:
    """The next message and its descriptors. Raises EOFError if the other end has gone."""
    try:
        header, fds, _, _ = socket.recv_fds(control, _HEADER_BYTES, _MOST_FDS)
        for fd in fds:
            os.set_inheritable(fd, False)
        header += _exactly(control, _HEADER_BYTES - len(header))
        return marshal.loads(_exactly(control, int.from_bytes(header, "big"))), fds
    except ConnectionError as error:
        raise EOFError from error


def _exactly(control: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        piece = control.recv(min(size - len(data), _PIECE))
        if not piece:
            raise EOFError
        data += piece
    return bytes(data)
