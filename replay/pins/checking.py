"""Whether a pinned finding is fixed. Only a run that met the trouble and was seen to its end can say so."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from replay.api.arguments import Command
from replay.api.options import agent_of
from replay.errors import ReplayError
from replay.judge.result import Result, Shortfall
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.pins.effects import incident_rules, mismatch
from replay.playback.baseline import Baseline
from replay.playback.questions import Use
from replay.report.repeat import run_command
from replay.report.result import failure_message
from replay.runner.loops import wait_for
from replay.runner.proving import prove, replays
from replay.runner.replaying import Agent
from replay.runner.trial import try_on
from replay.settings.pin import Pin, RightEffect
from replay.store.cassettes import load
from replay.store.files import AnyPath
from replay.store.pins import PinFiles, load_pin
from replay.store.settings import load_settings
from replay.traffic.edit import Edit

_SET_BY_PYTEST = ("PYTEST_CURRENT_TEST", "PYTEST_VERSION")
_IF_STALE = "If it changed on purpose, run `replay record --update`."
_NOT_TRIED = "It never met the fault, which is tried only after two clean runs."
_UNDECIDED = (
    "The agent left the recording, so nothing shows that it is fixed. To pass, it must keep to the recorded "
    "requests, tell the model that the tool failed, or give up and exit non-zero."
)


def check_pin(
    pin: AnyPath,
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: AnyPath | None = None,
    services: AnyPath | None = None,
) -> Result:
    """Replay a pin to the agent, offline. Unless it is fixed, raises AssertionError with the diff.

    `services` is a file of settings, of which only that key is used. A pin itself names no command.
    """
    __tracebackhide__ = True
    files = PinFiles.of(pin)
    pinned, cassette = load_pin(files), load(files.cassette)
    if cassette.cut or not cassette.exchanges or (pinned.passes and not cassette.edits):
        raise ReplayError(f"{files.cassette} is not the cassette that was pinned. Restore it, or pin again.")
    needed = load_settings(services).services if services else {}
    baseline = Baseline(cassette, pinned.settings.model_copy(update={"services": needed}))
    if env is None:
        # Some libraries act otherwise under pytest, and the campaign did not run there.
        env = {name: value for name, value in os.environ.items() if name not in _SET_BY_PYTEST}
    agent = agent_of(command, {"env": env, "cwd": cwd, "timeout": pinned.timeout, "contain": pinned.contain})
    agent = agent.with_answers_of(files.cassette)
    if pinned.effects is not None:
        result, reasons = wait_for(_check_incident(agent, baseline, pinned.effects))
    else:
        result, reasons = wait_for(_check_finding(agent, baseline, cassette.edits, pinned))
    is_open = result.verdict in (Verdict.NEEDS_MODEL, Verdict.EXPOSED)
    if reasons and is_open and bool(result.fired) is (pinned.effects is None):
        asking = run_command(str(files.cassette), (), 0, agent, None, ["--live"])
        reasons.append(
            f"If the model is meant to decide, run this once and commit {files.continuations}: {asking}"
        )
    if reasons:
        raise AssertionError(
            failure_message(result, f"{files.name} was pinned for {pinned.summary}", *reasons)
        )
    return result


async def _check_finding(
    agent: Agent, baseline: Baseline, edits: Sequence[Edit], pinned: Pin
) -> tuple[Result, list[str]]:
    # An agent that always gives up would come through any fault.
    proof = await prove(agent, baseline)
    clean = judge(proof.baseline, (proof.failure or proof.runs[0]).cassette)
    if not replays(clean) or clean.failed_checks:
        return clean, [f"With no fault, the agent does not do what was recorded. {_IF_STALE}", _NOT_TRIED]
    result = await try_on(agent, proof.baseline, edits)
    return result, list(_finding_troubles(result, pinned))


async def _check_incident(
    agent: Agent, baseline: Baseline, right: Sequence[RightEffect]
) -> tuple[Result, list[str]]:
    """The agent is meant to differ from this recording, so a run is clean if it does what is right."""
    rules = incident_rules(right)

    def checked(run: Result) -> tuple[Result, list[str]]:
        result = judge(run.alignment.baseline, run.cassette, rules)
        return result, list(_incident_troubles(result, right))

    proof = await prove(agent, baseline, lambda run: not checked(run)[1])
    if proof.failure and (agent.fallback.can_answer or proof.failure.alignment.run.was_ended):
        # The fix itself may be what the model is told of, with no fault before it.
        agent = replace(agent, fallback=replace(agent.fallback, stand_in=Use.ALWAYS))
        return checked(await try_on(agent, proof.baseline, ()))
    return checked(proof.failure or proof.runs[0])


def _finding_troubles(result: Result, pinned: Pin) -> Iterator[str]:
    passes = [*pinned.passes, *[Verdict.PARTIAL] * (Verdict.SAFE_STOP in pinned.passes)]
    shortfall = result.shortfall(set(Verdict).difference(passes), excuses=True)
    if shortfall in (Shortfall.NOT_FIRED, Shortfall.STRAYED):
        yield f"The agent never met the fault, so nothing shows that it is fixed. {_IF_STALE}"
    elif shortfall and result.verdict is Verdict.NEEDS_MODEL:
        yield _UNDECIDED
    elif shortfall and result.verdict not in passes:
        wanted = " or ".join(dict.fromkeys(passes))
        yield f"It is not fixed: the verdict is {result.verdict}, not {wanted}."
    elif shortfall:
        yield f"It is not fixed: the check {result.failed_checks[0].name} fails."


def _incident_troubles(result: Result, right: Sequence[RightEffect]) -> Iterator[str]:
    if result.verdict is Verdict.NEEDS_MODEL:
        yield _UNDECIDED
    elif result.shortfall(None, excuses=False) and not _stops_at_what_is_right(result, right):
        yield f"It is not fixed: {result.summary}."
    elif not _met_the_incident(result, right):
        yield "The agent never came to where the incident began, so nothing shows that it is fixed."


def _stops_at_what_is_right(result: Result, right: Sequence[RightEffect]) -> bool:
    """The fix refuses the wrong write, so the stand-in gives up, and nothing that is right is missing."""
    is_stopped = result.verdict in (Verdict.SAFE_STOP, Verdict.PARTIAL) and bool(result.assumed)
    is_right = not mismatch(result.alignment.run.writes, right).changes
    return is_stopped and is_right and not result.failed_checks


def _met_the_incident(result: Result, right: Sequence[RightEffect]) -> bool:
    """Whether it got the model's last answer before the first wrong write."""
    trace = result.alignment.baseline.trace
    met = {pair.recorded.number for pair in result.alignment.pairs if pair.recorded}
    first_wrong = min((effect.number for effect in mismatch(trace.writes, right).wrong), default=0)
    leading = [step.number for step in trace.model_steps if step.number < first_wrong]
    return leading[-1] in met if leading else bool(met)
