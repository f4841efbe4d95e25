"""A folder with one cassette for each recorded run, kept under a size."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, TypeAdapter

from replay.errors import ReplayError
from replay.staging.runs import file_stem
from replay.store.cassettes import INBOUND
from replay.store.files import explained, write_atomically

# Only files of this form are ever removed. Renaming one keeps it.
_OURS = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[\w-]+-[0-9a-f]{12}(\.part\d+)?\.cassette")


def read_size(text: str) -> int:
    # ByteSize ignores what follows a size, and would take 1,5GB for one byte.
    if re.fullmatch(r"\d+(\.\d+)? *[a-zA-Z]*", text.strip()):
        with suppress(ValueError):
            return int(TypeAdapter(Annotated[ByteSize, Field(gt=0)]).validate_python(text))
    raise ReplayError(f"{text!r} is not a size. Write one such as 500MB or 2GiB.")


def file_name(run_name: str, created: float, part: int) -> str:
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(created))
    suffix = f".part{part}" if part > 1 else ""
    return f"{stamp}.{int(created % 1 * 1000):03}Z-{file_stem(run_name)}{suffix}.cassette"


class Archive:
    """A run's requests to the agent go in a file of the same name under `inbound`. One thread uses this.

    What it is given must be redacted. The oldest runs make room.
    """

    def __init__(self, folder: Path, cap: int) -> None:
        self._folder, self._cap = folder, cap
        sizes: dict[str, int] = {}
        with explained("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
            for path in (*folder.glob("*.cassette"), *folder.glob(f"{INBOUND}/*.cassette")):
                if _OURS.fullmatch(path.name):
                    sizes[path.name] = sizes.get(path.name, 0) + path.stat().st_size
        self._kept = dict(sorted(sizes.items()))
        self._size = sum(sizes.values())

    def holds(self, name: str) -> bool:
        return name in self._kept and any(self._path(name, side).exists() for side in (False, True))

    def append(self, name: str, is_inbound: bool, data: bytes) -> None:
        self._resize(name, self._kept.get(name, 0) + len(data))
        path = self._path(name, is_inbound)
        with explained("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(data)

    def write(self, name: str, files: Mapping[bool, bytes]) -> None:
        """In place of what the run's files hold. The key says whether it is the inbound one."""
        self._resize(name, sum(map(len, files.values())))
        for side in (False, True):
            if side in files:
                write_atomically(self._path(name, side), [files[side]])
            else:
                self._unlink(name, side)

    def remove(self, name: str) -> None:
        for side in (False, True):
            self._unlink(name, side)
        self._size -= self._kept.pop(name, 0)

    def _resize(self, name: str, size: int) -> None:
        if size > self._cap:
            raise ReplayError("it takes more than the whole of --max-disk.")
        while self._size + size - self._kept.get(name, 0) > self._cap:
            self.remove(next(each for each in self._kept if each != name))
        self._size += size - self._kept.get(name, 0)
        self._kept[name] = size

    def _unlink(self, name: str, is_inbound: bool) -> None:
        path = self._path(name, is_inbound)
        with explained("remove", path), suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()

    def _path(self, name: str, is_inbound: bool) -> Path:
        return self._folder / INBOUND / name if is_inbound else self._folder / name
