"""A run that waits in real time uses no CPU, so a worker may start another meanwhile."""

import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from replay.runner.clock import Wait
from replay.runner.driver import Driver, Job
from replay.traffic.limits import MIB

_ALWAYS_AT_ONCE, _MOST_AT_ONCE, _MOST_FORK_SERVERS = 8, 32, 4
_MOST_LOOKED_AT = 8
_SPARE_MEMORY = 2048 * MIB
_LOOK_EVERY, _TELL_EVERY, _WORTH_TELLING = 0.04, 2.0, 3.0
# Starting a fork server costs as much as a fresh process, so a short wait is not worth it.
_QUIET_LOOKS, _QUIET_LOOKS_FOR_A_SERVER = 2, 40
_CONTAINER_MEMORY = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)


class Overlap:
    def __init__(self, driver: Driver, job: Job) -> None:
        self._driver, self._job = driver, job
        self._runs, self._quiet, self._is_full = 0, 0, False
        self._looked = time.monotonic()
        self._waits: tuple[Wait, ...] = ()

    def patience(self, runs: int, has_asked: bool) -> float | None:
        """The seconds until the next look."""
        if self._job.overlap and not (has_asked or self._is_full):
            return _LOOK_EVERY
        return _TELL_EVERY if runs or self._waits else None

    def has_room(self, runs: int) -> bool:
        """Call it whenever a run has begun or ended, and when the patience is up."""
        has_ended, has_begun, self._runs = runs < self._runs, runs > self._runs, runs
        may_be_quiet = self._job.overlap and runs and not has_begun and self._driver.agents_under_way == runs
        # The newest runs are the likeliest to be at work. The others were asleep when those began.
        is_quiet = may_be_quiet and all(islice(self._driver.waits(), _MOST_LOOKED_AT))
        # Those that were asleep beside the run that has ended need not show it anew.
        self._quiet = (_QUIET_LOOKS if has_ended else self._quiet + 1) if is_quiet else 0
        looks = _QUIET_LOOKS_FOR_A_SERVER if self._driver.needs_fork_server else _QUIET_LOOKS
        self._is_full = self._quiet >= looks and not self._allows_more_than(runs)
        return self._quiet >= looks and not self._is_full

    def long_waits(self) -> tuple[Wait, ...]:
        if time.monotonic() - self._looked >= _TELL_EVERY:
            self._looked = time.monotonic()
            self._waits = tuple(each for each in self._driver.waits() if each and each.age >= _WORTH_TELLING)
        return self._waits

    def _allows_more_than(self, runs: int) -> bool:
        if runs >= _MOST_AT_ONCE:
            return False
        if self._driver.needs_fork_server:
            # What waits for a real model may be held back by its rate limit, which more runs would worsen.
            has_room = (
                self._driver.forks_at_work < _MOST_FORK_SERVERS and not self._job.agent.fallback.real_model
            )
            return has_room and _free_memory() > _SPARE_MEMORY
        return runs < _ALWAYS_AT_ONCE or _free_memory() > _SPARE_MEMORY


def _free_memory() -> int:
    import psutil

    free = [psutil.virtual_memory().available]
    for names in _CONTAINER_MEMORY:
        with suppress(OSError, ValueError):
            limit, used = (int(Path("/sys/fs/cgroup", name).read_text()) for name in names)
            free.append(limit - used)
    return int(min(free))
