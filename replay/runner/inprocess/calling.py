"""Calls a function, and describes how it went as if it had been a process."""

import io
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import TextIO

from replay.model.cassette import Outcome

type Work = Callable[[], object]


@dataclass(frozen=True)
class Ended:
    outcome: Outcome
    error: Exception | None = None


def called(work: Work) -> Ended:
    """What it returns is printed after its output, and what it raises is its crash."""
    began, status, error = time.monotonic(), 0, None
    out, err = _kept(), _kept()
    try:
        with redirect_stdout(out), redirect_stderr(err):
            try:
                if (answer := work()) is not None:
                    print(answer)
            except SystemExit as leaving:
                status = _status_of(leaving.code)
            except Exception as raised:  # noqa: BLE001 - It is the agent's, and is judged.
                status, error = 1, raised
                err.write(_as_fatal(raised))
    finally:
        stdout, stderr = _passed_on(out, sys.stdout), _passed_on(err, sys.stderr)
    return Ended(Outcome(status, stdout, stderr, duration=time.monotonic() - began), error)


class _Lasting(io.BytesIO):
    """A log handler that was made during the call may write to it ever after."""

    def close(self) -> None:
        pass


def _kept() -> "io.TextIOWrapper[_Lasting]":
    return io.TextIOWrapper(_Lasting(), "utf-8", "backslashreplace", write_through=True)


def _passed_on(kept: "io.TextIOWrapper[_Lasting]", stream: TextIO) -> bytes:
    data = kept.buffer.getvalue()
    stream.write(data.decode("utf-8", "replace"))
    return data


def _status_of(code: object) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1


def _as_fatal(error: Exception) -> str:
    """A traceback tells of a crash, and not of an error that was logged, by starting at a module's top."""
    head = 'Traceback (most recent call last):\n  File "<agent>", line 1, in <module>\n'
    frames = traceback.format_tb(error.__traceback__)[1:]
    return "".join([head, *frames, *traceback.format_exception_only(error)])
