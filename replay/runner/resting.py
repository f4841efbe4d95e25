"""Whether the threads and processes that are not on the virtual clock can be left behind by a jump.

They can while each sleeps in a system call that has no deadline, since only another's deed wakes it then.
Linux shows that in /proc. Whatever cannot be read there counts as work.
"""

import os
import platform
import re
import signal
from collections.abc import Collection, Mapping
from contextlib import suppress

from replay.agent.processes import Process, arguments, read_proc, short_name
from replay.runner.proxy.branches import Branches

type Snapshot = dict[int, bytes]
"""How often each thread has been run. If two are equal, none has run in between."""

_CALLS = {
    "x86_64": {
        0: "read",
        19: "read",
        7: "poll",
        271: "ppoll",
        23: "select",
        270: "select",
        202: "futex",
        232: "epoll",
        281: "epoll",
        34: "pause",
        130: "pause",
        61: "pause",
        247: "pause",
    },
    "aarch64": {
        63: "read",
        65: "read",
        73: "ppoll",
        72: "select",
        98: "futex",
        22: "epoll",
        133: "pause",
        260: "pause",
        95: "pause",
    },
}.get(platform.machine(), {})
"""Each kind of wait, by the numbers of its system calls. `pause` is for a signal or a child."""
_FUTEX_COMMAND, _FUTEX_WAITS = 0x7F, (0, 9)
_FOR_EVER = 0xFFFFFFFF
_INNER_ID = re.compile(rb"\nNSpid:.*\t(\d+)")
_CAUGHT = re.compile(rb"\nSigCgt:\t(\w+)")


class Rest:
    """For one run. Outside a world, a sleeper may be waiting for anything on the network, so none rests."""

    def __init__(self, branches: Branches, is_contained: bool) -> None:
        self.obstacle = ""
        """What kept the last look from finding rest."""
        self.branches, self._is_contained = branches, is_contained
        self._known: Snapshot = {}
        self._inner_ids: dict[int, int] = {}

    def beside(self, waiting: Collection[int], has_other_threads: bool) -> Snapshot | None:
        """All but these threads of a forked agent, which are named as the agent knows them."""
        tree = self.branches.tree()
        if len(tree) == 1 and not has_other_threads:
            self.obstacle = ""
            return {}
        return self._look(tree, {}, waiting) if tree else None

    def of(self, tree: list[Process], links: Mapping[int, int]) -> Snapshot | None:
        """`links` has each Node process on the clock, and its descriptor of the line to Replay."""
        return self._look(tree, links, None)

    def expected(self, woken: Collection[int]) -> Snapshot | None:
        """What `of` will find, if no thread has run since its last look but the first of these processes."""
        try:
            turns = {pid: _turns(read_proc(f"/proc/{pid}/task/{pid}/status")) for pid in woken}
        except OSError:
            return None
        return self._known | turns if all(turns.values()) else None

    def _look(
        self, tree: list[Process], links: Mapping[int, int], waiting: Collection[int] | None
    ) -> Snapshot | None:
        seen: Snapshot = {}
        for process in tree:
            is_fork = waiting is not None and process is tree[0]
            try:
                rests = self._is_contained and self._add(
                    process.pid, links.get(process.pid), waiting if is_fork else None, seen
                )
            except (OSError, ValueError):
                rests = False
            if not rests:
                name = short_name(process.program, arguments(process.pid))
                self.obstacle = f"a thread of {name}" if is_fork or process.pid in links else name
                return None
        self.obstacle, self._known = "", seen
        return seen

    def _add(self, pid: int, link: int | None, waiting: Collection[int] | None, seen: Snapshot) -> bool:
        has_run = False
        for at, thread in enumerate(map(int, os.listdir(f"/proc/{pid}/task"))):
            if waiting and self._inner_id(thread) in waiting:
                continue
            status = read_proc(f"/proc/{pid}/task/{thread}/status")
            seen[thread] = _turns(status)
            if not seen[thread]:
                return False
            if seen[thread] != self._known.get(thread):
                has_run = True
                # Node's second thread only times V8's own chores.
                is_for_chores = link is not None and at == 1
                if not is_for_chores and not _has_no_deadline(pid, thread, link if thread == pid else None):
                    return False
        is_on_clock = link is not None or waiting is not None
        return is_on_clock or not (has_run and _may_be_rung(pid, status))

    def _inner_id(self, thread: int) -> int:
        if thread not in self._inner_ids:
            found = _INNER_ID.search(read_proc(f"/proc/{thread}/status"))
            self._inner_ids[thread] = int(found[1]) if found else 0
        return self._inner_ids[thread]


def _has_no_deadline(pid: int, thread: int, link: int | None) -> bool:
    number, *words = read_proc(f"/proc/{pid}/task/{thread}/syscall").split()
    given = [int(word, 16) for word in words]
    match _CALLS.get(int(number)) if number.isdigit() else None:
        case "futex":
            return given[1] & _FUTEX_COMMAND in _FUTEX_WAITS and not given[3]
        case "epoll" if given[3] & _FOR_EVER == _FOR_EVER:
            return True
        case "epoll" if link is not None:
            # The clock has the timers of Node's own loop, but not those of a loop such as `execSync` makes.
            return re.search(rb"\ntfd: +%d " % link, read_proc(f"/proc/{pid}/fdinfo/{given[0]}")) is not None
        case "poll":
            return given[2] & _FOR_EVER == _FOR_EVER
        case "ppoll":
            return not given[2]
        case "select":
            return not given[4]
        case "read":
            # A socket may have a timeout of its own.
            return given[0] == 0 or os.readlink(f"/proc/{pid}/fd/{given[0]}").startswith("pipe:")
        case kind:
            return kind == "pause"


def _may_be_rung(pid: int, status: bytes) -> bool:
    """Whether a timer of the kernel's may end a wait that has no deadline of its own."""
    caught = _CAUGHT.search(status)
    if not caught or int(caught[1], 16) >> (signal.SIGALRM - 1) & 1:
        return True
    with suppress(FileNotFoundError):  # Not every kernel lists them.
        if read_proc(f"/proc/{pid}/timers"):
            return True
    return any("timerfd" in os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd"))


def _turns(status: bytes) -> bytes:
    """How often the thread has been run. Empty unless it is asleep."""
    start = status.find(b"\nvoluntary_ctxt_switches")
    return status[start:] if start >= 0 and b"\nState:\tS" in status else b""
