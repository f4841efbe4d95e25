"""Puts a git repository back as it was when a recording began, in any clone that has the history."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from io import BytesIO

from dulwich.index import IndexEntry, write_index_dict
from dulwich.object_store import DiskObjectStore, iter_tree_contents
from dulwich.objects import Commit, ObjectID
from dulwich.pack import SHA1Writer
from dulwich.refs import DiskRefsContainer, Ref

from replay.traffic.state import Entry, Type

_REFERENCE = re.compile(r"(.*/\.git)/(?:HEAD|packed-refs|refs/.+)")
_BRANCH = re.compile(r"(.*/\.git)/(refs/heads/.+)")
_OBJECT = re.compile(rb"^[0-9a-f]{40}\b", re.MULTILINE)
_MOST_OBJECTS = 2_000_000


def from_history(digests: Mapping[str, str]) -> Iterator[Entry]:
    """Of files that are known only by their digest, each branch that can be found again, with its index."""
    for path, digest in digests.items():
        if (found := _BRANCH.fullmatch(path)) and os.path.isdir(objects := f"{found[1]}/objects"):
            with closing(DiskObjectStore(objects)) as store:
                ids = (each for each, _ in zip(store, range(_MOST_OBJECTS), strict=False))
                tip = next((each for each in ids if hashlib.sha256(each + b"\n").hexdigest() == digest), None)
                if tip and isinstance(commit := store[tip], Commit):
                    yield _file(path, tip + b"\n")
                    if (index := f"{found[1]}/index") in digests:
                        yield _file(index, _index_of(store, commit))


def heads(entries: Iterable[Entry]) -> Iterator[Entry]:
    """An agent that moved one branch and the index was on that branch. A checkout in CI often is not."""
    by_path = {entry.path: entry for entry in entries}
    moved: dict[str, list[str]] = {}
    for path, entry in by_path.items():
        if (found := _BRANCH.fullmatch(path)) and entry.type is Type.FILE:
            moved.setdefault(found[1], []).append(found[2])
    for folder, (branch, *others) in moved.items():
        was_on_it = not others and f"{folder}/index" in by_path and f"{folder}/HEAD" not in by_path
        if was_on_it and _is_checkout_without(folder, branch):
            yield _file(f"{folder}/HEAD", b"ref: " + os.fsencode(branch) + b"\n")


def lacking_history(entries: Iterable[Entry]) -> set[str]:
    """The `.git` folders that lack a commit which these entries name, as a shallow clone does."""
    named: dict[str, set[bytes]] = {}
    for entry in entries:
        if (found := _REFERENCE.fullmatch(entry.path)) and (ids := _OBJECT.findall(entry.data)):
            named.setdefault(found[1], set()).update(ids)
    # One that the recording removed is put back whole.
    there = (folder for folder in named if os.path.isdir(f"{folder}/objects"))
    return {folder for folder in there if not _holds(folder, named[folder])}


def _is_checkout_without(repository: str, branch: str) -> bool:
    references = DiskRefsContainer(repository)
    head = references.read_ref(Ref(b"HEAD"))
    return bool(head and (_OBJECT.match(head) or Ref(os.fsencode(branch)) not in references))


def _holds(repository: str, ids: Iterable[bytes]) -> bool:
    with closing(DiskObjectStore(f"{repository}/objects")) as store:
        return all(ObjectID(each) in store for each in ids)


def _index_of(store: DiskObjectStore, commit: Commit) -> bytes:
    """With no times or sizes, so git reads each file to see whether it has changed."""
    listed = iter_tree_contents(store, commit.tree)
    buffer = BytesIO()
    writer = SHA1Writer(buffer)
    write_index_dict(
        writer, {each.path: IndexEntry(0, 0, 0, 0, each.mode, 0, 0, 0, each.sha) for each in listed}
    )
    writer.write_sha()
    return buffer.getvalue()


def _file(path: str, data: bytes) -> Entry:
    return Entry(path, Type.FILE, data, 0o644)
