"""Tells the waits of an offline run from the moments at which a busy machine held it up."""

import time
from collections.abc import Awaitable, Callable
from itertools import pairwise

from replay.judge.result import Result
from replay.traffic.cassette import Cassette

type Pauses = dict[int, float]
"""The seconds from the start of an exchange to that of the next, or to the run's end, by its index."""

# Shorter pauses cannot be told from the agent's work.
_SHORTEST_WAIT = 0.1
_LONGEST_HOLD_UP = 5.0


class WaitMeter:
    """For the runs of one experiment. An agent waits at the same place again, and a machine does not."""

    def __init__(self) -> None:
        self._repeated: set[int] = set()

    async def measure(self, run: Callable[[], Awaitable[Result]]) -> tuple[Result, Pauses]:
        """Makes the run, and makes it once more if a pause is in doubt."""
        began = time.monotonic()
        result = await run()
        # A pause that outlasts the run's real time was a jump of the virtual clock.
        longest = min(time.monotonic() - began, _LONGEST_HOLD_UP)
        pauses = _pauses(result.cassette)
        if doubtful := {at for at, seconds in pauses.items() if seconds <= longest} - self._repeated:
            self._repeated |= doubtful & _pauses((await run()).cassette).keys()
        return result, {at: pauses[at] for at in pauses.keys() - (doubtful - self._repeated)}


def _pauses(run: Cassette) -> Pauses:
    moments = [exchange.started for exchange in run.exchanges]
    moments += [run.outcome.duration] if run.outcome else []
    gaps = (after - before for before, after in pairwise(moments))
    return {at: gap for at, gap in enumerate(gaps) if gap >= _SHORTEST_WAIT}
