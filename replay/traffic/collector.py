"""Python's cycle collector, kept out of work that builds many objects and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Otherwise it walks the whole heap again and again, which can take longer than the work."""
    if not gc.isenabled():
        # Whoever switched it off, perhaps on another thread, switches it on again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def settle_collector() -> None:
    """For a process that has loaded what it keeps for good, which it would walk again and again."""
    gc.freeze()
    # Young objects are collected far less often than is usual, and old ones only a little less.
    gc.set_threshold(20_000, 2, 2)
