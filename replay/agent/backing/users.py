"""As whom a server runs. Some, such as PostgreSQL, refuse root, and want to own their data."""

from __future__ import annotations

import contextlib
import os
import re
import sys

from .. import namespace

_NOBODY = 65534
_WORDS = re.compile(r"""[^\s'"=;&|()<>]+""")


class User:
    """Whoever runs Replay."""

    name = ""

    def become(self) -> dict[str, str]:
        """In a process that is about to exec. Returns what changes in its environment."""
        return {}


class _Other(User):
    def __init__(self, uid: int, gid: int, places: list[str]) -> None:
        import pwd

        self._uid, self._gid, self._places = uid, gid, places
        self.name, self._groups, self._env = f"user {uid}", [gid], {}
        with contextlib.suppress(KeyError):
            known = pwd.getpwuid(uid)
            self.name, self._groups = known.pw_name, os.getgrouplist(known.pw_name, gid)
            self._env = {"USER": self.name, "LOGNAME": self.name}

    def become(self) -> dict[str, str]:
        os.setgroups(self._groups)
        os.setgid(self._gid)
        os.setreuid(self._uid, 0)
        # As for a project in root's home folder.
        if not all(os.access(place, os.X_OK) for place in self._places) and sys.platform == "linux":
            namespace.change_user_with_roots_files(self._uid)
        else:
            os.setuid(self._uid)
        return self._env


class _Renamed(_Other):
    """Still root to the disk, but with no privilege, and with this id in its own eyes."""

    def become(self) -> dict[str, str]:
        with contextlib.suppress(PermissionError):  # Root in a user namespace has no other groups.
            os.setgroups(self._groups)
        namespace.enter_users(self._uid, self._gid)
        return self._env


def users_for(command: str, given: str, cwd: str, env: dict[str, str], is_contained: bool) -> list[User]:
    """In the order in which to try them."""
    if os.geteuid() != 0:
        return [User()]
    words = [
        env.get(word[1:].strip("{}"), word) if word[0] == "$" else word for word in _WORDS.findall(command)
    ]
    paths = [os.path.join(cwd, word.removeprefix("-D")) for word in (*words, env.get("PGDATA", "."))]
    folders = [os.path.realpath(path) for path in (*paths, cwd) if os.path.isdir(path)]
    if given:
        import pwd

        known = pwd.getpwnam(given)
        # Data that only the start file has, as in a fresh clone, is root's in a world.
        ways = (_Other, _Renamed) if is_contained else (_Other,)
        return [way(known.pw_uid, known.pw_gid, folders) for way in ways]
    root = User()
    root.name = "root"
    # A private folder is likelier to be the data than one that is merely named.
    for owner in sorted(map(os.stat, folders), key=lambda status: bool(status.st_mode & 0o007)):
        if owner.st_uid:
            return [root, _Other(owner.st_uid, owner.st_gid, folders)]
        if not owner.st_mode & 0o007 and not os.path.samestat(owner, os.stat(cwd)):
            break
    return [root, *([_Renamed(*_namesake(words), [])] if sys.platform == "linux" else [])]


def _namesake(words: list[str]) -> tuple[int, int]:
    """The user that a package makes for its server, such as `postgres`."""
    import pwd

    for word in words:
        with contextlib.suppress(KeyError):
            if (known := pwd.getpwnam(os.path.basename(word))).pw_uid:
                return known.pw_uid, known.pw_gid
    return _NOBODY, _NOBODY
