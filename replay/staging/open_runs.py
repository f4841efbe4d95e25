"""The runs that a long-running server has open."""

from collections import OrderedDict
from collections.abc import Callable, Hashable


class OpenRuns[R]:
    """By key, least recently heard first. `on_end` gets each run that is ended here."""

    def __init__(
        self, most: int, on_end: Callable[[R], object], is_busy: Callable[[R], bool] = lambda _: False
    ):
        """Past `most`, a new run ends the quietest that is not busy."""
        self._most, self._on_end, self._is_busy = most, on_end, is_busy
        self._runs: OrderedDict[Hashable, R] = OrderedDict()
        self.get, self.pop = self._runs.get, self._runs.pop

    @property
    def is_full(self) -> bool:
        return len(self._runs) >= self._most

    def all(self) -> list[R]:
        return list(self._runs.values())

    def heard(self, key: Hashable, run: R) -> R:
        """Opens the run if it is new."""
        if key not in self._runs and self.is_full:
            quietest = next((each for each, other in self._runs.items() if not self._is_busy(other)), None)
            if quietest is not None:
                self._on_end(self._runs.pop(quietest))
        self._runs[key] = run
        self._runs.move_to_end(key)
        return run

    def end(self, is_over: Callable[[R], bool] = lambda _: True) -> None:
        for key in [key for key, run in self._runs.items() if is_over(run)]:
            self._on_end(self._runs.pop(key))
