"""Running a coroutine from code that may itself be inside an event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor


def wait_for[T](work: Coroutine[None, None, T]) -> T:
    """Blocks until the work is done. Notebooks and async tests already have a loop, so it gets a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return wait_in_thread(work)
    results: list[T] = []

    async def keep() -> None:
        # Not as the task's result: Python 3.12 makes the repr of that as it restores the signal handler.
        results.append(await work)

    asyncio.run(keep())
    return results[0]


def wait_in_thread[T](work: Coroutine[None, None, T]) -> T:
    """Leaves this thread's event loop as it is. If the wait is interrupted, the work is cancelled."""
    given_up: Future[None] = Future()

    async def until_given_up() -> T:
        task = asyncio.create_task(work)
        asyncio.wrap_future(given_up).add_done_callback(lambda _: task.cancel())
        return await task

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(asyncio.run, until_given_up()).result()
        finally:
            given_up.set_result(None)
