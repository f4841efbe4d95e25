"""Linux: holds chosen system calls of a process tree until a listener has answered them."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

# For each machine: how the kernel names its calling convention, and its column in _NUMBERS.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_NUMBERS = {
    "bind": (49, 200),
    "chmod": (90, None),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "io_uring_setup": (425, 425),
    "link": (86, None),
    "linkat": (265, 37),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "rmdir": (84, None),
    "seccomp": (317, 277),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
}
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _CONVENTION_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _HOLD, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _NO_SLOWDOWN, _NEW_LISTENER, _IGNORE_SIGNALS = 1, 4, 8, 32
_PR_SET_NO_NEW_PRIVS = 38
_RECEIVE, _SEND, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE = _AT_THIS_NUMBER = _WAKE_ON_THIS_CORE = 1
_NOTICE = struct.Struct("QIIiIQ6Q")
_OLDEST_KERNEL = (5, 5)
_PATH_MAX = 4096
AT_FDCWD = -100


class Call:
    """One system call that a thread is waiting in. Reading from it raises OSError once the thread is gone."""

    def __init__(self, ticket: int, thread: int, name: str, arguments: list[int]) -> None:
        self.ticket, self.thread, self.name, self.arguments = ticket, thread, name, arguments

    def descriptor(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, index: int, size: int) -> bytes:
        """Up to `size` bytes at which an argument points."""
        if self.arguments[index] >= 2**63 - size:
            raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self.arguments[index])
        finally:
            os.close(memory)

    def path(self, index: int) -> str:
        return os.fsdecode(self.memory(index, _PATH_MAX).partition(b"\0")[0])


class Listener:
    """Every call that `receive` gives needs one answer. With the listener closed, such calls fail."""

    def __init__(self, fd: int) -> None:
        import fcntl

        self._fd, self._ioctl = fd, fcntl.ioctl
        column = _machine()[1]
        self._names = {numbers[column]: name for name, numbers in _NUMBERS.items()}
        with contextlib.suppress(OSError):  # Since Linux 6.6.
            self._ioctl(fd, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        os.close(self._fd)

    def receive(self) -> Call | None:
        """Waits for a call. None if its thread was interrupted first."""
        notice = bytearray(_NOTICE.size)
        try:
            self._ioctl(self._fd, _RECEIVE, notice)
        except (FileNotFoundError, InterruptedError):
            return None
        ticket, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
        return Call(ticket, thread, self._names[number], arguments)

    def proceed(self, call: Call) -> None:
        """The kernel makes the call as it was asked."""
        self._send(call, 0, _CONTINUE)

    def answer(self, call: Call, error: int = 0) -> None:
        """The call is not made, and returns 0 or fails with this errno."""
        self._send(call, error, 0)

    def replace_descriptor(self, call: Call, theirs: int, ours: int, flags: int) -> None:
        """Like `dup3` in the caller's process."""
        self._ioctl(self._fd, _ADD_FD, struct.pack("Q4I", call.ticket, _AT_THIS_NUMBER, ours, theirs, flags))

    def _send(self, call: Call, error: int, flags: int) -> None:
        while True:
            with contextlib.suppress(InterruptedError):
                with contextlib.suppress(FileNotFoundError):
                    self._ioctl(self._fd, _SEND, struct.pack("QqiI", call.ticket, 0, -error, flags))
                return


def hold(always: Iterable[str], with_flags: Mapping[str, tuple[int, int]]) -> Listener:
    """From now on, holds these calls of this thread and of all that it starts. OSError if that cannot be.

    `with_flags` gives an argument's index and some bits: the call is held if it has any of them.
    io_uring makes calls that no filter sees, so it is turned off, and libraries do without it.
    Unless the process may administer its namespace, set-user-id programs such as sudo stop working.
    """
    convention, column = _machine()
    if tuple(int(part) for part in os.uname().release.partition("-")[0].split(".")[:2]) < _OLDEST_KERNEL:
        raise OSError(errno.ENOSYS, "it takes Linux 5.5 or later")
    steps = [(_LOAD, 0, 0, _CONVENTION_AT), (_IF_EQUAL, 1, 0, convention), (_RETURN, 0, 0, _ALLOW)]
    steps.append((_LOAD, 0, 0, _NUMBER_AT))
    rules = {name: [(_RETURN, 0, 0, _HOLD)] for name in always}
    for name, (index, bits) in with_flags.items():
        test = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * index), (_IF_ANY_BIT, 0, 1, bits)]
        rules[name] = [*test, (_RETURN, 0, 0, _HOLD), (_RETURN, 0, 0, _ALLOW)]
    rules["io_uring_setup"] = [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for name, rule in rules.items():
        if (number := _NUMBERS[name][column]) is not None:
            steps += [(_IF_EQUAL, 0, len(rule), number), *rule]
    return Listener(_install([*steps, (_RETURN, 0, 0, _ALLOW)], column))


def _machine() -> tuple[int, int]:
    if sys.platform != "linux" or sys.maxsize < 2**32 or os.uname().machine not in _MACHINES:
        raise OSError(errno.ENOSYS, "it takes Linux on x86-64 or ARM64")
    return _MACHINES[os.uname().machine]


def _install(steps: list[tuple[int, int, int, int]], column: int) -> int:
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    flags, has_given_up_privileges = _NEW_LISTENER | _NO_SLOWDOWN | _IGNORE_SIGNALS, False
    while True:
        fd: int = libc.syscall(
            word(_NUMBERS["seccomp"][column] or 0), word(_SET_FILTER), word(flags), program
        )
        if fd >= 0:
            return fd
        error = ctypes.get_errno()
        if error == errno.EINVAL and flags & _IGNORE_SIGNALS:  # Before Linux 5.19.
            flags &= ~_IGNORE_SIGNALS
        elif error == errno.EACCES and not has_given_up_privileges:
            libc.prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
            has_given_up_privileges = True
        elif error == errno.EBUSY:
            raise OSError(error, "another program already listens to system calls here")
        else:
            raise OSError(error, f"this system allows no seccomp listener ({os.strerror(error).lower()})")
