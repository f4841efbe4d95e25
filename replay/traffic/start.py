"""What a cassette says of the files that its recording changed. Their content is in NAME.start."""

import hashlib
import posixpath
from dataclasses import dataclass

from replay.traffic.state import Entry, Type

_LONGEST_PATH = 4096


@dataclass(frozen=True, slots=True)
class Original:
    """What stood at one path before the recording."""

    path: str
    """Relative to the project, or beginning with `~/`, or else absolute."""
    type: Type
    digest: str = ""
    """The SHA-256 of a file's content or a link's target. Empty for one that was not read."""
    left_out: bool = False
    """It was past a limit, so its content was never kept."""


@dataclass(frozen=True, slots=True)
class Start:
    project: str
    """The recording's working folder."""
    originals: tuple[Original, ...] = ()
    unlisted: str = ""
    """If the recording changed more paths than the limit, the first of the project's that is not listed."""
    kept_in: str = ""
    """Where the start file was last seen: relative to the project, or absolute."""
    id: str = ""
    """The start file has the same."""
    data: tuple[str, ...] = ()
    """The originals that are the data of services. All that was in such a folder is listed."""
    servers: tuple[str, ...] = ()
    """Those that the agent connected to and Replay did not run, each as `KIND:PORT`."""


@dataclass(frozen=True, slots=True)
class Roots:
    """The two folders that an original's path may be relative to."""

    project: str
    home: str

    def shortened(self, path: str) -> str:
        in_home, in_project = is_below(path, self.home), is_below(path, self.project)
        if in_home and not (in_project and len(self.project) >= len(self.home)):
            return f"~/{posixpath.relpath(path, self.home)}"
        if not in_project:
            return path
        relative = posixpath.relpath(path, self.project)
        return f"./{relative}" if relative.partition("/")[0] == "~" else relative

    def absolute(self, path: str) -> str:
        if path.startswith("~/"):
            return posixpath.join(self.home, path[2:])
        return posixpath.join(self.project, path.removeprefix("./"))


def is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(posixpath.join(folder, ""))


def is_in_project(path: str) -> bool:
    """Of an original's path."""
    return not path.startswith(("/", "~/"))


def is_sound(path: str) -> bool:
    """Whether this could be an original's path, which leads only downwards from where it begins."""
    parts = path[1:].split("/") if path.startswith("/") else path.removeprefix("./").split("/")
    try:
        encoded = path.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return False
    return len(encoded) < _LONGEST_PATH and b"\0" not in encoded and not {"", ".", ".."} & set(parts)


def original_of(entry: Entry) -> Original:
    has_content = entry.type in (Type.FILE, Type.LINK)
    return Original(entry.path, entry.type, hashlib.sha256(entry.data).hexdigest() if has_content else "")
