"""The user's running proxies and servers, and which of them are stopped. Quick to import."""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields

import psutil

from replay.runner.proxy.authority import replay_home
from replay.store.files import explained, write_atomically

_PRIVATE = 0o600


class StopMark:
    """A file whose presence keeps a server's faults off, across restarts too."""

    def __init__(self, identity: str) -> None:
        """`identity` is what stays the same when the server restarts, such as its rules file's path."""
        self.identity = identity
        name = hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
        self._path = replay_home() / "stopped" / name

    def is_set(self) -> bool:
        return os.path.exists(self._path)

    def set(self) -> None:
        if not self.is_set():
            write_atomically(self._path, [os.fsencode(self.identity)])

    def clear(self) -> None:
        if self.is_set():
            with explained("write", self._path):
                self._path.unlink(missing_ok=True)


@dataclass(frozen=True, slots=True)
class Entry:
    kind: str
    identity: str
    url: str
    """Where the agent's traffic goes."""
    control: str
    pid: int = field(default_factory=os.getpid)
    born: float = field(default_factory=lambda: psutil.Process().create_time())
    """When the process began, since its number may be given to another."""

    @property
    def stop_request(self) -> StopMark:
        """Stops this server alone, even if its control port is swamped. Others may share its identity."""
        return StopMark(f"process {self.pid} {self.control}")


@contextlib.contextmanager
def registered(entry: Entry) -> Iterator[None]:
    """No token is kept here: whoever can read the entry can set the stop mark without one."""
    path = replay_home() / "servers" / f"{entry.pid}-{secrets.token_hex(4)}.json"
    write_atomically(path, [json.dumps(asdict(entry)).encode()], _PRIVATE)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        entry.stop_request.clear()


def running() -> list[Entry]:
    """Oldest first. Entries that a killed process left behind are removed."""
    entries = []
    for path in (replay_home() / "servers").glob("*.json"):
        try:
            # A newer Replay may have added keys, and its server must still be found and stopped.
            stored = json.loads(path.read_bytes())
            entry = Entry(*(stored[each.name] for each in fields(Entry)))
        except (OSError, ValueError, TypeError, KeyError):
            continue
        if _is_alive(entry):
            entries.append(entry)
        else:
            path.unlink(missing_ok=True)
            entry.stop_request.clear()
    return sorted(entries, key=lambda entry: entry.born)


def _is_alive(entry: Entry) -> bool:
    try:
        process = psutil.Process(entry.pid)
        return abs(process.create_time() - entry.born) < 5 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
