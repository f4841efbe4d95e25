"""One run's files: the real ones, except at the paths that the run owns.

At an owned path and below it, only the folder of copies counts, and what is missing there has been deleted. A
real folder that holds owned paths has a twin among the copies, which the run never sees.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterable
from io import FileIO

from ..laying import Entry, copy_attributes, own_mode
from ..mounts import is_within
from .tracing import failure


def mode_at(path: str) -> int:
    """Zero if nothing is there."""
    try:
        return os.lstat(path).st_mode
    except FileNotFoundError:
        return 0


def is_system(path: str) -> bool:
    """The kernel's own files, of which there can be no copy."""
    return f"{path}/".startswith(("/proc/", "/sys/", "/dev/")) and not is_within(path, "/dev/shm")


def _from_the_top(path: str) -> Iterable[str]:
    return itertools.accumulate(f"/{name}" for name in path.split("/") if name)


class Files:
    """Every path given to it is absolute, and has no link in it but at its end."""

    def __init__(self, copies: str, journal: FileIO, most: int) -> None:
        self.copies = copies
        self.owned: set[str] = set()
        self.owned_names: dict[str, list[str]] = {}
        """By folder, in the order in which they came."""
        self.dated: set[str] = set()
        """The real folders whose twins have the right time."""
        self.restyled: set[str] = set()
        """Those whose twins have the right mode too."""
        self.is_full = False
        self._journal = journal
        self._room = most
        self._twins = {"/"}

    def is_owned(self, path: str) -> bool:
        while path and path not in self.owned:
            path = path.rpartition("/")[0]
        return bool(path)

    def location(self, path: str) -> str:
        return self.copies + path if self.is_owned(path) else path

    def names_in(self, folder: str) -> list[str]:
        if self.is_owned(folder):
            return os.listdir(self.copies + folder)
        names = dict.fromkeys((*os.listdir(folder), *self.owned_names.get(folder, ())))
        return [name for name in names if mode_at(self.location(os.path.join(folder, name)))]

    def to_create(self, path: str) -> str:
        """Where to make what is not there yet."""
        if not self.is_owned(path):
            self.change_folder_of(path)
            self._own(path)
        self._count()
        return self.copies + path

    def to_change(self, path: str) -> str:
        """Where to change what is there."""
        if self.is_owned(path):
            return self.copies + path
        if os.path.isdir(path) and not os.path.islink(path):
            if path not in self.restyled:
                os.chmod(self.twin(path), own_mode(path, os.stat(path)))
            self.restyled.add(path)
            self.dated.add(path)
        else:
            self._copy(path, with_content=True)
        return self.copies + path

    def to_overwrite(self, path: str) -> str:
        """Like `to_change`, for a file that is about to be emptied."""
        if not self.is_owned(path):
            self._copy(path, with_content=not own_mode(path, os.lstat(path)) & stat.S_IWUSR)
        return self.copies + path

    def to_move(self, path: str) -> str:
        """Like `to_change`, with all that is in a folder."""
        if not self.is_owned(path) and stat.S_ISDIR(os.lstat(path).st_mode):
            for name in self.names_in(path):
                self.to_move(os.path.join(path, name))
        self.to_change(path)
        self._own(path)
        return self.copies + path

    def remove(self, path: str) -> None:
        """A real file, or a real folder that looks empty."""
        self.change_folder_of(path)
        if path in self._twins:
            shutil.rmtree(self.copies + path)
        self._own(path)
        os.utime(self.twin(os.path.dirname(path)))

    def count_removal(self) -> None:
        self._room += 1

    def change_folder_of(self, path: str) -> None:
        """Before a name in it comes or goes."""
        folder = os.path.dirname(path)
        if self.is_owned(folder):
            return
        shown = self.copies + folder if folder in self.restyled else folder
        if not (own_mode(shown, os.stat(shown)) & stat.S_IWUSR or os.access(shown, os.W_OK)):
            raise failure(errno.EACCES)
        self.twin(folder)
        self.dated.add(folder)

    def twin(self, folder: str) -> str:
        for each in () if folder in self._twins else _from_the_top(folder):
            if each not in self._twins:
                status = os.stat(each)
                os.mkdir(self.copies + each)
                self._twins.add(each)
                os.chmod(self.copies + each, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                os.utime(self.copies + each, ns=(status.st_atime_ns, status.st_mtime_ns))
        return self.copies + folder

    def lay(self, entries: Iterable[Entry]) -> None:
        """Nothing is made but inside a folder that was made here, so no link can lead out."""
        folders = []
        for path, kind, data, mode, modified in entries:
            if path == "/" or is_system(path) or path == "/dev/shm":
                continue
            try:
                if kind == "absent":
                    self._lay_absence(path)
                elif kind != "folder":
                    self._lay_file(path, kind, data, mode, modified)
                elif self._lay_folder(path):
                    folders.append((path, mode, modified))
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:  # No run could find such a file.
                    raise
        for path, mode, modified in reversed(folders):
            os.chmod(self.to_change(path), mode & 0o1777)
            os.utime(self.copies + path, ns=(modified, modified))

    def _lay_absence(self, path: str) -> None:
        folder = os.path.dirname(path)
        is_real = os.path.lexists(path) and os.path.realpath(folder) == folder
        if is_real and path not in self._twins and not self.is_owned(path):
            self.twin(folder)
            self._own(path)

    def _lay_file(self, path: str, kind: str, data: bytes, mode: int, modified: int) -> None:
        copy = self.copies + path
        if not self._lay_folder(os.path.dirname(path)) or mode_at(copy):
            return
        self._own(path)
        if kind == "link":
            os.symlink(data, copy)
        else:
            with open(copy, "xb") as file:
                file.write(data)
            os.chmod(copy, mode & 0o1777)
        os.utime(copy, ns=(modified, modified), follow_symlinks=False)

    def _lay_folder(self, folder: str) -> bool:
        for path in () if folder in self._twins else _from_the_top(folder):
            if mode := mode_at(self.copies + path):
                if not stat.S_ISDIR(mode):
                    return False
            elif not self.is_owned(path) and stat.S_ISDIR(mode_at(path)):
                self.twin(path)
            else:
                self._own(path)
                os.mkdir(self.copies + path)
        return True

    def _own(self, path: str) -> None:
        if not self.is_owned(path):
            folder, name = os.path.split(path)
            self.owned.add(path)
            self.owned_names.setdefault(folder, []).append(name)
            self._journal.write(os.fsencode(path) + b"\0")

    def _count(self) -> None:
        if self._room <= 0:
            self.is_full = True
            raise failure(errno.ENOSPC)
        self._room -= 1

    def _copy(self, path: str, with_content: bool) -> None:
        status = os.lstat(path)
        self._count()
        self.twin(os.path.dirname(path))
        copy = self.copies + path
        # Made aside, so that Replay never reads half a copy.
        draft = f"{self.copies}.draft"
        try:
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(path), draft)
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
            else:
                if stat.S_ISREG(status.st_mode) and with_content:
                    shutil.copyfile(path, draft)
                else:
                    os.mknod(draft, stat.S_IFMT(status.st_mode))
                copy_attributes(path, status, draft)
            os.rename(draft, copy)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        self._own(path)
