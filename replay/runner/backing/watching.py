"""Notes what a run has done to the rows of its services."""

import asyncio
import time

from replay.errors import ReplayError
from replay.judge.state.rows import row_deltas
from replay.judge.state.words import Words
from replay.playback.baseline import Baseline
from replay.runner.backing.host import Printed, how_it_failed
from replay.runner.backing.in_worlds import WorldServices
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.footprint import Delta, Footprint, Form, Place, Version
from replay.traffic.state import How
from replay.traffic.text import one_line

# A transaction that the agent holds open may keep the command waiting.
_MOST_FOR_ONE_LOOK = 2.0
_MOST_FOR_ALL_LOOKS = 10.0
_LAST_WRITES = 0.25
_AFTER_A_LOOK = 0.05


class RowWatch:
    """Each look costs a command. So only the runs that others are held against look at every step."""

    def __init__(self, services: WorldServices, footprint: Footprint, baseline: Baseline) -> None:
        self._services, self._footprint, self._baseline = services, footprint, baseline
        footprint.has_row_steps = baseline.cassette.usual is None
        self._names = [name for name, service in services.services.items() if service.state]
        self._last: dict[str, bytes] = {}
        self._spent = 0.0

    def look_at_every_step(self) -> None:
        self._footprint.has_row_steps = True

    def needs_steps(self, run: Cassette) -> bool:
        """Whether it left rows that no clean run does. What they mean depends on when they came."""
        news = (each.place for each in run.state.changes if each.how is not How.LOST)
        return not self._footprint.has_row_steps and any(place in self._names for place in news)

    def note(self, requests: int) -> None:
        if not self._footprint.has_row_steps or self._spent > _MOST_FOR_ALL_LOOKS:
            return
        began, host = time.monotonic(), self._services.host
        try:
            if not host.ask("have_run")[0]:
                return
            looks = {name: host.state(name, _MOST_FOR_ONE_LOOK) for name in self._names}
            for name, printed in looks.items():
                if printed.status == 0:
                    self._keep(name, printed.output, requests)
            # A write that comes during a look may then be seen late, which a clean run cannot afford.
            if self._baseline.cassette.usual and all(each.status == 0 for each in looks.values()):
                host.ask("mark", _AFTER_A_LOOK)
        except EOFError:
            pass  # The last look reports it.
        self._spent += time.monotonic() - began

    async def finish(self, requests: int, outcome: Outcome) -> None:
        # After a clean run, a command that fails is the user's mistake, and no damage.
        must_work = self._baseline.cassette.usual is None and not (outcome.exit_code or outcome.stopped)
        host = self._services.host
        try:
            ends = await asyncio.to_thread(self._ends)
        except EOFError:
            self._footprint.left_out.append("the run ended the process that reads its services")
            return
        host.end()
        for name, printed in ends.items():
            start = self._services.at_start(name)
            if printed.status == 0:
                self._keep(name, printed.output, requests)
            elif must_work:
                raise ReplayError(host.trouble(name, self._services.services[name], printed))
            elif printed.status is None:
                self._footprint.left_out.append(f"the `state` command of {name} {how_it_failed(printed)}")
            elif printed != start:
                why = one_line(printed.errors.decode("utf-8", "replace").strip().partition("\n")[0], 200)
                damage = Delta(Form.WHOLE, added=(f"damaged: {why or how_it_failed(printed)}",))
                self._add(Place(name, is_service=True), damage, requests)

    def _ends(self) -> dict[str, Printed]:
        if self._names:
            self._services.host.settle(_LAST_WRITES)
        return {name: self._services.host.state(name) for name in self._names}

    def _keep(self, name: str, output: bytes, requests: int) -> None:
        start = self._services.at_start(name)
        if self._last.get(name, start.output) == output:
            return
        self._last[name] = output
        before, after = (each.decode("utf-8", "backslashreplace") for each in (start.output, output))
        found = row_deltas(before, after, set(Words(self._baseline.trace).arguments))
        known = [place.table for place in self._footprint.history if place.is_service and place.path == name]
        for table in sorted({*found, *known}):
            self._add(Place(name, table, is_service=True), found.get(table), requests)

    def _add(self, place: Place, delta: Delta | None, requests: int) -> None:
        versions = self._footprint.history.setdefault(place, [])
        if not versions or versions[-1].delta != delta:
            versions.append(Version(requests, delta))
