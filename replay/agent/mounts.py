"""Linux: the whole file tree once more, with every write going to memory.

Each part is an overlay, since a read-only mount would still let a Unix socket connect. The kernel refuses an
ordinary user an overlay on a folder that has mounts below it. Such a folder is rebuilt as a frame, which
holds its own files and a mount point for each of its folders.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import stat

from .laying import copy_attributes, lay
from .namespace import MOUNTS, call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STAGE = "/dev/pts"
"""Where the parts are put together. A world has terminals of its own, so this hides nothing that it needs."""
MAILBOX = "/dev/replay"
"""The one folder that a world shares with Replay. It outlasts a run, so it is read-only but for `NOTES`."""
NOTES = "notes"
EMPTY = "empty"
"""A folder on the stage that stays so."""

_ROOT = f"{STAGE}/root"
_NO_DEVICES, _BIND, _RECURSIVE, _PRIVATE, _DETACH = 4, 0x1000, 0x4000, 0x40000, 2
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "dri", "kfd", "dxg")
_DEVICE_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
# These can hold no socket, so it is safe to show them read-only where no overlay can be had.
_WITHOUT_SOCKETS = ("vfat", "exfat", "msdos", "iso9660", "udf")
_MOST_COPIED = 64 * 1024 * 1024
# A larger beginning is laid anew for each run, with no look at whether it has changed.
_MOST_COMPARED, _MOST_STAMPED = 1024 * 1024, 1000


def _mount(kind: str | None, source: str, target: str, flags: int = 0, options: str = "") -> None:
    words = [None if each is None else os.fsencode(each) for each in (source, target, kind)]
    call("mount", *words, flags, options.encode() or None)


def _make_read_only(target: str, flags: int = _AT_RECURSIVE) -> None:
    attributes = (ctypes.c_uint64 * 4)(_READ_ONLY)
    call("syscall", _MOUNT_SETATTR, _AT_FDCWD, os.fsencode(target), flags, attributes, 32)


def _show(source: str, target: str) -> None:
    _mount(None, source, target, _BIND | _RECURSIVE)
    _make_read_only(target)


def _detach(target: str) -> None:
    call("umount2", os.fsencode(target), _DETACH)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def mounted_types() -> dict[str, str]:
    with open("/proc/self/mountinfo", "rb") as file:
        rows = [line.split(b" ") for line in file]
    return {_unescaped(row[4]): _unescaped(row[row.index(b"-") + 1]) for row in rows}


def _unescaped(field: bytes) -> str:
    return os.fsdecode(field.decode("unicode_escape").encode("latin-1"))


def open_stage() -> None:
    """From here on, no mount of ours shows outside."""
    _mount(None, "none", "/", _RECURSIVE | _PRIVATE)
    _mount("tmpfs", "stage", STAGE, 0, "mode=755")
    for name in ("root", "proc", "dev", "mailbox", EMPTY):
        os.mkdir(f"{STAGE}/{name}")
    _mount("tmpfs", "mailbox", f"{STAGE}/mailbox", 0, "mode=755,size=64m")
    os.mknod(f"{STAGE}/mailbox/{NOTES}")


def mount_processes(are_own: bool) -> None:
    """`are_own` is for the first process of a new process namespace, which alone can mount its table."""
    if are_own:
        _mount("proc", "proc", f"{STAGE}/proc")
    else:
        _mount(None, "/proc", f"{STAGE}/proc", _BIND | _RECURSIVE)


def set_kernel_value(name: str, value: int) -> None:
    """One that belongs to a namespace of ours. A container may not allow it."""
    with contextlib.suppress(OSError), open(f"{STAGE}/proc/sys/{name}", "w") as file:
        file.write(str(value))


class _Bind:
    def __init__(self, point: str, source: str, is_read_only: bool) -> None:
        self.point, self._source, self._is_read_only = point, source, is_read_only

    def mount(self) -> None:
        _mount(None, self._source, _ROOT + self.point, _BIND | _RECURSIVE)
        if self._is_read_only:
            _make_read_only(_ROOT + self.point)

    def is_used(self) -> bool:
        return False

    def discard(self) -> None:
        pass


class _Overlay:
    def __init__(self, point: str, lower: str, number: int, options: tuple[str, str]) -> None:
        self.point, self.number = point, number
        self.entries: list[Any] = []
        self.folders: list[str] = []
        self._lower, self._options = lower, options
        self._home = f"{STAGE}/{number}"
        self._laid: dict[str, tuple[int, ...]] | None = None
        os.mkdir(self._home)

    def mount(self) -> None:
        """It is kept on the stage, so that it outlasts the frame that it shows in."""
        view = f"{self._home}/view"
        if not os.path.exists(view):
            self._make(view)
        _mount(None, view, _ROOT + self.point, _BIND)

    def discard(self) -> None:
        _detach(self._home)

    def _make(self, view: str) -> None:
        upper, work = f"{self._home}/upper", f"{self._home}/work"
        _mount("tmpfs", "writes", self._home, 0, self._options[0])
        for folder in (upper, work, view):
            os.mkdir(folder)
        laid = lay(upper, self.point, self.entries, self.folders)
        # By descriptor, since a comma or a colon in the folder's name would break the options.
        lower = os.open(self._lower, os.O_PATH)
        try:
            layers = f"lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work},{self._options[1]}"
            _mount("overlay", "world", view, _NO_DEVICES, layers)
        finally:
            os.close(lower)
        size = sum(len(entry[2]) for entry in self.entries if entry[1] == "file")
        if size > _MOST_COMPARED or len(laid) > _MOST_STAMPED:
            self._laid = None
            return
        for path in laid:
            _stamp(view + path[len(upper) :])  # The first look at a folder changes its attributes.
        self._laid = {path: _stamp(path) for path in laid}

    def is_used(self) -> bool:
        if self._laid is None or any(_stamp(path) != stamp for path, stamp in self._laid.items()):
            return True
        # A write through a memory map changes no time.
        files = (entry for entry in self.entries if entry[1] == "file")
        upper = f"{self._home}/upper"
        return not all(
            _holds(upper + path[len(self.point.rstrip("/")) :], data) for path, _, data, *_ in files
        )


def _holds(path: str, data: bytes) -> bool:
    with contextlib.suppress(OSError), open(os.open(path, os.O_NOATIME), "rb", buffering=0) as file:
        return file.read() == data
    return False


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_mode


class Tree:
    """Only the parts that a run wrote to are made anew for the next, so the others keep their caches."""

    def __init__(self, types: dict[str, str], plan: dict[str, Any]) -> None:
        """`plan` is from `replay.runner.overlays`, and `types` are the mounts before the stage."""
        self._types, self._plan = types, plan
        self._parts: list[_Bind | _Overlay] = []
        self._room_for_copies = _MOST_COPIED
        self._replaced = {entry[0] for entry in plan["entries"] if entry[1] != "folder"}
        self.attributes = _attribute_space()
        """The extended attributes that the overlays use: `trusted` or `user`."""
        manner = "userxattr" if self.attributes == "user" else "redirect_dir=off,metacopy=off,index=off"
        self._options = f"mode=755,size={plan['bytes']},nr_inodes={plan['files']}", manner
        self._outside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._proc = os.open("/proc/self", os.O_PATH)
        self._add_frame("/")
        self._add_system()
        self._share_out()
        for part in list(self._parts):
            self._mount_or_leave_out(part)
        self._world: int | None = None

    @property
    def overlays(self) -> list[tuple[str, int]]:
        """Each one's mount point, and the number of its folder on the stage."""
        return [(part.point, part.number) for part in self._parts if isinstance(part, _Overlay)]

    def fresh_world(self) -> int:
        """A mount namespace that bears no trace of an earlier run."""
        for name, mode in (("pts", 0o755), ("pts/ptmx", 0o666)):  # All else in /dev is read-only.
            with contextlib.suppress(OSError):  # Then no agent could change it either.
                os.chmod(f"{STAGE}/dev/{name}", mode)
        if self._world is not None:
            if not (used := [part for part in self._parts if part.is_used()]):
                return self._world
            os.close(self._world)
            self._renew(used)
        self._world = self._seal()
        return self._world

    def separate_world(self) -> int:
        """One that shares nothing with those that follow, for the supervisor. Ask for it first."""
        world = self._seal()
        self._renew(list(self._parts))
        return world

    def _renew(self, used: list[_Bind | _Overlay]) -> None:
        """The parts are in order, each after the frame that it shows in, and go when that is detached."""
        detached: list[str] = []
        for part in used:
            part.discard()
            if not any(is_within(part.point, point) for point in detached):
                _detach(_ROOT + part.point)
                detached.append(part.point)
        for part in list(self._parts):
            if any(is_within(part.point, point) for point in detached):
                self._mount_or_leave_out(part)

    def _seal(self) -> int:
        """Not a chroot, inside which an agent could not make a sandbox of its own."""
        call("unshare", MOUNTS)
        os.chdir(_ROOT)
        call("pivot_root", b".", b".")
        _detach(".")
        self._add_other_path()
        world = os.open("ns/mnt", os.O_RDONLY, dir_fd=self._proc)
        call("setns", self._outside, MOUNTS)
        return world

    def _add_overlay(self, point: str, lower: str) -> None:
        self._parts.append(_Overlay(point, lower, len(self._parts), self._options))

    def _add_frame(self, folder: str) -> None:
        frame = f"{STAGE}/frame-{len(self._parts)}"
        os.mkdir(frame)
        self._add_overlay(folder, frame)
        for name in self._names_in(folder):
            # What we may not look at, or what has just gone, is left out.
            with contextlib.suppress(OSError):
                self._add_to_frame(os.path.join(folder, name), os.path.join(frame, name))

    def _names_in(self, folder: str) -> list[str]:
        if self._types.get(folder) != "autofs":
            with contextlib.suppress(OSError):
                return sorted(os.listdir(folder))
        known = (path for path in (*self._types, *self._plan["folders"]) if is_within(path, folder))
        return sorted({os.path.relpath(path, folder).partition("/")[0] for path in known} - {"."})

    def _add_to_frame(self, path: str, copy: str) -> None:
        # Merely looking at an automount would start it.
        is_waiting = self._types.get(path) == "autofs" and not self._has_mounts(path)
        if path in ("/proc", "/sys", "/dev") or is_waiting:
            os.mkdir(copy)
            return
        if path in self._replaced:  # A mount there would cover what the beginning has.
            (os.mkdir if os.path.isdir(path) else os.mknod)(copy)
            return
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(path), copy)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(copy)
            copy_attributes(path, status, copy)
            if os.access(path, os.X_OK):
                self._add_folder(path)
        elif stat.S_ISREG(status.st_mode):
            is_copied = os.access(path, os.R_OK | os.W_OK) and status.st_size <= self._room_for_copies
            with open(copy, "xb") as file:
                if is_copied:
                    self._room_for_copies -= status.st_size
                    with open(path, "rb") as real:
                        file.write(real.read())
                else:
                    self._parts.append(_Bind(path, path, is_read_only=True))
            copy_attributes(path, status, copy)

    def _has_mounts(self, folder: str) -> bool:
        return any(point != folder and is_within(point, folder) for point in self._types)

    def _add_folder(self, path: str) -> None:
        if self._has_mounts(path):
            self._add_frame(path)
        elif not _is_empty(path) or any(is_within(each, path) for each in self._plan["folders"]):
            self._add_overlay(path, path)

    def _add_system(self) -> None:
        # Or the port of a server that one run closed would be taken in the next.
        set_kernel_value("net/ipv4/tcp_max_tw_buckets", 0)
        _guard_the_kernel(f"{STAGE}/proc")
        _make_devices(f"{STAGE}/dev")
        self._parts.append(_Bind("/proc", f"{STAGE}/proc", is_read_only=False))
        self._parts.append(_Bind("/dev", f"{STAGE}/dev", is_read_only=False))
        if os.path.isdir("/sys"):
            self._parts.append(_Bind("/sys", "/sys", is_read_only=True))
        if os.path.isdir("/dev/shm"):
            self._add_overlay("/dev/shm", "/dev/shm")

    def _share_out(self) -> None:
        deepest_first = sorted(self._parts, key=lambda part: -len(part.point))

        def overlay_of(path: str) -> _Overlay | None:
            part = next(part for part in deepest_first if is_within(path, part.point))
            return part if isinstance(part, _Overlay) else None

        for entry in self._plan["entries"]:
            if overlay := overlay_of(entry[0]):
                overlay.entries.append(entry)
        for folder in self._plan["folders"]:
            if overlay := overlay_of(folder):
                overlay.folders.append(folder)

    def _mount_or_leave_out(self, part: _Bind | _Overlay) -> None:
        try:
            part.mount()
        except OSError as error:
            is_needed = is_within(self._plan["project"], part.point) or part.point in ("/proc", "/dev")
            if is_needed or error.errno == errno.ENOSPC or (isinstance(part, _Overlay) and part.entries):
                raise OSError(error.errno, f"{error.strerror} at {part.point}") from None
            at = self._parts.index(part)
            del self._parts[at]
            if isinstance(part, _Overlay) and self._types.get(part.point) in _WITHOUT_SOCKETS:
                self._parts.insert(at, _Bind(part.point, part.point, is_read_only=True))
                self._parts[at].mount()

    def _add_other_path(self) -> None:
        """The project also shows where it was recorded, with what the command still needs from there.

        Only from inside the world: outside it, a link on the way would lead to a real folder.
        """
        project, other = self._plan["project"], self._plan["recorded_in"]
        if other:
            for name in self._plan["still_needed"]:
                _mount(None, f"{other}/{name}", f"{project}/{name}", _BIND | _RECURSIVE)
            _mount(None, project, other, _BIND | _RECURSIVE)


def _is_empty(folder: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False


def _attribute_space() -> str:
    """Without one, an overlay cannot remove a folder."""
    for space in ("trusted", "user"):
        with contextlib.suppress(OSError):
            os.setxattr(STAGE, f"{space}.replay", b"")
            return space
    raise OSError(errno.EOPNOTSUPP, "an ordinary user needs Linux 6.6 for an overlay in memory")


def _guard_the_kernel(proc: str) -> None:
    """The machine's root needs no privilege to change these, and even their modes are the whole system's."""
    if os.stat(proc).st_uid == os.geteuid():
        for path in (f"{proc}/{name}" for name in os.listdir(proc) if not name.isdigit()):
            if not os.path.islink(path):
                _show(path, path)


def _make_devices(folder: str) -> None:
    """No disks and no terminals of other programs. Graphics cards stay, for a local model."""
    _mount("tmpfs", "devices", folder, 0, "mode=755")
    for name in os.listdir("/dev"):
        if name in _DEVICES or name.startswith("nvidia"):
            if os.path.isdir(f"/dev/{name}"):
                os.mkdir(f"{folder}/{name}")
            else:
                os.mknod(f"{folder}/{name}")
            _show(f"/dev/{name}", f"{folder}/{name}")
    for name, target in _DEVICE_LINKS.items():
        os.symlink(f"/proc/self/fd{target}", f"{folder}/{name}")
    os.symlink("pts/ptmx", f"{folder}/ptmx")
    for name in ("pts", "shm", os.path.basename(MAILBOX)):
        os.mkdir(f"{folder}/{name}")
    _mount("devpts", "terminals", f"{folder}/pts", 0, "newinstance,ptmxmode=666,mode=620")
    mailbox = f"{folder}/{os.path.basename(MAILBOX)}"
    _show(f"{STAGE}/mailbox", mailbox)
    _mount(None, f"{STAGE}/mailbox/{NOTES}", f"{mailbox}/{NOTES}", _BIND)
    _make_read_only(folder, flags=0)
