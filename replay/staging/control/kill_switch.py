"""`replay stop`. Quick to import, since every fault must be off within a second."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from replay.errors import ReplayError
from replay.staging.control.registry import Entry, StopMark, running
from replay.staging.control.transport import call

MARK_POLL_SECONDS = 0.1
_ANSWER_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Stopping:
    entry: Entry
    is_marked: bool
    trouble: str
    """Why its control port did not confirm the stop; empty if it did."""


def stop_at(url: str) -> None:
    call(url, None, "POST", "/api/stop", timeout=_ANSWER_SECONDS)


def stop_everything() -> list[Stopping]:
    """Sets each server's marks, which it heeds by itself, and also tells it."""
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(_stop, running()))


def _stop(entry: Entry) -> Stopping:
    try:
        StopMark(entry.identity).set()
        entry.stop_request.set()
        is_marked = True
    except ReplayError:
        is_marked = False
    try:
        stop_at(entry.control)
    except ReplayError as error:
        time.sleep(2 * MARK_POLL_SECONDS)
        return Stopping(entry, is_marked, str(error))
    # Or it would undo a resume that comes at once.
    entry.stop_request.clear()
    return Stopping(entry, is_marked, "")
