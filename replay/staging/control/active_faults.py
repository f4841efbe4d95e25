"""The faults that are switched on, with their expiry, budget and kill switch. Safe on any thread."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from replay.errors import ReplayError
from replay.faults.mutation.spec import Spec, parse_spec
from replay.staging.control.messages import FaultOrder, FaultStatus
from replay.staging.control.registry import StopMark

MAX_FAULTS = 1000


class FaultsStopped(ReplayError):
    pass


class NotFound(ReplayError):
    pass


@dataclass(eq=False)
class Armed:
    """One fault that is switched on. Only `ActiveFaults` changes it."""

    id: int
    order: FaultOrder
    parsed: Spec | None
    """None for a mutated cassette's, whose edits need no code and may come from a plugin that is absent."""
    source: str
    since: float
    """When it was added, on the clock of `ActiveFaults`."""
    renewed: float
    firings: int = 0

    @property
    def spec(self) -> Spec:
        assert self.parsed
        return self.parsed

    @property
    def deadline(self) -> float:
        return min(self.since + self.order.expires, self.renewed + (self.order.lease or math.inf))


class ActiveFaults:
    def __init__(
        self,
        mark: StopMark,
        admit: Callable[[Spec, FaultOrder], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`admit` raises ReplayError for a fault that makes no sense on this server."""
        self.mark = mark
        self.clock = clock
        self.stopped = mark.is_set()
        self.firings = 0
        self._admit = admit
        self._armed: tuple[Armed, ...] = ()
        self._ids = itertools.count(1)
        self._lock = threading.RLock()

    def active(self) -> Sequence[Armed]:
        if self.stopped or not self._armed:
            return ()
        now = self.clock()
        return [each for each in self._armed if now < each.deadline and each.firings < each.order.budget]

    def holds(self, armed: Armed) -> bool:
        """Whether a firing that has begun, such as a stall, may go on."""
        return not self.stopped and armed in self._armed and self.clock() < armed.deadline

    def spend(self, armed: Armed) -> bool:
        """Takes one firing from the fault's budget. False means that it must not fire."""
        with self._lock:
            if not self.holds(armed) or armed.firings >= armed.order.budget:
                return False
            armed.firings += 1
            self.firings += 1
            return True

    def listed(self) -> tuple[FaultStatus, ...]:
        return tuple(map(self._status, self._armed))

    def add(self, order: FaultOrder) -> FaultStatus:
        spec = parse_spec(order.spec)
        self._admit(spec, order)
        with self._lock:
            if self.stopped:
                raise FaultsStopped("faults are stopped here. `replay control resume` allows them again.")
            kept = self._armed
            if len(kept) >= MAX_FAULTS:
                kept = tuple(each for each in kept if each.source != "api" or self.holds(each))
            if len(kept) >= MAX_FAULTS:
                raise ReplayError(f"the limit of {MAX_FAULTS:,} faults is reached. Remove some first.")
            armed = self._new(order, spec, "api")
            self._armed = (*kept, armed)
        return self._status(armed)

    def add_stored(self, order: FaultOrder) -> Armed:
        """Lists a fault whose edits a cassette holds."""
        with self._lock:
            self._armed = (*self._armed, armed := self._new(order, None, "cassette"))
            return armed

    def set_rules(self, faults: Iterable[tuple[FaultOrder, Spec]]) -> None:
        """Replaces the rules file's faults. One that is unchanged keeps its expiry and its count.

        Each order comes with its own spec, read and admitted, files of probes and all.
        """
        with self._lock:
            old = [each for each in self._armed if each.source == "rules"]
            rules = []
            for order, spec in faults:
                same = next((each for each in old if (each.order, each.spec) == (order, spec)), None)
                if same:
                    old.remove(same)
                rules.append(same or self._new(order, spec, "rules"))
            self._armed = (*rules, *(each for each in self._armed if each.source != "rules"))

    def renew(self, fault_id: int) -> FaultStatus:
        """A lease that has run out stays so."""
        with self._lock:
            armed = self._find(fault_id)
            if self.holds(armed):
                armed.renewed = self.clock()
            return self._status(armed)

    def remove(self, fault_id: int) -> FaultStatus:
        with self._lock:
            armed = self._find(fault_id)
            status = self._status(armed)
            self._armed = tuple(each for each in self._armed if each is not armed)
            return status

    def stop(self) -> None:
        """Faults are off even if this raises, which says that a restart would not know."""
        with self._lock:
            self.stopped = True
            self._armed = tuple(each for each in self._armed if each.source != "api")
            self.mark.set()

    def resume(self) -> None:
        with self._lock:
            self.mark.clear()
            self.stopped = False

    def _new(self, order: FaultOrder, spec: Spec | None, source: str) -> Armed:
        return Armed(next(self._ids), order, spec, source, self.clock(), self.clock())

    def _find(self, fault_id: int) -> Armed:
        for armed in self._armed:
            if armed.id == fault_id:
                return armed
        raise NotFound(f"there is no fault {fault_id}. `replay control list` shows them.")

    def _status(self, armed: Armed) -> FaultStatus:
        left = max(0.0, armed.deadline - self.clock())
        states = {"stopped": self.stopped, "spent": armed.firings >= armed.order.budget, "expired": not left}
        state = next((name for name, applies in states.items() if applies), "active")
        return FaultStatus(
            id=armed.id,
            order=armed.order,
            source=armed.source,
            state=state,
            firings=armed.firings,
            seconds_left=left,
        )
