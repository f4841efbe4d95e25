"""Which of the agent's processes a connection came from."""

import os
import sys
from collections import Counter
from contextlib import suppress

from replay.agent.processes import (
    Process,
    arguments,
    children_of,
    from_proc,
    is_at_work,
    pids_below,
    short_name,
)

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "busybox"}
ENVIRONMENT_LAUNCHERS = {
    *("uv", "uvx", "poetry", "pipenv", "pdm", "hatch", "pipx", "pixi", "pyenv"),
    *("env", "nice", "dotenv"),
}
"""These only choose an interpreter and an environment, so skipping them loses nothing."""
_LAUNCHERS = {
    *ENVIRONMENT_LAUNCHERS,
    *("conda", "mamba", "micromamba"),
    *("npm", "npx", "pnpm", "yarn", "tsx", "doppler", "op", "go", "cargo", "make", "just"),
    *("time", "timeout", "nohup", "stdbuf", "setsid", "sudo", "strace", "tini"),
}


class Branches:
    """Names the processes below a supervisor.

    The main process is "": the command itself and, if that is a shell or a launcher, what it starts.
    Any other is NAME#N, where N counts the processes of that name in the order in which they started.
    """

    def __init__(self, root_pid: int) -> None:
        self._root = root_pid
        self._system = _Proc(root_pid) if sys.platform == "linux" else _Psutil(root_pid)
        self._names: dict[tuple[int, int], str] = {}
        self._counts: Counter[str] = Counter()

    def forget(self) -> None:
        """Start counting again, for a new run."""
        self._names.clear()
        self._counts.clear()

    def is_alone(self) -> bool:
        """Whether the agent is one living process."""
        return len(self.tree()) == 1

    def is_busy(self) -> bool:
        """Whether any thread below the supervisor is at work, or waits for a core or a disk. Linux only."""
        pids = pids_below(self._root)
        return any(map(is_at_work, (each.pid for each in self._system.tree()) if pids is None else pids))

    def of(self, client_port: int, tree: list[Process] | None = None) -> str:
        """The branch that holds the connection from this port; "" too if it has already been closed."""
        tree = tree or self.tree()
        main = self._main(tree)
        others = [process for process in tree if process not in main]
        owner = self._system.owner(client_port, tree) if others else None
        if owner is None or owner in main:
            return ""
        return self._name(owner, others)

    def pids(self, branch: str) -> list[int]:
        """The living processes of a branch, without the wrappers around the main process."""
        tree = self.tree()
        main = self._main(tree)
        if branch:
            others = [process for process in tree if process not in main]
            return [process.pid for process in others if self._name(process, others) == branch]
        parents = {process.parent for process in main}
        return [process.pid for process in tree if process in main and process.pid not in parents]

    def tree(self) -> list[Process]:
        """The living processes, oldest first."""
        living = (process for process in self._system.tree() if process.alive)
        return sorted(living, key=lambda process: (process.started, process.pid))

    def _main(self, tree: list[Process]) -> set[Process]:
        # The supervisor's later children are orphans that it adopted.
        main = [process for process in tree if process.parent == self._root][:1]
        main = [process for process in main if (process.pid, process.started) not in self._names]
        for process in main:
            children = [child for child in tree if child.parent == process.pid]
            if children and self._wraps(process):
                main.extend(children)
        return set(main)

    def _wraps(self, process: Process) -> bool:
        argv = self._system.arguments(process.pid)
        # A script is known by its own name, and its shell only by the first word of its command line.
        names = {os.path.basename(word.partition(" ")[0]) for word in (process.program, *argv[:1])}
        if argv[1:] and argv[0].endswith("node"):
            names.add(os.path.basename(argv[1]).partition(".")[0].removesuffix("-cli"))
        return bool(names & _SHELLS or names & _LAUNCHERS)

    def _name(self, owner: Process, others: list[Process]) -> str:
        if (owner.pid, owner.started) not in self._names:
            name = short_name(owner.program, self._system.arguments(owner.pid))
            # Older namesakes take their numbers first, whichever of them connects first.
            for process in others[: others.index(owner) + 1]:
                key = (process.pid, process.started)
                if key not in self._names and (
                    process is owner
                    or short_name(process.program, self._system.arguments(process.pid)) == name
                ):
                    self._counts[name] += 1
                    self._names[key] = f"{name}#{self._counts[name]}"
        return self._names[owner.pid, owner.started]


class _Proc:
    """Linux. Unlike psutil, this sees the sockets in the agent's network namespace."""

    arguments = staticmethod(arguments)

    def __init__(self, root: int) -> None:
        self._root = root
        self._strangers: set[tuple[str, int]] = set()

    def tree(self) -> list[Process]:
        # Most agents are one process, which the kernel can tell us without a walk through all of /proc.
        first = children_of(self._root, of_first_thread=True)
        only = from_proc(first[0]) if first and len(first) == 1 else None
        is_childless = only and children_of(only.pid, of_first_thread=only.threads == 1) == []
        # If a child's parent has just ended, the child has moved to the root.
        if only and is_childless and children_of(self._root, of_first_thread=True) == first:
            return [only]
        return self._walk()

    def _walk(self) -> list[Process]:
        # A process outside the tree never joins it, so it is read once. The inode tells a reused pid.
        with os.scandir("/proc") as entries:
            listed = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
        self._strangers &= listed
        unknown = {key: from_proc(int(key[0])) for key in listed - self._strangers}
        children: dict[int, list[Process]] = {}
        for process in filter(None, unknown.values()):
            children.setdefault(process.parent, []).append(process)
        tree = children.pop(self._root, [])
        for process in tree:
            tree.extend(children.pop(process.pid, ()))
        # A process whose parent ended as we read may yet be ours, so only a stranger's child is a stranger.
        outside = [0, *(int(name) for name, _ in self._strangers)]
        for pid in outside:
            outside.extend(process.pid for process in children.pop(pid, ()))
        known = set(outside) - {self._root}
        self._strangers.update(key for key in unknown if int(key[0]) in known)
        return tree

    def owner(self, port: int, tree: list[Process]) -> Process | None:
        for table in ("tcp", "tcp6"):
            sockets = self._sockets(table, port)
            # Oldest first, since a forked child also holds its parent's sockets.
            for process in tree if sockets else ():
                if sockets & _open_files(process.pid):
                    return process
        return None

    def _sockets(self, table: str, port: int) -> set[str]:
        suffix = f":{port:04X}"
        try:
            with open(f"/proc/{self._root}/net/{table}") as lines:
                rows = [line.split() for line in lines if suffix in line]
        except OSError:
            return set()
        return {f"socket:[{row[9]}]" for row in rows if row[1].endswith(suffix)}


def _open_files(pid: int) -> set[str]:
    found = set()
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return found


class _Psutil:
    def __init__(self, root: int) -> None:
        self._root = root

    def tree(self) -> list[Process]:
        import psutil

        tree = []
        with suppress(psutil.Error):
            for child in psutil.Process(self._root).children(recursive=True):
                with suppress(psutil.Error):
                    state = "Z" if child.status() == psutil.STATUS_ZOMBIE else "S"
                    started = round(child.create_time() * 1e6)
                    tree.append(Process(child.pid, child.ppid(), 0, state, child.name(), started))
        return tree

    def arguments(self, pid: int) -> list[str]:
        import psutil

        try:
            return psutil.Process(pid).cmdline()
        except psutil.Error:
            return []

    def owner(self, port: int, tree: list[Process]) -> Process | None:
        import psutil

        for process in tree:
            with suppress(psutil.Error):
                connections = psutil.Process(process.pid).net_connections("tcp")
                if any(each.laddr and each.laddr.port == port for each in connections):
                    return process
        return None
