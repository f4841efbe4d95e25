"""Reading what people saved, and writing so that nothing is lost."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from replay.errors import ReplayError
from replay.store.kinds import FileKind
from replay.traffic.limits import MIB

type AnyPath = str | os.PathLike[str]

DEFAULT_DATABASE = ".replay/results.db"


@contextmanager
def explained(action: str, path: AnyPath) -> Iterator[None]:
    """Turns the system's refusal into a message that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        missing = "there is no such file" if action == "read" else "its folder does not exist"
        raise ReplayError(f"cannot {action} {path}: {missing}. Check the path.") from error
    except OSError as error:
        raise ReplayError(f"cannot {action} {path}: {(error.strerror or str(error)).lower()}.") from error


def write_atomically(path: AnyPath, pieces: Iterable[bytes], mode: int = 0o666) -> None:
    """The file holds either what it held before or all of the pieces, whatever happens on the way."""
    target = Path(path)
    with explained("write", path):
        if target.exists() and not target.is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with suppress(BrokenPipeError), target.open("wb") as device:
                device.writelines(pieces)
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def append_lines(path: AnyPath, lines: bytes) -> None:
    """In one write, so that the lines of several processes never mix. A cut line is ended first."""
    with explained("write", path), open(path, "ab") as file:
        if lines and os.path.isfile(path) and (size := file.tell()):
            with suppress(PermissionError), open(path, "rb") as earlier:
                earlier.seek(size - 1)
                lines = b"\n" * (earlier.read(1) != b"\n") + lines
        file.write(lines)


def refuse_overwrite(output: AnyPath, kind: FileKind, *inputs: AnyPath) -> None:
    """An output may be new, empty, a device, a pipe, or a file of its own kind that is not an input."""
    # As write_atomically finds it: `missing/../agent.py` is agent.py.
    target = os.path.realpath(output)
    for source in inputs:
        if os.path.exists(target) and os.path.exists(source) and os.path.samefile(target, source):
            raise ReplayError(f"{output} is also the input, and would be overwritten. Choose another name.")
    if os.path.isdir(output):
        raise ReplayError(f"cannot write {output}: it is a folder. Name a file.")
    if os.path.isfile(target):
        with explained("read", output), open(target, "rb") as file:
            head = file.read(MIB)
        if head and not kind.begins(head):
            raise ReplayError(
                f"{output} is not {kind.name}, so it is left as it is. Name another file, or remove this one."
            )


def read_bytes(path: AnyPath, limit: int) -> bytes:
    with explained("read", path), open(path, "rb") as file:
        data = b"" if (size := os.fstat(file.fileno()).st_size) > limit else file.read(limit + 1)
    if max(size, len(data)) > limit:
        raise ReplayError(f"{path} is larger than the limit of {limit // MIB} MiB.")
    return data
