"""The runs that a long-running server has open."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import islice


class OpenRuns[R]:
    """By key, least recently heard first. `on_end` gets each run that is ended here."""

    def __init__(
        self,
        most: int,
        on_end: Callable[[R], object],
        is_busy: Callable[[R], bool] | None = None,
        at_once: int = 1,
    ):
        """Past `most`, a new run ends the `at_once` quietest that are not busy."""
        self._most, self._on_end, self._is_busy, self._at_once = most, on_end, is_busy, at_once
        self._runs: OrderedDict[Hashable, R] = OrderedDict()
        self.get, self.pop = self._runs.get, self._runs.pop

    @property
    def is_full(self) -> bool:
        return len(self._runs) >= self._most

    def all(self) -> list[R]:
        return list(self._runs.values())

    def heard(self, key: Hashable, run: R) -> R:
        """Opens the run if it is new."""
        runs = self._runs
        if key in runs:
            runs.move_to_end(key)
        elif len(runs) >= self._most:
            is_busy = self._is_busy
            idle = (each for each, other in runs.items() if not is_busy(other)) if is_busy else iter(runs)
            for quietest in list(islice(idle, self._at_once)):
                self._on_end(runs.pop(quietest))
        runs[key] = run
        return run

    def end(self, is_over: Callable[[R], bool] = lambda _: True) -> None:
        for key in [key for key, run in self._runs.items() if is_over(run)]:
            self._on_end(self._runs.pop(key))
