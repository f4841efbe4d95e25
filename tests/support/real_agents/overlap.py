"""Runs jobs side by side: one for each core, and more while the processes of those are all asleep."""

import os
from collections import deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from replay.agent.processes import descendants

_MOST_AT_ONCE = 8
_LOOK_EVERY, _QUIET_LOOKS = 0.25, 4


def overlapping(jobs):
    """Their results, in the order of the jobs."""
    waiting, started, quiet = deque(jobs), deque(), 0
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        while waiting or started:
            running = [each for each in started if not each.done()]
            has_room = len(running) < len(os.sched_getaffinity(0)) or quiet >= _QUIET_LOOKS
            if waiting and has_room and len(running) < _MOST_AT_ONCE:
                started.append(pool.submit(waiting.popleft()))
                quiet = 0
            elif started[0].done():
                yield started.popleft().result()
            else:
                wait(running, _LOOK_EVERY, FIRST_COMPLETED)
                quiet = 0 if any(each.busy for each in descendants(os.getpid(), -1)) else quiet + 1
