"""Our end of `replay.campaign.forking`, the process whose forks are a pool's workers.

It is a fresh interpreter, not multiprocessing's, which would import the caller's script again.
This module loads little, so that a command can start it before loading anything else.
"""

import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO

from replay.agent import channel

_ahead: list["Starter"] = []


class Starter:
    """Its questions raise EOFError if it has died, and `stderr` then has its last words."""

    def __init__(self) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            self.stderr: IO[bytes] = TemporaryFile()  # noqa: SIM115  Closed by `close`.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "replay.campaign.forking", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self.stderr,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the campaign, which then ends its workers in order.
            )

    @classmethod
    def take(cls) -> "Starter":
        """The one that was started ahead, or else a new one."""
        return _ahead.pop() if _ahead else cls()

    def start_worker(self, line: int, stderr: int) -> int:
        """Returns its process id."""
        return self._ask(("start",), [line, stderr])

    def end_worker(self, pid: int) -> int:
        """Kills it if it takes too long to leave. Returns its exit status."""
        return self._ask(("end", pid))

    def close(self) -> None:
        self._line.close()
        self._process.kill()
        self._process.wait()
        self.stderr.close()

    def _ask(self, message: tuple[object, ...], fds: Sequence[int] = ()) -> int:
        with suppress(ConnectionError):  # The receive reports it.
            channel.send(self._line, message, fds)
        return int(channel.receive(self._line)[0][1])


@contextmanager
def starting_ahead() -> Iterator[None]:
    """The first pool of this block finds its starter loaded, on a core that would have stood idle."""
    with suppress(OSError):  # The pool tries again, and reports it.
        _ahead.append(Starter())
    try:
        yield
    finally:
        while _ahead:
            _ahead.pop().close()
