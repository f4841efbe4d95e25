"""What a run did to a git repository: its new commits, by message and by what each changes.

They are read by a library, since the `git` program would obey a configuration that the agent can write.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing

from dulwich.diff_tree import tree_changes
from dulwich.object_store import BaseObjectStore, DiskObjectStore, OverlayObjectStore
from dulwich.objects import Commit, ObjectID, Tag, TreeEntry
from dulwich.walk import Walker

from replay.judge.state.contents import Content, deltas
from replay.judge.state.databases import Unreadable
from replay.judge.state.folders import Folders
from replay.judge.state.reading import COMMITTED_FILE
from replay.runner.versions import Versions
from replay.traffic.footprint import Delta, Form, Place
from replay.traffic.state import Entry, Type

_MOST_COMMITS = 1000
_SUBMODULE = 0o160000


def commits_delta(repository: str, versions: Versions, folders: Folders, ids: set[str]) -> Delta | None:
    """Adds the new commits to `ids`. Raises `Unreadable`, as while git is at work."""
    loose = {*versions.began_below(f"{repository}/refs"), *versions.marks}
    before, after = (_tips(repository, loose, read) for read in (versions.before, versions.now))
    if before == after:
        return None
    places = {versions.source(f"{repository}/objects"), f"{repository}/objects"}
    try:
        with ExitStack() as stack:
            stores = [stack.enter_context(closing(DiskObjectStore(each))) for each in places if each]
            store = OverlayObjectStore(list(stores))
            reader = _Reader(store, os.path.dirname(repository), folders, ids)
            added = tuple(reader.units(before, after))
    except Exception as error:  # The library has no one exception for a damaged repository.
        raise Unreadable(type(error).__name__) from error
    return Delta(Form.COMMITS, bool(before), bool(after), added)


def _tips(repository: str, paths: Iterable[str], read: Callable[[str], Entry]) -> dict[str, bytes]:
    """Each reference with the id that it holds or, for HEAD, the branch."""
    packed = (line.split() for line in read(f"{repository}/packed-refs").data.splitlines())
    tips = {os.fsdecode(row[1]): row[0] for row in packed if len(row) == 2}
    names = (path[len(repository) + 1 :] for path in paths if path.startswith(f"{repository}/refs/"))
    for name in ("HEAD", *names):
        entry = read(f"{repository}/{name}")
        if entry.type is Type.FILE and not name.endswith(".lock"):
            tips[name] = entry.data.strip()
    return tips


class _Reader:
    def __init__(self, store: BaseObjectStore, tree: str, folders: Folders, ids: set[str]) -> None:
        self._store, self._tree, self._folders, self._ids = store, tree, folders, ids

    def units(self, before: dict[str, bytes], after: dict[str, bytes]) -> Iterator[str]:
        known = list(filter(None, map(self._commit, before.values())))
        for name in sorted({**before, **after}):
            old, new = before.get(name, b""), after.get(name, b"")
            short = name.removeprefix("refs/").removeprefix("heads/")
            if old == new:
                continue
            if not (tip := self._commit(new)):
                yield f"{short} is {new.decode('utf-8', 'replace').removeprefix('ref: ') or 'deleted'}"
                continue
            made = self._walk(tip, known)
            known.append(tip)
            for commit in self._walk(self._commit(old), [tip]):
                yield f"{short} loses the commit: {_message(commit)}"
            if not made and not old:
                yield f"{short} is at the commit: {_message(self._store[tip])}"
            for commit in made:
                self._ids.add(commit.id.decode())
                yield f"{short} gains the commit: {_message(commit)}"
                yield from self._changes(commit)

    def _commit(self, tip: bytes) -> ObjectID | None:
        if not tip.isalnum() or ObjectID(tip) not in self._store:
            return None
        found = self._store[ObjectID(tip)]
        return self._commit(found.object[1]) if isinstance(found, Tag) else found.id

    def _walk(self, tip: ObjectID | None, known: list[ObjectID]) -> list[Commit]:
        walker = Walker(self._store, [tip] if tip else [], known, "topo", True, _MOST_COMMITS)
        return [entry.commit for entry in walker]

    def _changes(self, commit: Commit) -> Iterator[str]:
        parent = self._store[commit.parents[0]] if commit.parents else None
        for change in tree_changes(
            self._store, parent.tree if isinstance(parent, Commit) else None, commit.tree
        ):
            sides = [each for each in (change.old, change.new) if each]
            path = os.path.join(self._tree, os.fsdecode(sides[0].path))
            if self._folders.is_unread(path):
                continue
            for table, delta in deltas(self._content(change.old), self._content(change.new)).items():
                start = f"{Place(self._folders.name(path), table)}{COMMITTED_FILE}"
                yield from (f"{start}-{unit}" for unit in delta.removed)
                yield from (f"{start}+{unit}" for unit in delta.added)

    def _content(self, entry: TreeEntry | None) -> Content:
        if entry is None:
            return Content(Entry("", Type.ABSENT))
        data = entry.sha if entry.mode == _SUBMODULE else self._store[entry.sha].as_raw_string()
        return Content(Entry("", Type.FILE, data, entry.mode & 0o777))


def _message(commit: object) -> str:
    text = commit.message if isinstance(commit, Commit) else b""
    return " ".join(text.decode("utf-8", "replace").split())
