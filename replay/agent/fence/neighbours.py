"""The calls that act on a process. They may act only on those inside the fence."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from functools import partial

from ..processes import descendants, from_proc
from .tracing import Call, Handler, failure

_BY_FIRST_ARGUMENT = (
    *("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "prlimit64"),
    *("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"),
)


def handlers() -> dict[str, Handler]:
    return {
        **dict.fromkeys(_BY_FIRST_ARGUMENT, partial(_aim, 0)),
        "kill": _kill,
        "pidfd_send_signal": _signal_by_descriptor,
        "setpriority": _set_priority,
    }


def _number(path: str, field: str) -> int:
    try:
        with open(path, errors="replace") as file:
            found = re.search(rf"^{field}:\s*(\d+)", file.read(), re.MULTILINE)
    except FileNotFoundError:
        found = None
    if not found:
        raise failure(errno.ESRCH)
    return int(found[1])


def _is_inside(pid: int) -> bool:
    """The supervisor, our own child, does not count: an agent's `pkill python` must spare it."""
    status = f"/proc/{pid}/status"
    return _number(status, "TracerPid") == os.getpid() != _number(status, "PPid")


def _check(call: Call, pid: int) -> None:
    """An outsider seems not to exist, as in a namespace."""
    if not _is_inside(pid):
        process = from_proc(pid)
        # One that has ended is no longer traced, and nothing can harm it.
        if not process or process.alive:
            raise failure(errno.ESRCH)
        call.result = 0


def _aim(at: int, call: Call) -> None:
    if call.integer(at) not in (0, call.pid):
        _check(call, call.integer(at))


def _kill(call: Call) -> None:
    target = call.integer(0)
    if target > 0:
        _check(call, target)
    elif target == -1:
        _signal_all(_number(f"/proc/{call.pid}/status", "Tgid"), call.integer(1))
        call.result = 0
    elif target and not _is_own_group(-target):
        raise failure(errno.ESRCH)


def _signal_all(sender: int, signum: int) -> None:
    for process in descendants(os.getpid(), -1):
        with contextlib.suppress(ProcessLookupError):
            if process.pid != sender and _is_inside(process.pid):
                os.kill(process.pid, signum)


def _is_own_group(group: int) -> bool:
    """The supervisor has a session of its own, so no group holds both insiders and outsiders."""
    for process in descendants(-1, group):
        with contextlib.suppress(ProcessLookupError):
            if process.alive and process.group == group:
                return _is_inside(process.pid)
    return True


def _signal_by_descriptor(call: Call) -> None:
    _check(call, _number(f"/proc/{call.pid}/fdinfo/{call.integer(0)}", "Pid"))


def _set_priority(call: Call) -> None:
    if call.integer(0) != os.PRIO_PROCESS:
        raise failure(errno.EPERM)
    _aim(1, call)
