"""Where the data of services begins. A recording keeps all of it, and a world needs only what has changed."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from replay.agent.originals import parents
from replay.runner.backing.host import is_taken
from replay.settings.schema import Settings
from replay.traffic.state import Beginning, Entry, Type


def is_data(path: str, data: Collection[str]) -> bool:
    return path in data or any(parent in data for parent in parents(path))


def newer_files(kept: Collection[str], data: Collection[str]) -> Iterator[Entry]:
    """Hides what has come into a data folder since. `kept` has every path that was in one."""
    for folder in kept:
        if is_data(folder, data) and not os.path.islink(folder):
            with suppress(OSError), os.scandir(folder) as found:
                yield from (Entry(each.path, Type.ABSENT) for each in found if each.path not in kept)


def to_lay(beginning: Beginning, settings: Settings) -> Beginning:
    """Without the data that is still on the disk, unless its real server is up and may yet change it."""
    if not beginning.data or any(is_taken(each.port) for each in settings.services.values()):
        return beginning
    needed = (
        each for each in beginning.entries if not (is_data(each.path, beginning.data) and _is_on_disk(each))
    )
    return replace(beginning, entries=tuple(needed))


def _is_on_disk(entry: Entry) -> bool:
    try:
        now = os.lstat(entry.path)
    except OSError:
        return False
    if entry.type is Type.FOLDER:
        return now.st_mode == stat.S_IFDIR | entry.mode
    was = stat.S_IFREG | entry.mode, len(entry.data), entry.modified
    return entry.type is Type.FILE and (now.st_mode, now.st_size, now.st_mtime_ns) == was
