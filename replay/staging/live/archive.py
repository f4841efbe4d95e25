"""A folder with one cassette for each recorded run, kept under a size."""

import re
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, TypeAdapter

from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.staging.runs import file_stem
from replay.store.files import explained, write_atomically
from replay.traffic.cassette import Cassette

INBOUND = "inbound"
# Only files of this form are ever removed. Renaming one keeps it.
_OURS = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[\w-]+-[0-9a-f]{12}(\.part\d+)?\.cassette")


def read_size(text: str) -> int:
    # ByteSize ignores what follows a size, and would take 1,5GB for one byte.
    if re.fullmatch(r"\d+(\.\d+)? *[a-zA-Z]*", text.strip()):
        with suppress(ValueError):
            return int(TypeAdapter(Annotated[ByteSize, Field(gt=0)]).validate_python(text))
    raise ReplayError(f"{text!r} is not a size. Write one such as 500MB or 2GiB.")


class Archive:
    """A run's requests to the agent go in a file of the same name under `inbound`. One thread uses this."""

    def __init__(self, folder: Path, cap: int) -> None:
        self._folder, self._cap = folder, cap
        sizes: dict[str, int] = {}
        with explained("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
            for path in (*folder.glob("*.cassette"), *folder.glob(f"{INBOUND}/*.cassette")):
                if _OURS.fullmatch(path.name):
                    sizes[path.name] = sizes.get(path.name, 0) + path.stat().st_size
        self._kept = deque(sorted(sizes.items()))
        self._size = sum(sizes.values())

    def add(self, run_name: str, part: int, outbound: Cassette, inbound: Cassette) -> None:
        """The cassettes must be redacted. The oldest runs make room."""
        stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(outbound.created))
        suffix = f".part{part}" if part > 1 else ""
        name = f"{stamp}.{int(outbound.created % 1 * 1000):03}Z-{file_stem(run_name)}{suffix}.cassette"
        pairs = zip(self._paths(name), (outbound, inbound), strict=True)
        files = {path: b"".join(encode(cassette)) for path, cassette in pairs if cassette.exchanges}
        size = sum(map(len, files.values()))
        if size > self._cap:
            raise ReplayError(f"it takes {size:,} bytes, which is more than the whole of --max-disk.")
        while self._size + size > self._cap:
            self._remove_oldest()
        self._kept.append((name, size))
        self._size += size
        for path, data in files.items():
            write_atomically(path, [data])

    def _remove_oldest(self) -> None:
        name, size = self._kept[0]
        for path in self._paths(name):
            with explained("remove", path):
                path.unlink(missing_ok=True)
        self._kept.popleft()
        self._size -= size

    def _paths(self, name: str) -> tuple[Path, Path]:
        return self._folder / name, self._folder / INBOUND / name
