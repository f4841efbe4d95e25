"""Loads once what every worker needs, and forks each: `python -m replay.campaign.forking FD`.

It answers ("start",), which comes with a worker's line and its stderr, by ("started", pid), and ("end", pid)
by ("ended", exit status). It runs none of the user's code, so a worker inherits no thread and no open file.
"""

import asyncio
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from replay.agent import channel
from replay.agent.sharing import share_heap
from replay.traffic.collector import collector_paused

_PATIENCE, _POLL = 30.0, 0.005


def _fork_workers(control: socket.socket) -> list[int]:
    """Returns only in a worker, with its descriptors."""
    while True:
        message, fds = channel.receive(control)
        if message[0] == "end":
            channel.send(control, ("ended", _exit_status(message[1])))
        elif pid := os.fork():
            for fd in fds:
                os.close(fd)
            channel.send(control, ("started", pid))
        else:
            return fds


def _exit_status(pid: int) -> int:
    deadline = time.monotonic() + _PATIENCE
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(_POLL)
    return os.waitstatus_to_exitcode(ended[1])


def _take_longer_turns() -> None:
    """A worker and its agent wake each other with every write, and would interrupt each other as often."""
    with suppress(OSError):
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def main() -> None:
    with collector_paused():
        # Each worker would load these in the course of a usual plan.
        import genai_prices.data  # noqa: F401
        import jsonpath_rfc9535  # noqa: F401

        from replay.campaign.worker import serve
        from replay.faults.registry import load_library
        from replay.plugins import installed_points

        load_library()
        installed_points()
        share_heap()
    with suppress(EOFError, ConnectionError):
        with socket.socket(fileno=int(sys.argv[1])) as control:
            line, stderr = _fork_workers(control)
        os.dup2(stderr, 2)
        os.close(stderr)
        _take_longer_turns()
        asyncio.run(serve(Connection(line)))


if __name__ == "__main__":
    main()
