"""Stops a process tree at the calls that its filter names, and lets a handler change or answer each."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import mmap
import os
import signal
import threading
from collections.abc import Callable, Mapping

from ..namespace import call as call_libc
from ..syscalls import NUMBERS

Handler = Callable[["Call"], object]

_CONTINUE, _GET_REGISTERS, _SET_REGISTERS, _TO_CALL_END = 7, 12, 13, 24
_GET_MESSAGE, _SEIZE, _LISTEN = 0x4201, 0x4206, 0x4208
# Follow forks, threads, execs and the filter. If the tracer dies, however it dies, so does the whole tree.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_EXECUTED, _FILTERED, _STOPPED = 4, 7, 128
_TRAP = 5
_CALL_END = _TRAP | 0x80
_THREADS_TOO = 0x40000000
_RESULT, _NUMBER, _INSTRUCTION = 10, 15, 16
_ARGUMENTS = (14, 13, 12, 7, 9, 8)
_CALL_INSTRUCTION_BYTES = 2
_NO_RESERVE = 0x4000
_Registers = ctypes.c_int64 * 27

PATH_BYTES = 4096
SPARE_BYTES = 128 * 1024

if os.name == "posix":
    _ptrace = ctypes.CDLL(None).ptrace
    _ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Call:
    """One system call, before the kernel has looked at it. A handler's OSError becomes its result."""

    def __init__(self, pid: int, number: int, arguments: list[int], spare: int) -> None:
        self.pid = pid
        self.number = number
        self.arguments = arguments
        self.result: int | None = None
        """If this is set, the kernel does nothing."""
        self.then: Callable[[int], int] | None = None
        """Is given what the kernel returned, if that is no error, and says what the program gets."""
        self._spare, self._used = spare, 0
        self._memory = -1

    def integer(self, at: int) -> int:
        return ctypes.c_int(self.arguments[at]).value

    def text(self, at: int) -> str:
        data, end, _ = self._read(self.arguments[at], PATH_BYTES).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return os.fsdecode(data)

    def set_text(self, at: int, text: str) -> None:
        self.arguments[at] = self.put(os.fsencode(text) + b"\0")

    def become(self, name: str, *arguments: int) -> None:
        self.number = NUMBERS[name]
        self.arguments[: len(arguments)] = arguments

    def read(self, address: int, size: int) -> bytes:
        data = self._read(address, size)
        if len(data) < size:
            raise failure(errno.EFAULT)
        return data

    def write(self, address: int, data: bytes) -> None:
        if address <= 0 or os.pwrite(self._open(), data, address) < len(data):
            raise failure(errno.EFAULT)

    def put(self, data: bytes) -> int:
        """The address of a copy, in memory that the program does not use."""
        if self._used + len(data) > SPARE_BYTES:
            raise failure(errno.E2BIG)
        address = self._spare + self._used
        self.write(address, data)
        self._used += (len(data) + 7) & ~7
        return address

    def close(self) -> None:
        if self._memory >= 0:
            os.close(self._memory)
            self._memory = -1

    def _read(self, address: int, most: int) -> bytes:
        try:
            return os.pread(self._open(), most, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None

    def _open(self) -> int:
        # Docker's profile has long refused process_vm_readv, but not this.
        if self._memory < 0:
            self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        return self._memory


class Tracer:
    def __init__(self, root: int) -> None:
        """The root must make no filtered call until this has returned."""
        call_libc("ptrace", _SEIZE, root, 0, _OPTIONS)
        self.root = root
        self.threads = {root}
        self.lock = threading.Lock()
        """Held while a handler is at work."""
        self._spare: dict[int, int] = {}
        self._under_way: dict[int, tuple[list[int], Call | None]] = {}
        """The registers as the program set them, and the call. None while spare memory is being mapped."""
        self._registers = _Registers()

    def use(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = {NUMBERS[name]: handler for name, handler in handlers.items()}

    def run(self) -> None:
        """Until the whole tree has gone. It ends with its root."""
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, _THREADS_TOO)
                with self.lock:
                    self._heed(pid, status)

    def kill(self, spared: int = 0) -> None:
        for pid in self.threads - {spared}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _heed(self, pid: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            self._forget(pid)
            if pid == self.root:
                self.root = 0
                self.kill()
            return
        self.threads.add(pid)
        if not self.root:
            os.kill(pid, signal.SIGKILL)
            return
        event, signum = status >> 16, os.WSTOPSIG(status)
        request = _CONTINUE
        if event == _FILTERED:
            request = self._begin(pid)
        elif signum == _CALL_END:
            self._end(pid)
        elif event == _EXECUTED:
            former = ctypes.c_ulong()
            _ptrace(_GET_MESSAGE, pid, None, ctypes.byref(former))
            self._forget(former.value)
            self._forget(pid)
            self.threads.add(pid)
        elif event == _STOPPED and signum != _TRAP:
            request = _LISTEN
        # This fails only for a thread that has been killed meanwhile, which the next wait reports.
        _ptrace(request, pid, None, 0 if event or signum == _CALL_END else signum)

    def _forget(self, pid: int) -> None:
        self.threads.discard(pid)
        self._spare.pop(pid, None)
        self._under_way.pop(pid, None)

    def _begin(self, pid: int) -> int:
        registers = self._registers
        if _ptrace(_GET_REGISTERS, pid, None, registers) or registers[_NUMBER] not in self._handlers:
            return _CONTINUE
        before = registers[:]
        if pid not in self._spare:
            # Not the stack, which in Go has no room below it.
            manner = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
            self._under_way[pid] = before, None
            self._redirect(
                pid, NUMBERS["mmap"], [0, SPARE_BYTES, mmap.PROT_READ | mmap.PROT_WRITE, manner, -1, 0]
            )
            return _TO_CALL_END
        asked = [before[at] for at in _ARGUMENTS]
        call = Call(pid, before[_NUMBER], asked[:], self._spare[pid])
        try:
            self._handlers[call.number](call)
        except OSError as error:
            call.result = -(error.errno or errno.EIO)
        finally:
            call.close()
        if call.result is not None:
            registers[_NUMBER], registers[_RESULT] = -1, call.result
            _ptrace(_SET_REGISTERS, pid, None, registers)
        elif call.then or call.arguments != asked:
            self._under_way[pid] = before, call
            self._redirect(pid, call.number, call.arguments)
            return _TO_CALL_END
        return _CONTINUE

    def _redirect(self, pid: int, number: int, arguments: list[int]) -> None:
        self._registers[_NUMBER] = number
        for at, value in zip(_ARGUMENTS, arguments):
            self._registers[at] = value
        _ptrace(_SET_REGISTERS, pid, None, self._registers)

    def _end(self, pid: int) -> None:
        """A program counts on finding its registers as it left them, and so does a call that starts again."""
        before, call = self._under_way.pop(pid)
        if _ptrace(_GET_REGISTERS, pid, None, self._registers):
            return
        result = self._registers[_RESULT]
        if result >= 0 and call is None:
            self._spare[pid] = result
            before[_INSTRUCTION] -= _CALL_INSTRUCTION_BYTES
            result = before[_NUMBER]
        elif result >= 0 and call and call.then:
            try:
                result = call.then(result)
            except OSError as error:
                result = -(error.errno or errno.EIO)
            finally:
                call.close()
        before[_RESULT] = result
        _ptrace(_SET_REGISTERS, pid, None, _Registers(*before))
