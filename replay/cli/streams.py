"""A command's stdout and stderr, which take any character and outlast their reader."""

import io
import os
import sys
from collections.abc import Buffer
from typing import TextIO

# Recorded text can hold any character, and the terminal's encoding may not.
_ERRORS = "backslashreplace"


class _Unread(io.FileIO):
    """Drops what is written once the reader has left, as `head` does, so that the command goes on."""

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except ConnectionError:
            return memoryview(data).nbytes


def prepare_streams() -> None:
    sys.stdout, sys.stderr = _prepared(sys.stdout), _prepared(sys.stderr)


def _prepared(stream: TextIO | None) -> TextIO:
    if stream is None:  # Closed from the start, as by `>&-`.
        return open(os.devnull, "w", encoding="utf-8", errors=_ERRORS)
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty() or stream not in (sys.__stdout__, sys.__stderr__):
        stream.reconfigure(errors=_ERRORS)
        return stream
    raw = _Unread(stream.fileno(), "w", closefd=False)
    is_prompt = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, _ERRORS, line_buffering=is_prompt)
