"""Where a replay begins: the files that its recording changed, as they were before it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from replay import agent
from replay.agent.originals import is_special, parents
from replay.cassette.startfile import MOST_ENTRIES
from replay.errors import ReplayError
from replay.runner.backing.data import newer_files
from replay.runner.keeping import LIMITS, roots_of
from replay.runner.proxy.authority import replay_home
from replay.store.pins import DEFAULT_PINS
from replay.store.starts import belongs_to, entries_in, read_start
from replay.traffic.cassette import Cassette
from replay.traffic.limits import MAX_START_PATHS
from replay.traffic.start import Original, Roots, Start, is_below, is_in_project, is_sound, original_of
from replay.traffic.state import Beginning, Entry, Type
from replay.traffic.text import listed, one_line

_DIGESTS = os.path.join(os.path.dirname(agent.__file__), "originals.py")
_USUAL_MODES = {Type.FOLDER: 0o755, Type.FILE: 0o644}
_NO_SET_ID = 0o1777


@dataclass(frozen=True)
class Begun:
    beginning: Beginning = field(default_factory=Beginning)
    unlike: tuple[str, ...] = ()
    """Files that are not as they were, and seldom matter: those outside the project, and git's own."""

    @property
    def doubt(self) -> str:
        """What to say if the recording does not replay."""
        said = f"Not as they were when the recording began, which may be why: {listed(self.unlike)}."
        lacks_commit = any(".git/refs/heads/" in path for path in self.unlike)
        return said + " The clone must hold the commit of that time (`fetch-depth: 0` in CI)." * lacks_commit


def begin(
    cassette: Cassette,
    command: Sequence[str],
    cwd: str | None,
    env: Mapping[str, str],
    packed: bytes | None = None,
) -> Begun:
    """Reads, and writes nothing. `packed` is the start file, where it cannot be looked for."""
    start = cassette.start
    if start is None:
        return Begun()
    roots = roots_for(start, command, cwd, env)
    if start.unlisted:
        raise ReplayError(
            f"the recording changed more paths than the limit of {MAX_START_PATHS:,}, and from "
            f"{one_line(start.unlisted)} on none was kept. Record a smaller task, or use `record --no-start` "
            "and put the files back yourself."
        )
    kept = kept_entries(start, roots, packed)
    places, needed = _places(start, roots), _needed(roots, command, cwd, env)
    entries, unknown = [], {}
    for original, path in places.items():
        if original.type is Type.ABSENT and any(each == path or is_below(each, path) for each in needed):
            continue
        if entry := kept.get(original.path) or _without_content(original, path, cassette.created):
            entries.append(replace(entry, path=path, mode=entry.mode & _NO_SET_ID))
        elif original.type is not Type.FOLDER:
            unknown[original] = path
    entries += _made_for_pins(entries, roots)
    unlike = [
        original
        for original, now in zip(unknown, _as_they_are(list(unknown.values())), strict=True)
        if not original.digest or now != [original.type, original.digest]
    ]
    if blocking := [original for original in unlike if _matters(original)]:
        raise ReplayError(_refusal(start, blocking, has_file=bool(kept)))
    if any("/.git/" in path for path in places.values()):
        entries, unlike = _with_repositories(entries, unlike, places)
    recorded_in = (
        start.project if roots.project != start.project and mentions(cassette, start.project) else ""
    )
    data = frozenset(map(roots.absolute, start.data)) & {*places.values()}
    entries += newer_files({*places.values()}, data) if data else ()
    entries.sort(key=lambda entry: entry.path)
    return Begun(Beginning(tuple(entries), recorded_in, data), tuple(original.path for original in unlike))


def _made_for_pins(entries: Sequence[Entry], roots: Roots) -> list[Entry]:
    """The folder above pins that came after the recording, unless it holds anything of the user's."""
    pins = os.path.join(roots.project, DEFAULT_PINS)
    above, name = os.path.split(pins)
    types = {entry.path: entry.type for entry in entries}
    if types.get(pins) is not Type.ABSENT or above in types or not os.path.isdir(pins):
        return []
    return [Entry(above, Type.ABSENT)] * (set(os.listdir(above)) <= {name, "__pycache__"})


def _with_repositories(
    entries: list[Entry], unlike: list[Original], places: Mapping[Original, str]
) -> tuple[list[Entry], list[Original]]:
    """One that lacks the commit to go back to stays as it is now."""
    from replay.runner.repositories import from_history, heads, lacking_history

    found = {each.path: each for each in from_history({places[each]: each.digest for each in unlike})}
    entries, unlike = [*entries, *found.values()], [each for each in unlike if places[each] not in found]
    for repository in lacking_history(entries):
        entries = [entry for entry in entries if not is_below(entry.path, repository)]
        unlike += [each for each, path in places.items() if is_below(path, repository) and each not in unlike]
    return [*entries, *heads(entries)], unlike


def roots_for(start: Start, command: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> Roots:
    """Where the recording's project and home folder are now."""
    _check(start)
    here, recorded = roots_of(cwd, env), start.project
    # An interpreter may be borrowed from anywhere, and says nothing of where its script works.
    is_interpreter = command and os.path.exists(os.path.join(os.path.dirname(command[0]), "../pyvenv.cfg"))
    words = [part for word in command[1 if is_interpreter else 0 :] for part in word.split("=", 1)]
    named = [here.project, *(os.path.normpath(os.path.join(here.project, word)) for word in words)]
    is_near = is_below(recorded, here.project) or any(is_below(f"{each}/.", recorded) for each in named)
    return replace(here, project=recorded) if is_near and os.path.isdir(recorded) else here


def start_file(start: Start, roots: Roots) -> str | None:
    path = os.path.join(roots.project, start.kept_in)
    return path if start.id and belongs_to(start, path) else None


def kept_entries(start: Start, roots: Roots, packed: bytes | None = None) -> dict[str, Entry]:
    """What the start file holds, by the paths of the originals. Nothing if it is not to be found."""
    path = start_file(start, roots)
    if packed is None and path is None:
        return {}
    name = path or one_line(start.kept_in)
    return dict(_checked_entries(start, read_start(name) if packed is None else packed, name))


@lru_cache(maxsize=1)
def _checked_entries(start: Start, packed: bytes, name: str) -> dict[str, Entry]:
    """Each plain run asks, and a database takes a while to unpack."""
    entries = entries_in(packed, name)
    kept = {original.path: entries[original.path] for original in start.originals if original.path in entries}
    for original in start.originals:
        if original.path in kept and original_of(kept[original.path]) != original:
            raise ReplayError(
                f"{name} holds another {one_line(original.path)} than its cassette names. "
                "Delete it, or record again."
            )
    return kept


def _check(start: Start) -> None:
    if len(start.originals) > MOST_ENTRIES:
        raise ReplayError(f"the cassette's start has more paths than the limit of {MOST_ENTRIES:,}.")
    if start.project != "/" and not (start.project.startswith("/") and _is_file_path(start.project)):
        raise _unsound(start.project)
    for original in start.originals:
        if not is_sound(original.path):
            raise _unsound(original.path)


def _is_file_path(path: str) -> bool:
    return is_sound(path) and not is_special(path)


def _unsound(path: str) -> ReplayError:
    return ReplayError(
        f"the cassette's start names {one_line(path)!r}, which no recording could have changed. "
        "Record it again."
    )


def _places(start: Start, roots: Roots) -> dict[Original, str]:
    """Each one's absolute path. None lies below another that is no folder, such as a link."""
    places = {original: roots.absolute(original.path) for original in start.originals}
    types = {path: original.type for original, path in places.items()}
    for original, path in list(places.items()):
        above = {types.get(each, Type.FOLDER) for each in parents(path)} - {Type.FOLDER}
        if above and original.type is Type.ABSENT:
            del places[original]
        elif above or not _is_file_path(path) or types[path] is not original.type:
            raise _unsound(original.path)
    return places


def _needed(roots: Roots, command: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> list[str]:
    """What no run can do without. A folder such as ~/.cache, absent then, may hold it now."""
    program = shutil.which(command[0], path=env.get("PATH")) if command and "/" not in command[0] else None
    paths = [roots.project, roots.home, cwd or ".", str(replay_home()), _DIGESTS, sys.executable]
    paths += [program or os.path.join(cwd or ".", *command[:1])]
    return [form(path) for path in paths for form in (os.path.abspath, os.path.realpath)]


def _without_content(original: Original, path: str, created: float) -> Entry | None:
    """The entry, where the original alone says all."""
    entry = Entry(
        original.path,
        original.type,
        b"",
        _USUAL_MODES.get(original.type, 0),
        int(min(abs(created), 9e9) * 1e9),
    )
    if original.type is Type.LINK or original_of(entry) != original:
        return None
    is_there = not os.path.islink(path) and os.path.exists(path)
    if is_there and original.type is Type.FOLDER and os.path.isdir(path):
        return None
    return entry


def _as_they_are(paths: Sequence[str]) -> list[list[str]]:
    """In another process: closing a file would free the locks that this one holds on it, as SQLite does."""
    if not paths:
        return []
    command = [sys.executable, "-I", "-S", _DIGESTS]
    done = subprocess.run(command, input=json.dumps(paths).encode(), stdout=subprocess.PIPE, check=True)
    found: list[list[str]] = json.loads(done.stdout)
    return found


def _matters(original: Original) -> bool:
    if not is_in_project(original.path):
        return original.left_out and not original.path.startswith("~/.")
    # Git's index and logs differ between any two clones, and committing the cassette moves the branch.
    return "/.git/" not in f"/{original.path}"


def _refusal(start: Start, originals: Sequence[Original], has_file: bool) -> str:
    lines = ["a replay begins where the recording began, and these files are no longer as they were:"]
    ways = "Put them back as they were before the recording, or record again."
    if left_out := [original.path for original in originals if original.left_out]:
        lines += [f"  {listed(left_out, 20)}", f"They were not kept, being unreadable or past {LIMITS}."]
    if lost := [original.path for original in originals if not original.left_out]:
        lines.append(f"  {listed(lost, 20)}")
        if has_file or not start.id:
            lines.append("Their content was left out of the start file.")
        else:
            name = one_line(os.path.basename(start.kept_in)) or "the start file"
            lines.append(f"Their content is in {name}, which is missing, damaged or another recording's.")
            ways = "Copy it beside the cassette, put them back as they were, or record again."
    return "\n".join([*lines, ways])


def mentions(cassette: Cassette, words: str) -> bool:
    """Whether they are anywhere in its traffic, input or output."""
    in_json = json.dumps(words)[1:-1]
    spellings = {os.fsencode(words), in_json.encode(), in_json.replace("/", "\\/").encode()}
    return any(spelling in text for text in _texts(cassette) for spelling in spellings)


def _texts(cassette: Cassette) -> Iterator[bytes]:
    if outcome := cassette.outcome:
        yield from (outcome.stdin, outcome.stdout, outcome.stderr)
    for exchange in (*cassette.exchanges, *cassette.inbound):
        yield from (exchange.request.body, b"".join(chunk.data for chunk in exchange.response.chunks))
        yield from (message.data for message in exchange.messages)
