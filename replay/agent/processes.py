"""The processes below one process, and what to call them."""

from __future__ import annotations

import os
import sys

_INTERPRETERS = ("python", "pypy", "node", "bun", "deno", "ruby", "perl", "php")
SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php")
_INLINE_CODE = ("-c", "-e", "-p", "--eval", "--print", "-")
_MAX_NAME = 40


class Process:
    __slots__ = ("faults_of_children", "group", "parent", "pid", "program", "started", "state", "threads")

    def __init__(self, pid: int, parent: int, group: int, state: str, program: str, started: int) -> None:
        self.pid = pid
        self.parent = parent
        self.group = group
        self.state = state
        self.program = program
        self.started = started
        self.threads = 0
        self.faults_of_children = 0
        """The page faults of those that it has waited for, of which every program has some. Linux only."""

    @property
    def alive(self) -> bool:
        return self.state not in "ZX"

    @property
    def busy(self) -> bool:
        return self.state in "RDU"


def from_proc(pid: int) -> Process | None:
    """Linux only. None if the process has gone."""
    head, _, tail = _proc_file(pid, "stat").rpartition(") ")
    if not head:
        return None
    fields = tail.split()
    # Its parent hears of its end only once the last thread has gone.
    state = "R" if fields[0] == "Z" and int(fields[17]) > 1 else fields[0]
    process = Process(pid, int(fields[1]), int(fields[2]), state, head.partition("(")[2], int(fields[19]))
    process.threads, process.faults_of_children = int(fields[17]), int(fields[8])
    return process


def is_at_work(pid: int) -> bool:
    """Linux only. A thread that is stopped for its tracer is at work too."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return False
    return any(thread_is_at_work(pid, each) for each in threads)


def thread_is_at_work(pid: int, thread: str) -> bool:
    return _proc_file(pid, f"task/{thread}/stat").rpartition(") ")[2][:1] in ("R", "D", "t")


def arguments(pid: int) -> list[str]:
    """Linux only. Empty if the process has gone."""
    return _proc_file(pid, "cmdline").split("\0")[:-1]


def children_of(pid: int, of_first_thread: bool = False) -> list[int] | None:
    """None if the process or one of its threads has just gone, or the kernel keeps no such list."""
    found: list[int] = []
    try:
        for thread in [str(pid)] if of_first_thread else os.listdir(f"/proc/{pid}/task"):
            found += map(int, read_proc(f"/proc/{pid}/task/{thread}/children").split())
    except OSError:
        return None
    return found


def pids_below(root: int, most: float = float("inf")) -> list[int] | None:
    """A quick look that reads no other process, and may miss one that is changing parents.

    None if there are more than `most`, or as for `children_of`.
    """
    found = [root]
    for pid in found:
        if (children := children_of(pid)) is None or len(found) + len(children) - 1 > most:
            return None
        found += children
    return found[1:]


def descendants(root: int, group: int) -> list[Process]:
    """Everything below `root`, and the members of `group`, which may have lost their parent."""
    children: dict[int, list[Process]] = {}
    for process in _table():
        children.setdefault(root if process.group == group else process.parent, []).append(process)
    found = children.pop(root, [])
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def short_name(program: str, argv: list[str]) -> str:
    """The script that an interpreter runs, or else the program. Never an argument, which may be a secret."""
    name = os.path.basename(program.partition(" ")[0])
    # Node renames its main thread, and with it the process.
    invoked = os.path.basename(argv[0]) if argv and name == "MainThread" else name
    interpreter = invoked.lower().rstrip("0123456789.")
    if interpreter in _INTERPRETERS:
        name = _script(argv[1:]) or interpreter
    return "".join(char if char.isalnum() or char in "._-" else "_" for char in name[:_MAX_NAME]) or "process"


def _script(args: list[str]) -> str:
    if "--multiprocessing-fork" in args:
        return "multiprocessing"
    for previous, arg in zip(["", *args], args):
        if arg in _INLINE_CODE:
            break
        if previous == "-m":
            return arg
        if arg.startswith("-") or previous in ("-X", "-W", "-r", "--require", "--import", "--loader"):
            continue
        if arg.endswith(SCRIPT_SUFFIXES):
            return os.path.basename(arg)
        if not previous.startswith("--") and arg != "run":
            break
    return ""


def read_proc(path: str) -> bytes:
    """In half the time that `open` takes, which counts where every thread is looked at for every jump."""
    fd, data = os.open(path, os.O_RDONLY), b""
    try:
        while more := os.read(fd, 8192):
            data += more
    finally:
        os.close(fd)
    return data


def _proc_file(pid: int, name: str) -> str:
    try:
        return read_proc(f"/proc/{pid}/{name}").decode(errors="replace")
    except OSError:
        return ""


def _table() -> list[Process]:
    if sys.platform != "linux":
        return table_from_ps()
    found = (from_proc(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process]


def table_from_ps() -> list[Process]:
    import subprocess

    command = ["/bin/ps", "-A", "-o", "pid=,ppid=,pgid=,state=,ucomm="]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as ps:
        rows = [line.split(None, 4) for line in ps.communicate()[0].splitlines()]
    return [
        Process(int(row[0]), int(row[1]), int(row[2]), row[3][0], row[4].strip(), 0)
        for row in rows
        if len(row) == 5 and int(row[0]) != ps.pid
    ]
