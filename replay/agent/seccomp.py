"""Linux: holds chosen system calls of a process tree until a listener answers, or ends a process at one."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import struct
import sys
from collections.abc import Iterable, Mapping

from . import namespace, syscalls
from .syscalls import ALLOW, FAIL, HOLD, IF_ANY_BIT, IF_EQUAL, LOAD, NUMBERS, READING, RETURN, TRAP

_MACHINES = {"x86_64": (syscalls.X86_64, NUMBERS), "aarch64": (syscalls.ARM64, syscalls.ARM64_NUMBERS)}
_NUMBER_AT, _CONVENTION_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_FILTER, _NO_SLOWDOWN, _NEW_LISTENER, _IGNORE_SIGNALS = 1, 4, 8, 32
_PR_SET_NO_NEW_PRIVS = 38
_RECEIVE, _SEND, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE = _AT_THIS_NUMBER = _WAKE_ON_THIS_CORE = 1
_NOTICE = struct.Struct("QIIiIQ6Q")
_OLDEST_KERNEL = (5, 5)
_PATH_MAX = 4096
_MAP_SHARED = 1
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
        self._names = {number: name for name, number in _machine()[1].items()}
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
    convention, numbers = _machine()
    if tuple(int(part) for part in os.uname().release.partition("-")[0].split(".")[:2]) < _OLDEST_KERNEL:
        raise OSError(errno.ENOSYS, "it takes Linux 5.5 or later")
    steps = [(LOAD, 0, 0, _CONVENTION_AT), (IF_EQUAL, 1, 0, convention), (RETURN, 0, 0, ALLOW)]
    steps.append((LOAD, 0, 0, _NUMBER_AT))
    rules = {name: [(RETURN, 0, 0, HOLD)] for name in always}
    rules.update({name: _by_flags(index, bits, HOLD) for name, (index, bits) in with_flags.items()})
    rules["io_uring_setup"] = [(RETURN, 0, 0, FAIL | errno.ENOSYS)]
    for name, rule in rules.items():
        if name in numbers:
            steps += [(IF_EQUAL, 0, len(rule), numbers[name]), *rule]
    flags = _NEW_LISTENER | _NO_SLOWDOWN | _IGNORE_SIGNALS
    return Listener(_install([*steps, (RETURN, 0, 0, ALLOW)], numbers["seccomp"], flags))


def allow_only_reading() -> None:
    """This process exits before it makes any call but those of `READING`. OSError if that cannot be."""
    convention, numbers = _machine()
    refused = {"openat": (2, os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC), "mmap": (3, _MAP_SHARED)}
    steps = [(LOAD, 0, 0, _CONVENTION_AT), (IF_EQUAL, 1, 0, convention), (RETURN, 0, 0, TRAP)]
    steps.append((LOAD, 0, 0, _NUMBER_AT))
    for name, number in READING[convention].items():
        rule = _by_flags(*refused[name], TRAP) if name in refused else [(RETURN, 0, 0, ALLOW)]
        steps += [(IF_EQUAL, 0, len(rule), number), *rule]
    # To be killed by the filter would leave a core dump.
    namespace.call("signal", int(signal.SIGSYS), ctypes.CDLL(None)._exit)
    _install([*steps, (RETURN, 0, 0, TRAP)], numbers["seccomp"], _NO_SLOWDOWN)


def _by_flags(index: int, bits: int, action: int) -> list[tuple[int, int, int, int]]:
    test = [(LOAD, 0, 0, _ARGUMENTS_AT + 8 * index), (IF_ANY_BIT, 0, 1, bits)]
    return [*test, (RETURN, 0, 0, action), (RETURN, 0, 0, ALLOW)]


def _machine() -> tuple[int, dict[str, int]]:
    if sys.platform != "linux" or sys.maxsize < 2**32 or os.uname().machine not in _MACHINES:
        raise OSError(errno.ENOSYS, "it takes Linux on x86-64 or ARM64")
    return _MACHINES[os.uname().machine]


def _install(steps: list[tuple[int, int, int, int]], seccomp: int, flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    has_given_up_privileges = False
    while True:
        try:
            return namespace.call("syscall", seccomp, _SET_FILTER, flags, program)
        except OSError as refusal:
            error = refusal.errno or 0
        if error == errno.EINVAL and flags & _IGNORE_SIGNALS:  # Before Linux 5.19.
            flags &= ~_IGNORE_SIGNALS
        elif error == errno.EACCES and not has_given_up_privileges:
            with contextlib.suppress(OSError):
                namespace.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            has_given_up_privileges = True
        elif error == errno.EBUSY:
            raise OSError(error, "another program already listens to system calls here")
        else:
            raise OSError(error, f"this system allows no seccomp listener ({os.strerror(error).lower()})")
