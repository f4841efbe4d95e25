"""Where a path lies: what to call it, and whether it is in a cache or a temporary folder."""

import posixpath
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from replay.settings.schema import Files
from replay.traffic.footprint import Place

# A hidden folder that calls itself a cache: `__pycache__`, `.cache`, `.pytest_cache`, `.npm/_cacache`.
_CACHE = re.compile(r"(^|/)[._][^/]*cache[^/]*(/|$)", re.IGNORECASE)
_SHARED_HIDDEN = re.compile(r"(~/)?(\.config/[^/]+|\.local/share/[^/]+|\.[^/]+)(?=/)")
VARIABLES = ("HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/run")
_MOST_REMEMBERED = 4096


class Folders:
    def __init__(self, project: str, named: Mapping[str, str], files: Files) -> None:
        """`named` has the real paths of those among `VARIABLES` that the agent's environment sets."""
        self._project, self._home, self._files = project, named.get("HOME", ""), files
        caches = [named.get("XDG_CACHE_HOME"), named.get("XDG_STATE_HOME") or f"{self._home}/.local/state"]
        zones = dict.fromkeys((*_TEMPORARY, named.get("TMPDIR"), named.get("XDG_RUNTIME_DIR")), "temporary")
        zones |= {**dict.fromkeys((*caches, "/var/cache"), "cache"), self._home: "work", project: "work"}
        self._zones = sorted(((path, zone) for path, zone in zones.items() if path), key=lambda z: -len(z[0]))
        # Each request of each run asks about the same paths.
        self.name = lru_cache(_MOST_REMEMBERED)(self._name)
        self.is_unread = lru_cache(_MOST_REMEMBERED)(self._is_unread)
        """A folder's path ends in a slash."""

    def _name(self, path: str) -> str:
        in_home = self._home not in ("", "/") and _is_below(path, self._home)
        if _is_below(path, self._project) and not (in_home and _is_below(self._home, self._project)):
            return posixpath.relpath(path, self._project)
        if in_home:
            return f"~/{posixpath.relpath(path, self._home)}"
        return "." if path == self._project else path

    def is_temporary(self, path: str) -> bool:
        return self._zone(path) == "temporary"

    def is_judged(self, path: str) -> bool:
        """Whether the settings say so."""
        return bool(self._files.judged) and is_listed(self._files.judged, Place(self.name(path)))

    def is_skipped(self, folder: str) -> bool:
        """Whether nothing in it is read."""
        return folder.endswith(".git/objects") or self.is_unread(f"{folder}/")

    def _is_unread(self, path: str) -> bool:
        name = self.name(path) + "/" * path.endswith("/")
        if is_listed(self._files.ignored, Place(name)):
            return True
        in_cache = self._zone(path) == "cache" or _CACHE.search(name.rpartition("/")[0])
        return bool(in_cache) and not self._may_be_judged(name)

    def _may_be_judged(self, name: str) -> bool:
        stems = (re.split(r"[*?\[:]", pattern.removeprefix("./"))[0] for pattern in self._files.judged)
        leads_there = name.endswith("/") and any(stem.startswith(name) for stem in stems)
        return leads_there or is_listed(self._files.judged, Place(name))

    def _zone(self, path: str) -> str:
        return next((zone for folder, zone in self._zones if _is_below(path, folder)), "work")


def _is_below(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip("/") + "/") and path != folder


def is_listed(patterns: tuple[str, ...], place: Place) -> bool:
    """A pattern names a path, a table, or a folder with all that is in it. With no slash, at any depth."""
    if not patterns:
        return False
    if place.is_service:  # A folder may have its name.
        return any(":" in each and fnmatchcase(str(place), each) for each in patterns)
    parts = place.path.split("/")
    paths = [str(place), *("/".join(parts[:end]) for end in range(1, len(parts) + 1))]
    for pattern in (each.replace("\\", "/").removeprefix("./").rstrip("/") for each in patterns):
        names = paths if "/" in pattern else [path.rpartition("/")[2] for path in paths]
        globs = {pattern, pattern.replace("**/", "")}
        if any(fnmatchcase(name, glob) for name in names for glob in globs):
            return True
    return False


def hidden_folder(path: str) -> str:
    """The folder, such as `~/.codex` or `~/.config/tool`, that one program would keep this file in."""
    found = _SHARED_HIDDEN.match(path)
    return found.group() if found else ""
