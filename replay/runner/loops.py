"""Running a coroutine from code that may itself be inside an event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor


def wait_for[T](work: Coroutine[None, None, T]) -> T:
    """Blocks until the work is done. Notebooks and async tests already have a loop, so it gets a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)
