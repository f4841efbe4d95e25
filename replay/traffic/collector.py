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
