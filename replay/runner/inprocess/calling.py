"""Calls a function, and describes how it went as if it had been a process."""

import io
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import BinaryIO, TextIO

from replay.traffic.cassette import Outcome

type Work = Callable[[], object]


def called(work: Work) -> tuple[Outcome, Exception | None]:
    began = time.monotonic()
    out, err = _Lasting(), _Lasting()
    try:
        with redirect_stdout(text_stream(out)), redirect_stderr(text_stream(err)):
            status, error = ending_of(work)
    finally:
        pass_on(out.getvalue(), err.getvalue())
    return Outcome(status, out.getvalue(), err.getvalue(), duration=time.monotonic() - began), error


def ending_of(work: Work) -> tuple[int, Exception | None]:
    """What it returns is printed after its output, and what it raises is its crash."""
    err = sys.stderr
    try:
        if (answer := work()) is not None:
            print(answer)
    except SystemExit as leaving:
        return _status_of(leaving.code), None
    except Exception as raised:  # noqa: BLE001 - It is the agent's, and is judged.
        err.write(as_fatal(raised))
        return 1, raised
    return 0, None


class _Lasting(io.BytesIO):
    """A log handler that was made during the call may write to it ever after."""

    def close(self) -> None:
        pass


def text_stream(file: BinaryIO) -> TextIO:
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)


def pass_on(stdout: bytes, stderr: bytes) -> None:
    sys.stdout.write(stdout.decode("utf-8", "replace"))
    sys.stderr.write(stderr.decode("utf-8", "replace"))


def _status_of(code: object) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1


def as_fatal(error: BaseException) -> str:
    """A traceback tells of a crash, and not of an error that was logged, by starting at a module's top."""
    head = 'Traceback (most recent call last):\n  File "<agent>", line 1, in <module>\n'
    frames = traceback.format_tb(error.__traceback__)[1:]
    return "".join([head, *frames, *traceback.format_exception_only(error)])
