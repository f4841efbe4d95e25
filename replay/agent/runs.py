"""How a process finds the run that it is part of, when its environment no longer says.

The runner leaves a note under its supervisor's process id, and holds a lock on it for as long as the
run lasts. The folder is fixed, since TMPDIR and HOME may be gone too. No lock shows through an overlay,
so a disposable world has its note in its mailbox.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from . import processes
from .mounts import MAILBOX
from .tool import Run, run_in_environment

_SUPERVISOR = os.path.join("replay", "agent", "start.py")
_IN_MAILBOX = "run"


@contextmanager
def announced(supervisor: int, run: Run, mailbox: str = "") -> Iterator[None]:
    """A note that cannot be left is no reason to fail: most runs never look for it."""
    import fcntl

    with ExitStack() as stack:
        with suppress(OSError):
            if not mailbox:
                os.makedirs(_folder(), 0o700, exist_ok=True)
            path = os.path.join(mailbox, _IN_MAILBOX) if mailbox else _note_path(supervisor)
            note = stack.enter_context(open(path, "w", encoding="ascii"))
            stack.callback(_remove, path)
            fcntl.flock(note, fcntl.LOCK_EX)
            note.write(f"{run.port} {run.is_recording:d}")
            note.flush()
        yield


def current_run() -> Run | None:
    """Raises LookupError under a supervisor whose run cannot be found: that may well be a replay."""
    if (run := run_in_environment()) or os.name != "posix":
        return run
    for pid in _ancestors():
        with suppress(OSError):
            if run := _read_note(_note_path(pid)):
                return run
    if run := _read_note(os.path.join(MAILBOX, _IN_MAILBOX)):
        return run
    if any(word.endswith(_SUPERVISOR) for pid in _ancestors() for word in processes.arguments(pid)):
        raise LookupError(_folder())
    return None


def _folder() -> str:
    return f"/tmp/replay-runs-{os.geteuid()}"


def _note_path(pid: int) -> str:
    status = os.lstat(_folder())
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(_folder())
    return os.path.join(_folder(), str(pid))


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _read_note(path: str) -> Run | None:
    import fcntl

    with suppress(OSError, ValueError), open(path, encoding="ascii") as note:
        try:
            fcntl.flock(note, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            port, is_recording = map(int, note.read().split())
            return Run(port, bool(is_recording))
    return None


def _ancestors() -> Iterator[int]:
    find: Callable[[int], processes.Process | None] = processes.from_proc
    if sys.platform != "linux":
        find = {process.pid: process for process in processes.table_from_ps()}.get
    pid = os.getppid()
    while pid > 0 and (process := find(pid)):
        yield pid
        pid = process.parent
