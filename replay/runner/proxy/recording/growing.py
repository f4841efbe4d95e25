"""A cassette file that grows an exchange at a time, and whose earlier exchanges can still be changed."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from replay.cassette.writer import CassetteWriter
from replay.errors import ReplayError
from replay.store.cassettes import load
from replay.store.files import explained, write_atomically
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.limits import MIB

_MOST_HELD = 16 * MIB


class _Entry(NamedTuple):
    offset: int
    order: int
    is_inbound: bool


class GrowingCassette:
    def __init__(self, path: Path, header: Cassette) -> None:
        """`path` must not exist yet."""
        self.is_writable = True
        """Later frames refer to earlier ones, so nothing may follow one that was not written whole."""
        self._path = path
        self._writer = CassetteWriter()
        self._entries: list[_Entry] = []
        self._latest: deque[tuple[Exchange, int]] = deque()
        """With their sizes. A change to these needs no reading of the file."""
        self._held = self._length = 0
        with explained("write", path):
            self._file = path.open("xb", buffering=0)
        try:
            self._append(self._writer.start(header))
        except ReplayError:
            self._file.close()
            path.unlink()
            raise

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, exchange: Exchange, order: int, is_inbound: bool, size: int) -> None:
        entry, self.is_writable = _Entry(self._length, order, is_inbound), False
        self._append(_frame(self._writer, exchange, entry))
        self.is_writable = True
        self._entries.append(entry)
        self._latest.append((exchange, size))
        self._held += size
        while self._held > _MOST_HELD:
            self._held -= self._latest.popleft()[1]

    def change(self, first: int, changed: Callable[[Exchange], Exchange]) -> None:
        """From the exchange of that index on, in the order of writing. The file is whole at every moment."""
        old = self._from(first)
        if (new := list(map(changed, old))) == old:
            return
        writer = CassetteWriter(sum(not entry.is_inbound for entry in self._entries[:first]))
        entries, length, frames = self._entries[:first], self._entries[first].offset, []
        for exchange, entry in zip(new, self._entries[first:], strict=True):
            entries.append(entry._replace(offset=length))
            frames.append(_frame(writer, exchange, entry))
            length += len(frames[-1])
        with explained("write", self._path):
            mode = os.fstat(self._file.fileno()).st_mode
            write_atomically(self._path, chain(self._head(entries[first].offset), frames), mode)
            self._file.close()
            self._file = self._path.open("ab", buffering=0)
        self._writer, self._entries, self._length = writer, entries, length
        for back in range(1, min(len(new), len(self._latest)) + 1):
            self._latest[-back] = new[-back], self._latest[-back][1]

    def finish(self, cassette: Cassette) -> None:
        self._append(self._writer.finish(cassette))
        with explained("write", self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _from(self, first: int) -> list[Exchange]:
        if (count := max(0, len(self._entries) - first)) <= len(self._latest):
            return [self._latest[-back][0] for back in range(count, 0, -1)]
        written = load(self._path)
        as_read = sorted(self._entries, key=lambda entry: (entry.is_inbound, entry.order))
        by_entry = dict(zip(as_read, written.exchanges + written.inbound, strict=True))
        return [by_entry[entry] for entry in self._entries[first:]]

    def _head(self, length: int) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            yield from (file.read(min(MIB, length - done)) for done in range(0, length, MIB))

    def _append(self, data: bytes) -> None:
        rest = memoryview(data)
        with explained("write", self._path):
            while rest:
                rest = rest[self._file.write(rest) :]
        self._length += len(data)


def _frame(writer: CassetteWriter, exchange: Exchange, entry: _Entry) -> bytes:
    return (writer.inbound if entry.is_inbound else writer.exchange)(exchange, entry.order)
