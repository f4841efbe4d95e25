"""A policy, enforced on live tool calls."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.judge.checks.policy import Gate
from replay.settings.policy import Policy
from replay.staging.live.denied_calls import DeniedCalls
from replay.staging.live.run import Call, LiveRun
from replay.staging.live.sites import Sites
from replay.store.policies import append_audit, prepare_audit
from replay.trace.calls import tool_calls
from replay.trace.nature import Classed, Nature
from replay.trace.steps import Step, Trace
from replay.trace.verbs import is_read_name
from replay.traffic.cassette import Cassette
from replay.traffic.failure import Failure
from replay.traffic.http import Response


class Enforcement:
    def __init__(
        self, policies: Sequence[Policy], audit: str | None, sites: Sites, notice: Callable[[str], None]
    ) -> None:
        self._policies, self._audit, self._sites, self._notice = policies, audit, sites, notice
        self._denied: WeakKeyDictionary[LiveRun, DeniedCalls] = WeakKeyDictionary()
        if audit:
            prepare_audit(audit)

    def refusal(self, run: LiveRun, call: Call) -> Response | None:
        """What the agent gets in place of a call that is denied. Other traffic is not decided."""
        step = self._sites.step(run, call)
        gate = run.gate = run.gate or Gate(self._policies)
        denied = self._denied.setdefault(run, DeniedCalls(gate))
        if step.nature is Nature.MODEL:
            denied.model_asked(call, step.decoded)
        if not self._is_tool_call(run, step):
            return None
        named = replace(step, tool=_tool_name(step))
        rival = _denied_reading(step, denied, gate) if gate.permits(named) else None
        decision = gate.decide(rival or named)
        if rival:
            doubt = f"it may come from {rival.tool}, which the model has asked for: {decision.reason}"
            decision = replace(decision, reason=doubt)
        line = {"time": datetime.now(UTC).isoformat(), "run": run.tags.name, **decision.to_json()}
        try:
            if self._audit:
                append_audit([line], self._audit)
        except ReplayError as error:
            self._notice(f"Tool calls are denied, since they cannot be audited: {error}")
            return _denial(step, "the audit log cannot be written")
        return None if decision.allowed else _denial(step, decision.reason)

    def _is_tool_call(self, run: LiveRun, step: Step) -> bool:
        if step.nature is not Nature.READ:
            return step.nature is Nature.EFFECT
        # With the run's model calls beside it, a request for embeddings is known as the model's own.
        known = (each.step for each in run.calls if each.step)
        models = {each.request.address.netloc: each for each in known if each.nature is Nature.MODEL}
        return bool(tool_calls(Trace(Cassette(()), (*models.values(), step), (), {}, ())))


def _denied_reading(step: Step, denied: DeniedCalls, gate: Gate) -> Step | None:
    """A plain request does not say which call made it, and neither its place nor its values prove that."""
    if step.call:
        return None
    ties = (tie for tie in denied.open() if _may_make(tie.classed, step.apparent or step.classed))
    readings = (replace(step, tool=tie.tool, classed=tie.classed) for tie in ties)
    return next((each for each in readings if not gate.permits(each)), None)


def _may_make(call: Classed, request: Classed) -> bool:
    is_doubtful_read = request.nature is Nature.READ and request.is_by_name
    return call.nature is request.nature or call.is_guess or request.is_guess or is_doubtful_read


def _tool_name(step: Step) -> str:
    """A write must not pass under the name of a reading tool that merely was asked for at the time."""
    is_borrowed = not step.call and step.nature is Nature.EFFECT and is_read_name(step.tool)
    if step.tool and not is_borrowed:
        return step.tool
    return f"{step.request.method} {Redactor().request(step.request).path}"


def _denial(step: Step, reason: str) -> Response:
    return step.decoded.codec.error(step.request, Failure(403, message=f"Denied by policy: {reason}."))
