"""Reading what people saved, and writing so that nothing is lost."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.errors import ReplayError
from replay.model.limits import MIB

type AnyPath = str | os.PathLike[str]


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
            with target.open("wb") as device:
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


def refuse_overwrite(output: AnyPath, *inputs: AnyPath) -> None:
    for source in inputs:
        if os.path.exists(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise ReplayError(f"{output} is also the input, and would be overwritten. Choose another name.")


def read_bytes(path: AnyPath, limit: int) -> bytes:
    with explained("read", path), open(path, "rb") as file:
        data = b"" if (size := os.fstat(file.fileno()).st_size) > limit else file.read(limit + 1)
    if max(size, len(data)) > limit:
        raise ReplayError(f"{path} is larger than the limit of {limit // MIB} MiB.")
    return data
