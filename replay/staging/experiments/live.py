"""An experiment on a running proxy or server. Its faults are leased, so they end if this process does."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from replay.errors import ReplayError
from replay.staging.control.client import ControlClient
from replay.staging.control.messages import ExperimentStatus, FaultOrder
from replay.staging.control.transport import ControlError
from replay.staging.experiments.conditions import parse_condition
from replay.staging.experiments.judging import Check, Report, checks, never_started, report, tripped, unsteady
from replay.staging.experiments.metrics import ALERT, Firing, Window
from replay.staging.experiments.plan import Plan, Stage
from replay.staging.experiments.traffic import Traffic
from replay.staging.experiments.webhook import WEBHOOK_SECONDS, Webhook
from replay.staging.runs import RunState, RunSummary, RunTags
from replay.staging.scopes import Scope
from replay.traffic.http import Headers
from replay.traffic.text import one_line

LEASE_SECONDS = 3.0
_POLL_SECONDS = 0.25
_MODE = "live"


class _Abort(Exception):
    pass


class LiveExperiment:
    def __init__(self, plan: Plan, client: ControlClient, command: Sequence[str], webhook: Webhook) -> None:
        self._plan, self._experiment, self._client, self._webhook = plan, plan.experiment, client, webhook
        status = client.status()
        if status.stopped:
            raise ReplayError(
                f"faults are stopped at {client.url}. `replay control resume` allows them again."
            )
        self._skew = status.now - time.time()
        self._traffic = Traffic(command, status.url, client.url)
        self._scopes = [self._experiment.scopes[stage.scope] for stage in self._experiment.fault]
        self._seen: dict[tuple[str, float], RunSummary] = {}
        self._began = self._polled = self._now()
        self._injected = self._rolled_back = float("inf")
        self._window = self._baseline = Window((), 1.0, ())
        self._trip: Check | None = None
        self._shown = ExperimentStatus(id=self._experiment.id, hypothesis=self._experiment.hypothesis)
        self._reason = ""

    def run(self) -> Report:
        try:
            with contextlib.closing(self._traffic):
                self._measure_baseline()
                if reason := self._reason_not_to_start():
                    made = never_started(self._plan, _MODE, self._baseline, reason)
                else:
                    made = self._inject()
        except (ReplayError, KeyboardInterrupt) as error:
            self._conclude("aborted", (), str(error) or "it was interrupted")
            raise
        self._conclude(made.result, made.checks, made.aborted or "; ".join(made.problems))
        return made

    def _measure_baseline(self) -> None:
        for _ in self._ticks(self._experiment.baseline):
            self._publish("baseline", ())
            self._traffic.keep_going()
            self._poll()
        runs = tuple(run for run in self._runs(self._began) if run.state is not RunState.OPEN)
        has_source = self._experiment.alerts or self._client.alerts()
        seconds, alerts = self._now() - self._began, () if has_source else None
        self._baseline = Window(runs, seconds, runs, alerts, self._experiment.fallback_model)
        self._window = replace(self._baseline, runs=())

    def _reason_not_to_start(self) -> str:
        if not self._baseline.runs:
            return "no fault was started, since no run in the scope finished while the baseline was measured"
        for each in checks(self._experiment, self._baseline, self._baseline):
            if each.part == "abort_if" and each.gap:
                return f"no fault was started, since `{each.expression}` could never trip: {each.gap}"
        return unsteady(self._experiment, self._baseline)

    def _inject(self) -> Report:
        orders = [self._checked_order(index, stage) for index, stage in enumerate(self._experiment.fault)]
        self._notify("start", self._experiment.hypothesis)
        self._injected, aborted = self._now(), ""
        try:
            for number, order in enumerate(orders, 1):
                self._hold(order, f"fault {number} of {len(orders)}")
        except (_Abort, ControlError) as reason:
            aborted = str(reason).rstrip(".")
        except KeyboardInterrupt:
            aborted = "it was interrupted"
        self._rolled_back = self._now()
        if aborted:
            self._reason = aborted
            self._notify("abort", aborted)
        problems: tuple[str, ...] = ()
        try:
            if not aborted or self._trip:
                self._settle()
                self._window = replace(self._window, runs=tuple(map(_given_up, self._window.runs)))
        except (ControlError, KeyboardInterrupt) as error:
            problems = (f"the runs were not watched to their end ({str(error) or 'interrupted'})",)
        made = report(self._plan, _MODE, self._window, self._baseline, self._trip)
        return replace(made, aborted=aborted, problems=(*made.problems, *problems))

    def _checked_order(self, index: int, stage: Stage) -> FaultOrder:
        """The server is shown each fault for no run at all, so that a later stage cannot be refused."""
        firsts = Counter(run.models[0] for run in self._baseline.runs if run.models)
        primary = self._experiment.primary_model or max(firsts, key=firsts.__getitem__, default="")
        order = FaultOrder(
            spec=str(stage.spec(primary)),
            scope=self._scopes[index],
            expires=stage.duration,
            lease=LEASE_SECONDS,
            budget=stage.budget,
        )
        try:
            self._client.remove(self._client.add(order.model_copy(update={"scope": Scope(percent=0)})).id)
        except ControlError as error:
            raise self._plan.stage_error(index, "", str(error)) from error
        return order

    def _hold(self, order: FaultOrder, phase: str) -> None:
        ends = self._now() + order.expires
        fault = self._client.add(order)
        try:
            for _ in self._ticks(order.expires):
                self._traffic.keep_going()
                if trip := tripped(self._watch(phase)):
                    self._trip = trip
                    raise _Abort(f"`{trip.expression}` tripped at {trip.reading}")
                if self._client.status().stopped:
                    raise _Abort("the kill switch was thrown")
                if self._client.renew(fault.id).state == "expired" and self._now() < ends:
                    raise _Abort("the fault's lease ran out")
        finally:
            # If this fails, the lease ends the fault.
            with contextlib.suppress(ControlError):
                self._client.remove(fault.id)

    def _settle(self) -> None:
        """Waits for the runs that are under way, and for an alert that could still be in time."""
        due = [parse_condition(each) for each in self._experiment.verify]
        last_alert = self._injected + max((each.within or 0 for each in due), default=0)
        for _ in self._ticks(max(self._experiment.settle, last_alert - self._now())):
            is_busy = self._traffic.is_busy
            unmet = (each for each in self._watch("verify") if each.part == "verify" and each.is_refuted)
            awaits_alert = any(parse_condition(each.expression).metric == ALERT for each in unmet)
            is_open = is_busy or any(run.state is RunState.OPEN for run in self._window.runs)
            if not is_open and not (awaits_alert and self._now() < last_alert):
                return

    def _watch(self, phase: str) -> tuple[Check, ...]:
        self._poll()
        runs = [run for run in self._runs(self._injected) if run.started < self._rolled_back]
        if any(scope.headers for scope in self._scopes):
            # A summary holds no headers, so the fault itself has to show who is in such a scope.
            runs = [run for run in runs if run.faults]
        # Over a moment, the first run alone would look like a surge in spending.
        shortest = self._baseline.seconds * min(1, 3 / len(self._baseline.runs))
        seconds = max(min(self._now(), self._rolled_back) - self._injected, shortest)
        self._window = replace(self._window, runs=tuple(runs), seconds=seconds, alerts=self._alerts())
        measured = checks(self._experiment, self._window, self._baseline)
        self._publish(phase, measured)
        return measured

    def _alerts(self) -> tuple[Firing, ...] | None:
        """One that was firing already has detected nothing."""
        alerts = self._client.alerts()
        before = {(a.name, str(a.labels)): a.status for a in alerts if a.received < self._injected}
        fired = tuple(
            Firing(alert.name, alert.received - self._injected)
            for alert in alerts
            if alert.received >= self._injected
            and alert.status == "firing"
            and before.get((alert.name, str(alert.labels))) != "firing"
        )
        return fired if alerts or self._experiment.alerts else None

    def _poll(self) -> None:
        waiting = [run.ended for run in self._seen.values() if run.state is RunState.OPEN]
        since, self._polled = min([self._polled, *waiting]) - 1, self._now()
        for run in self._client.runs(since):
            tags = RunTags(run.name, run.task, run.tenant)
            if any(scope.takes(tags, Headers.of(scope.headers.items())) for scope in self._scopes):
                self._seen[run.name, run.started] = run
            elif self._is_wasted(run):
                raise ReplayError(
                    f"the command's runs are outside the experiment's scope ({self._scopes[0]}). "
                    "Have it send Replay-Tenant or Replay-Task, or use the scope {percent: 100}."
                )

    def _is_wasted(self, run: RunSummary) -> bool:
        """For a run outside every scope. Chance may leave one out, but a missing header leaves out all."""
        by_chance = any(scope.percent < 100 for scope in self._scopes)
        return self._traffic.made(run) and run.state is not RunState.OPEN and not by_chance

    def _runs(self, since: float) -> list[RunSummary]:
        """Those that began since then, or were under way and met a fault."""
        runs = (r for r in self._seen.values() if r.started >= since or (r.faults and r.ended >= since))
        return [self._traffic.informed(run) for run in runs]

    def _publish(self, phase: str, measured: Sequence[Check], lease: float | None = LEASE_SECONDS) -> None:
        bands = tuple(each.band() for each in measured)
        news = {"phase": phase, "metrics": bands, "reason": one_line(self._reason, 1000), "lease": lease}
        self._shown = self._shown.model_copy(update=news)
        self._client.publish(self._shown)

    def _conclude(self, result: str, measured: Sequence[Check], reason: str) -> None:
        self._reason = reason
        with contextlib.suppress(ControlError):
            self._publish(result, measured, lease=None)

    def _notify(self, event: str, detail: str) -> None:
        """A slow webhook must not make the experiment look lost."""
        with contextlib.suppress(ControlError):
            self._client.publish(self._shown.model_copy(update={"lease": LEASE_SECONDS + WEBHOOK_SECONDS}))
        self._webhook.send(event, detail)

    def _now(self) -> float:
        """On the server's clock, which times the runs and alerts."""
        return time.time() + self._skew

    def _ticks(self, seconds: float) -> Iterator[None]:
        end = time.monotonic() + seconds
        yield
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(_POLL_SECONDS, left))
            yield


def _given_up(run: RunSummary) -> RunSummary:
    return replace(run, state=RunState.ORPHANED) if run.state is RunState.OPEN else run
