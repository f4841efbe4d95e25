"""What a clean run of a service has written by the time of each request, and what it writes after all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from replay.runner.backing.watching import RowWatch
from replay.runner.watching import Watch
from replay.traffic.footprint import Place


class Looks:
    def __init__(self, watch: Watch, rows: RowWatch | None, calls_made: Callable[[], int]) -> None:
        self._watch, self._rows, self._calls_made = watch, rows, calls_made

    def before(self, visit: int) -> None:
        self._watch.footprint.visits[visit] = self._versions()

    @contextmanager
    def late(self) -> Iterator[None]:
        earlier = self._versions()
        yield
        self._watch.footprint.late = {p for p, count in self._versions().items() if count != earlier.get(p)}

    def _versions(self) -> dict[Place, int]:
        self._watch.note(self._calls_made())
        if self._rows:
            self._rows.note(self._calls_made())
        return {place: len(each) for place, each in self._watch.footprint.history.items()}
