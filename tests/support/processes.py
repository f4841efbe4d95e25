"""Finds an agent's processes from outside. The ids that a contained agent sees mean nothing here."""

import time
from contextlib import suppress

import psutil

_PATIENCE = 60


def marked(marker):
    """The live processes that have this word in their command line, Replay's own aside."""
    found = []
    for each in psutil.process_iter():
        with suppress(psutil.Error):
            if str(marker) in (words := each.cmdline()) and "--" not in words:
                found.append(each)
    return found


def eventually(look):
    """The first true thing that `look` returns. A process may end as it looks."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(psutil.Error):
            if seen := look():
                return seen
        time.sleep(0.1)
    raise AssertionError("It never happened.")
