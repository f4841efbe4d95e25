"""An experiment against a recording, on the virtual clock."""

import time
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.result import Result
from replay.judge.verdict import CLEAN
from replay.playback.baseline import Baseline
from replay.runner.driver import Driver, Job
from replay.runner.proving import Proof, prove
from replay.runner.replaying import Agent, time_limit
from replay.settings.schema import Settings
from replay.staging.experiments import timeline
from replay.staging.experiments.judging import Report, checks, never_started, report, tripped, unsteady
from replay.staging.experiments.metrics import Window
from replay.staging.experiments.pauses import WaitMeter
from replay.staging.experiments.plan import Plan
from replay.staging.experiments.webhook import Webhook
from replay.store.rules import load_faults
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit

ALERT_VARIABLE = "REPLAY_ALERT_URL"
_MODE = "offline"
_PLAIN_RUNS = 3
_REAL_SECONDS_A_STAGE = 20


class OfflineExperiment:
    """Making one checks that every stage fits the recording."""

    def __init__(self, plan: Plan, cassette: Cassette, settings: Settings) -> None:
        self.plan, self._experiment = plan, plan.experiment
        ignored = (*settings.effects.ignored, f"*{timeline.ALERT_PATH}")
        effects = settings.effects.model_copy(update={"ignored": ignored})
        self._baseline = Baseline(cassette, settings.model_copy(update={"effects": effects}))
        self._mutator = Mutator(self._baseline.trace)
        models = (step.decoded.model for step in self._baseline.trace.model_steps)
        self._primary = self._experiment.primary_model or next(models, "")
        for index, stage in enumerate(self._experiment.fault):
            try:
                self._mutator.edits(load_faults([stage.spec(self._primary)]))
            except ReplayError as error:
                raise plan.stage_error(index, "", str(error)) from error

    async def run(self, agent: Agent, webhook: Webhook) -> Report:
        # Port 0 is nobody's: the post reaches Replay as the agent's proxy, or nothing at all.
        agent = replace(agent, env={**agent.env, ALERT_VARIABLE: f"http://127.0.0.1:0{timeline.ALERT_PATH}"})
        proof = await prove(agent, self._baseline, rehearse=True)
        # On the virtual clock a run may sit out every fault. In real time that would take too long.
        usual = time_limit(self._baseline, ())
        patient = usual + self._experiment.settle + sum(stage.duration for stage in self._experiment.fault)
        job = Job(
            replace(agent, timeout=agent.timeout or patient),
            proof.baseline,
            fast=not proof.failure,
            rehearsal=proof.rehearsal,
        )
        async with aclosing(Driver(job)) as driver:
            made = await self._conduct(driver, agent.timeout or usual, proof, webhook)
        models = sorted({*made.models, *timeline.model_versions(self._baseline.trace)})
        return replace(
            made, models=tuple(models), notes=(*dict.fromkeys((*proof.notes, *driver.notes)), *made.notes)
        )

    async def _conduct(self, driver: Driver, plain_limit: float, proof: Proof, webhook: Webhook) -> Report:
        plan, experiment, is_fast = self.plan, self._experiment, await driver.is_fast()

        async def tried(edits: tuple[Edit, ...]) -> Result:
            return await (driver.result(edits, 0) if is_fast else driver.plain_result(edits, 0, plain_limit))

        count = experiment.runs if is_fast else min(experiment.runs, _PLAIN_RUNS)
        spacing = experiment.fault[0].duration / count
        # Runs under a fault are measured against a clean one on the same clock.
        meter = WaitMeter()
        clean, clean_waits = (proof.failure, {}) if proof.failure else await meter.measure(partial(tried, ()))
        usual = (timeline.summary("baseline", 0.0, clean, clean_waits, clean_waits),)
        alerts = () if experiment.alerts else None
        baseline = Window(usual, spacing, usual, alerts, experiment.fallback_model)
        if clean.verdict not in CLEAN:
            reason = f"the recording does not replay without a fault ({clean.verdict}: {clean.summary})"
            return replace(never_started(plan, _MODE, baseline, reason), baseline_is_broken=True)
        if reason := unsteady(experiment, baseline):
            return never_started(plan, _MODE, baseline, reason)
        # An alert that also fires without a fault has detected nothing.
        standing = {firing.name for firing in timeline.firings(clean.cassette, 0.0)}
        webhook.send("start", experiment.hypothesis)
        window, trip, skipped = replace(baseline, runs=(), seconds=0.0), None, 0
        began: dict[int, float] = {}
        for number, slot in enumerate(timeline.slots(experiment.fault, self._primary, count), 1):
            spent = time.monotonic() - began.setdefault(slot.stage, time.monotonic())
            if spent > _REAL_SECONDS_A_STAGE * max(1, count / 10):
                skipped += 1
                continue
            edits = self._mutator.edits(load_faults(slot.specs), number)
            result, waited = await meter.measure(partial(tried, edits))
            run = timeline.summary(f"run-{number}", slot.start, result, waited, clean_waits)
            window = replace(window, runs=(*window.runs, run), seconds=window.seconds + spacing)
            if fired := [f for f in timeline.firings(result.cassette, slot.start) if f.name not in standing]:
                window = replace(window, alerts=(*(window.alerts or ()), *fired))
            if trip := tripped(checks(experiment, window, baseline)):
                break
        notes = (f"Runs were slow in real time, so {skipped} of them were left out.",) if skipped else ()
        return replace(report(plan, _MODE, window, baseline, trip), notes=notes)
