"""A pin's own start. It is committed, so it holds only what the run needs, and no secret."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from replay.cassette.redact.redactor import Redactor
from replay.judge.state.databases import is_database
from replay.pins.databases import JOURNALS, compacted
from replay.runner.backing.data import is_data
from replay.runner.beginning import kept_entries, mentions, roots_for
from replay.store.cassettes import replace_cassette
from replay.store.pins import PinFiles
from replay.store.starts import hide_from_git, remove_start, save_start
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.start import Original, Roots, Start, is_below, is_in_project, original_of
from replay.traffic.state import Entry, Type
from replay.traffic.text import listed

_LOG_OR_CACHE = re.compile(r"(?:^|/)\.[^/]*(?:cache|history)|\.log$", re.IGNORECASE)
_LOG = re.compile(r"(?:^|/)\.[^/]*history[^/]*$|\.log$", re.IGNORECASE)
_GIT_NOTES = re.compile(r"(?:^|/)\.git/(?!(?:HEAD|index|packed-refs)$|refs/)")
_PIN_FILE = re.compile(r"test_\w+\.py|\w+\.(?:pin\.json|cassette|start|continuations)|__pycache__")
_LAST_LINES = 5
_MOST_NAMED = 100


def save_with_start(cassette: Cassette, files: PinFiles, command: Sequence[str]) -> list[str]:
    """Writes the pin's cassette and, if it needs one, its start file. Returns what the user must know."""
    if cassette.start is None:
        replace_cassette(cassette, files.cassette)
        remove_start(files.start)
        return []
    roots = roots_for(cassette.start, command, None, os.environ)
    start, roots, kept = _seen_from_here(cassette.start, roots, kept_entries(cassette.start, roots))
    data = {path: kept.pop(path) for path in list(kept) if is_data(path, start.data)}
    with_content = [each.path for each in start.originals if each.type in (Type.FILE, Type.LINK)]
    with_content = [path for path in with_content if path not in data]
    outside = [path for path in with_content if path in kept and not is_in_project(path)]
    ours = {path: entry for path, entry in kept.items() if is_in_project(path)}
    unneeded = [path for path in with_content if path in ours and _is_bookkeeping(ours[path], cassette)]
    originals = {each.path: each for each in start.originals}
    # A listing shows the size of a log, and none of its words.
    blanked = [path for path in unneeded if _is_named_log(ours[path], cassette)]
    unneeded = [path for path in unneeded if path not in blanked]
    ours |= {path: replace(ours[path], data=re.sub(rb"[^\n]", b" ", ours[path].data)) for path in blanked}
    for path in unneeded:
        del ours[path], originals[path]
    entries, secret = _without_secrets(ours, Redactor(os.environ, cassette.salt, command))
    originals |= {entry.path: original_of(entry) for entry in entries}
    if folder := _made_for_pins(files.folder, roots.project, cassette.created):
        originals.setdefault(folder, Original(folder, Type.ABSENT))
    # The cassette alone says all about what was absent.
    copied = [entry.path for entry in entries if entry.type is not Type.ABSENT and entry.path not in blanked]
    entries = [entry for entry in (*entries, *data.values()) if entry.type is not Type.ABSENT]
    start_id = hashlib.sha256(repr(list(originals.values())).encode()).hexdigest()[:16] if entries else ""
    if entries:
        save_start(start_id, entries, files.start)
    else:
        remove_start(files.start)
    start = replace(start, originals=tuple(originals.values()), kept_in="", id=start_id)
    replace_cassette(replace(cassette, start=start), files.cassette)
    empty = original_of(Entry("", Type.FILE)).digest
    lost = [
        path
        for path in with_content
        if path not in kept and is_in_project(path) and originals[path].digest != empty
    ]
    must_match = "so the pin runs only where it is as it was before the recording"
    said = {
        f"Copied into {files.start}, as they were before the recording": copied,
        f"Left out for holding a secret, or being unreadable, {must_match}": secret,
        f"Left out, since the recording's start file lacks it or is missing, {must_match}": lost,
        "Copied as blanks of the same size, since the agent saw only their names": blanked,
        "Left out, as logs and caches": unneeded,
        "Left out, as outside the project": outside,
    }
    lines = [f"{words}: {listed(paths, _MOST_NAMED)}." for words, paths in said.items() if paths]
    if held := [path for path in start.data if path in data and data[path].type is not Type.ABSENT]:
        private = "git is set to ignore it" if hide_from_git(files.start) else "do not share it unread"
        lines.append(
            f"{files.start} holds the data of the services ({listed(held)}). That cannot be checked for "
            f"secrets, so {private}. If it is test data, commit it with `git add -f`: a clone needs it."
        )
    return lines


def _seen_from_here(
    start: Start, roots: Roots, kept: Mapping[str, Entry]
) -> tuple[Start, Roots, dict[str, Entry]]:
    """A pin runs in the folder where it was made, which is all that a clone knows of the project."""
    here = replace(roots, project=os.path.realpath("."))
    if not is_below(roots.project, here.project):
        return start, roots, dict(kept)
    names = {each.path: here.shortened(roots.absolute(each.path)) for each in start.originals}
    originals = tuple(replace(each, path=names[each.path]) for each in start.originals)
    entries = {names[path]: replace(entry, path=names[path]) for path, entry in kept.items()}
    data = tuple(names[path] for path in start.data if path in names)
    return replace(start, project=here.project, originals=originals, data=data), here, entries


def _is_bookkeeping(entry: Entry, cassette: Cassette) -> bool:
    """A log is needed after all if the recording shows that the agent read it."""
    if _GIT_NOTES.search(entry.path):
        return True
    if not _LOG_OR_CACHE.search(entry.path):
        return False
    lines = entry.data[-10_000:].decode("utf-8", "replace").strip().splitlines()[-_LAST_LINES:]
    return not (lines and all(mentions(cassette, line) for line in lines))


def _is_named_log(entry: Entry, cassette: Cassette) -> bool:
    is_log = entry.type is Type.FILE and _LOG.search(entry.path) and not _GIT_NOTES.search(entry.path)
    return bool(is_log) and mentions(cassette, os.path.basename(entry.path))


def _without_secrets(entries: Mapping[str, Entry], redactor: Redactor) -> tuple[list[Entry], list[str]]:
    """Those that may be copied, and the paths of the others."""
    groups = list(_with_text(entries))

    def is_clean(text: bytes | None) -> bool:
        return text is not None and redactor.outcome(Outcome(0, text)).stdout == text

    clean = [is_clean(text) for _, text in groups]
    if not all(clean):  # One file may give away a secret that an earlier one holds without a name.
        clean = [was and is_clean(text) for was, (_, text) in zip(clean, groups, strict=True)]
    copied = [entry for ok, (group, _) in zip(clean, groups, strict=True) if ok for entry in group]
    return copied, [group[0].path for ok, (group, _) in zip(clean, groups, strict=True) if not ok]


def _with_text(entries: Mapping[str, Entry]) -> Iterator[tuple[list[Entry], bytes | None]]:
    """Entries that stand or fall together, with what can be read in them."""
    databases = {path for path, entry in entries.items() if is_database(entry.data)}
    journals = {path + suffix for path in databases for suffix in JOURNALS}
    for path, entry in entries.items():
        if path in databases:
            members = {
                suffix: entries[path + suffix] for suffix in ("", *JOURNALS) if path + suffix in entries
            }
            parts = {suffix: each.data for suffix, each in members.items() if each.type is Type.FILE}
            data, text = compacted(parts) or (b"", None)
            yield [replace(entry, data=data), *(Entry(path + each, Type.ABSENT) for each in JOURNALS)], text
        elif path not in journals:
            yield [entry], entry.data


def _made_for_pins(pins: Path, project: str, recorded_at: float) -> str:
    """The folder that holds nothing but pins newer than the recording, and that the agent so never saw."""
    folder = Path(os.path.realpath(pins))
    inside = list(folder.iterdir()) if folder.is_dir() else []
    is_new = all(_PIN_FILE.fullmatch(each.name) and each.lstat().st_mtime > recorded_at for each in inside)
    if not (is_new and is_below(str(folder), project)):
        return ""
    while str(folder.parent) != project and set(folder.parent.glob("*")) <= {folder}:
        folder = folder.parent
    return os.path.relpath(folder, project)
