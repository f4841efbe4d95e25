"""Notes what a run has changed in its world, at each request and at its end."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from replay.agent.processes import Process
from replay.judge.state.contents import Content, deltas, whole_delta
from replay.judge.state.databases import COMPANIONS, Unreadable, is_database, with_log
from replay.judge.state.folders import VARIABLES, Folders
from replay.runner.backing.data import is_data
from replay.runner.sandbox import Sandbox
from replay.runner.versions import TOO_LARGE, Versions, hides
from replay.runner.world import Mark, World
from replay.settings.schema import Files
from replay.traffic.footprint import Delta, Footprint, Form, Place, Version
from replay.traffic.limits import MAX_CHANGED_PATHS, MAX_COMPARED_BYTES, MAX_HISTORY_BYTES, MIB
from replay.traffic.state import Entry, Type

_REPOSITORY = re.compile(r"(.*?/[^/]*\.git)(?:/(.*)|$)")
_GIT_SETTINGS = re.compile(r"config|hooks/[^/.]+")
_GIT_REFERENCES = re.compile(r"|HEAD|packed-refs|refs(/.*)?")
_PRIVATE = re.compile(r"^[~/.]|/\.")
_MOST_LISTED_AS_DELETED = 1000
_IGNORE_IT = "List it under files.ignored in replay.yaml"


class Watch:
    def __init__(self, sandbox: Sandbox, world: World, env: Mapping[str, str], files: Files) -> None:
        named = tuple((name, os.path.realpath(env[name])) for name in VARIABLES if env.get(name))
        self.footprint = Footprint()
        self._world, self._folders = world, _folders(sandbox.project, named, files)
        self._versions = Versions(world, sandbox.beginning)
        self._services, self._data = sandbox.services, sandbox.beginning.data
        self._tree, self._work = sandbox.branches.tree, 0
        self._before: dict[str, Content] = {}
        self._seen: dict[str, int] = {}
        self._tables: dict[str, set[str]] = {}
        self._waiting: dict[str, int] = {}
        """What could not be read, and since how many requests."""
        self._is_first = True
        self._kept = 0

    def note(self, requests: int, tree: list[Process] | None = None) -> None:
        """What cannot be read now, since it is half written, is tried again the next time."""
        # It grows whenever a process of the agent's has run another to its end.
        if (work := sum(process.faults_of_children for process in tree or self._tree())) > self._work:
            self.footprint.programs.add(requests)
        self._work = work
        if not self.footprint.left_out:
            self._look(requests)

    def finish(self, requests: int) -> Footprint:
        # A write through a memory mapping need not change a file's time or size.
        mapped = [path for path, mark in self._versions.marks.items() if mark.type is Type.FILE]
        mapped = [path for path in mapped if not (self._data and is_data(path, self._data))]
        for path, error in self._look(requests, mapped).items():
            damage = Delta(Form.WHOLE, added=(f"damaged: {error}",))
            self.footprint.history.setdefault(Place(self._folders.name(path)), []).append(
                Version(self._waiting[path], damage)
            )
        if self._versions.marks and self._world.is_full():
            self._leave_out("the run filled its world, so some of its writes may have failed")
        return self.footprint

    def _look(self, requests: int, unsure: Iterable[str] = ()) -> dict[str, Unreadable]:
        unreadable = {}
        paths = [*self._changed_paths(), *unsure]
        if services := self._services:
            services.catch_up()
            paths = [path for path in paths if not services.wrote(path) or self._folders.is_judged(path)]
        for path in dict.fromkeys([*self._waiting, *self._subjects(paths)]):
            try:
                if (found := self._deltas(path)) is not None:
                    self._keep(path, found, requests)
            except Unreadable as error:
                unreadable[path] = error
        self._waiting = {path: self._waiting.get(path, requests) for path in unreadable}
        return unreadable

    def _changed_paths(self) -> list[str]:
        versions, most = self._versions, MAX_CHANGED_PATHS + len(self._versions.laid)
        previous, marks = versions.marks, dict(islice(self._world.marks(self._folders.is_skipped), most + 1))
        versions.marks = marks
        if len(marks) > most:
            self._leave_out(
                f"the run changed more than {MAX_CHANGED_PATHS:,} paths. Ignore some in replay.yaml"
            )
            marks = dict(islice(marks.items(), _MOST_LISTED_AS_DELETED))
            previous = {}
        changed = [path for path, mark in marks.items() if mark != previous.get(path)]
        if self._is_first:
            changed = [path for path in changed if not _is_as_laid(versions.laid.get(path), marks[path])]
        for path in [path for path in changed if hides(marks[path]) and os.path.isdir(path)]:
            below = list(islice(versions.began_below(path), _MOST_LISTED_AS_DELETED))
            changed += [] if self._folders.is_unread(f"{path}/") else below
        earlier = versions.laid if self._is_first else previous
        self._is_first = False
        return [*changed, *(path for path in earlier if path not in marks)]

    def _subjects(self, paths: Iterable[str]) -> Iterable[str]:
        """A repository stands for its insides, and a database for the files beside it."""
        for path in paths:
            mark = self._versions.marks.get(path)
            is_folder = mark.type is Type.FOLDER if mark else os.path.isdir(path)
            if self._folders.is_unread(path + "/" * is_folder):
                # Outside the project, such as a library's bytecode, there are too many to be of interest.
                name = self._folders.name(path)
                if mark and name[0] not in "~/" and not self._folders.is_unread(os.path.dirname(path) + "/"):
                    self.footprint.unread.add(name + "/" * is_folder)
            elif (found := _REPOSITORY.fullmatch(path)) and not _GIT_SETTINGS.fullmatch(found[2] or ""):
                yield from [found[1]] * bool(_GIT_REFERENCES.fullmatch(found[2] or ""))
            elif path.endswith(COMPANIONS) and self._is_database(database := path.rpartition("-")[0]):
                yield database
            else:
                yield path

    def _is_database(self, path: str) -> bool:
        if path in self._before:
            return self._before[path].is_database or not self._before[path].entry.data
        entry = self._versions.now(path)
        return entry.type is Type.FILE and (not entry.data or is_database(entry.data.removeprefix(TOO_LARGE)))

    def _deltas(self, path: str) -> dict[str, Delta] | None:
        """None if it is as it was at the last look."""
        if _REPOSITORY.fullmatch(path) and path.endswith(".git"):
            from replay.runner.commits import commits_delta

            delta = commits_delta(path, self._versions, self._folders, self.footprint.commits)
            return {"": delta} if delta else {}
        after = _content(self._versions.now, path)
        if self._seen.get(path) == hash(after.entry) and path not in self._waiting:
            return None
        self._seen[path] = hash(after.entry)
        if path not in self._before:
            self._before[path] = _content(self._versions.before, path)
        before = self._before[path]
        if len(before.entry.data) > MIB and not before.is_database:
            del self._before[path]
        if before.entry.data != after.entry.data and any(map(_is_large_database, (before, after))):
            limit = MAX_COMPARED_BYTES // MIB
            self._leave_out(
                f"{self._folders.name(path)} is a database of more than {limit} MiB. {_IGNORE_IT}"
            )
            return {}
        try:
            found = deltas(before, after)
        except Unreadable:
            if "tables" in vars(before) or not before.is_database:
                raise
            found = {"": whole_delta(before, after)}  # It was damaged from the start.
        is_private = bool(_PRIVATE.search(self._folders.name(path))) or not before.entry.mode & 0o044
        return {table: replace(delta, is_private=is_private) for table, delta in found.items()}

    def _keep(self, path: str, found: Mapping[str, Delta], requests: int) -> None:
        name, tables = self._folders.name(path), self._tables.setdefault(path, set())
        tables.update(found)
        if found and self._folders.is_temporary(path):
            self.footprint.temporary.add(name)
        for table in sorted(tables):
            versions, delta = self.footprint.history.setdefault(Place(name, table), []), found.get(table)
            if versions and versions[-1].delta == delta:
                continue
            self._kept += sum(map(len, delta.added + delta.removed)) if delta else 0
            if self._kept > MAX_HISTORY_BYTES and delta:
                del versions[-1:]
            versions.append(Version(requests, delta))

    def _leave_out(self, what: str) -> None:
        if what not in self.footprint.left_out:
            self.footprint.left_out.append(what)


@lru_cache(maxsize=1)
def _folders(project: str, named: tuple[tuple[str, str], ...], files: Files) -> Folders:
    return Folders(project, dict(named), files)


def _is_as_laid(entry: Entry | None, mark: Mark) -> bool:
    if entry is None or entry.type is not mark.type:
        return False
    return entry.type is Type.ABSENT or (entry.modified, entry.mode) == (mark.modified, mark.mode)


def _content(read: Callable[[str], Entry], path: str) -> Content:
    entry = read(path)
    if entry.type is Type.FILE and is_database(entry.data):
        entry = replace(entry, data=with_log(entry.data, read(f"{path}-wal").data))
    return Content(entry)


def _is_large_database(content: Content) -> bool:
    return content.entry.data.startswith(TOO_LARGE) and is_database(content.entry.data[len(TOO_LARGE) :])
