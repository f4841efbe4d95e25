"""The files that servers write. A recording keeps them as they were, and a run does not judge them."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..originals import ABSENT, FILE, FOLDER, SPECIAL, Originals, Row, parents
from ..processes import SCRIPT_SUFFIXES

_SYSTEMS = ("/run/", "/var/run/", "/var/lock/", "/var/log/", "/dev/", "/etc/")


class Touched:
    """Adds each path to a file, before it changes. One that ends in a slash stands for all below it."""

    unlisted = ""

    def __init__(self, file: int) -> None:
        self._file = file
        self._seen: set[str] = set()

    def before_change(self, path: str) -> None:
        if path not in self._seen:
            self._seen.add(path)
            os.write(self._file, os.fsencode(path) + b"\0")

    def before_link(self, source: str, name: str) -> None:
        self.before_change(name)

    before_removal = before_change

    def before_move(self, path: str) -> None:
        self.before_change(f"{path}/")

    def changed(self) -> list[Row]:
        return []


class Data(Originals):
    """Keeps each data folder whole. A part of one, laid over files that have moved on, would be corrupt."""

    def __init__(self, spool: int, shared: list[str], own: list[str], **limits: int) -> None:
        """`shared` are folders such as the project, which hold more than a server's data."""
        super().__init__(spool, "/", own, **limits)
        self._shared = {each for folder in (*shared, *own) for each in (folder, *parents(folder), "/")}

    def changed(self) -> list[Row]:
        folders = set(self._data_folders())
        for folder in sorted(folders):
            self.before_move(folder)
        rows = {row[0]: row for row in super().changed()}
        for path, was in self._seen.items():
            above = [self._seen[each].type for each in parents(path) if each in self._seen]
            if was.type != SPECIAL and set(above) <= {FOLDER}:
                is_data = not folders.isdisjoint((path, *parents(path)))
                # Such as a lock file, whose folder a world must let the server write in.
                if is_data != (was.type == ABSENT):
                    rows.setdefault(path, was.row(path))
        return sorted(rows.values())

    def _data_folders(self) -> Iterator[str]:
        """Those in which a file was written, but for the ones that hold code, which a fix may change."""
        written = {os.path.dirname(path) for path, was in self._seen.items() if was.type in (FILE, ABSENT)}
        found: set[str] = set()
        for folder in sorted(written - self._shared):
            is_candidate = found.isdisjoint(parents(folder)) and not f"{folder}/".startswith(_SYSTEMS)
            if is_candidate and not any(
                name.endswith((*SCRIPT_SUFFIXES, ".sh")) for _, _, names in os.walk(folder) for name in names
            ):
                found.add(folder)
                yield folder
