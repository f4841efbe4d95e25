"""Records if the mode says so, replays, and fails the test with the decision diff."""

import asyncio
import inspect
import os
import sys
import time
import warnings
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from replay.api.arguments import Command
from replay.api.baselines import prepare
from replay.api.options import agent_of
from replay.checks.assess import assess
from replay.checks.excuse import is_excused
from replay.comparison.result import Result
from replay.comparison.verdict import CLEAN, Verdict
from replay.errors import ReplayError
from replay.model.edit import Edit
from replay.playback.baseline import Baseline
from replay.pytest_plugin.marking import Marking, explained
from replay.report.failure import failure_message
from replay.runner.inprocess.calling import Work
from replay.runner.inprocess.running import record_call, replay_call
from replay.runner.loops import wait_for
from replay.runner.proving import proof_from
from replay.runner.record import Recording, record
from replay.runner.trial import try_edits
from replay.store.cassettes import load
from replay.store.files import AnyPath
from replay.store.files import explained as explained_file
from replay.store.settings import load_settings
from replay.store.starts import move_start

_UNDECIDED = {
    Verdict.NEEDS_MODEL: "The agent left the recording, so the run proves nothing.",
    Verdict.NOT_FIRED: "The agent never met the fault, so the run proves nothing.",
}


@dataclass(frozen=True)
class _Subject:
    """The two things that are done with an agent, be it a command or a function."""

    record: Callable[[], Recording]
    replay: Callable[[Baseline, Sequence[Edit]], Result]


class Replayer:
    """Each method returns the `Result`, or fails the test."""

    def __init__(self, marking: Marking, session_began: float) -> None:
        self.has_run = False
        self._marking, self._began = marking, session_began
        self._raised: Exception | None = None

    def run(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        stdin: bytes = b"",
        contain: bool = True,
    ) -> Result:
        """The agent is a command. `stdin` is for recording; a replay gives it the recorded input."""
        __tracebackhide__ = True
        marking = self._marking
        agent = agent_of(command, {"env": env, "cwd": cwd, "timeout": marking.timeout, "contain": contain})

        def recorded() -> Recording:
            path, ca = marking.cassette, marking.upstream_ca
            return record(
                agent.command, path, upstream_ca=ca, env=agent.env, cwd=cwd, stdin=stdin, echo=False
            )

        subject = _Subject(recorded, lambda baseline, edits: wait_for(try_edits(agent, baseline, edits)))
        return self._passed(self._result(subject))

    def call(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Result:
        """The agent is a function. An async one gets an event loop of its own."""
        __tracebackhide__ = True

        def work() -> object:
            answer = function(*args, **kwargs)
            return wait_for(answer) if inspect.iscoroutine(answer) else answer

        return self._passed(self._result(self._in_process(work, *args, *kwargs.values())))

    async def call_async(
        self, function: Callable[..., Coroutine[Any, Any, object]], /, *args: object, **kwargs: object
    ) -> Result:
        """The agent is an async function, and runs on the test's own event loop."""
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        if not isinstance(loop, asyncio.BaseEventLoop):
            pytest.fail("Error: this event loop's connections would bypass Replay. Use asyncio's own.", False)

        async def ended() -> object:
            try:
                return await function(*args, **kwargs)
            except SystemExit as leaving:  # Raised in a task, it would end the test's loop.
                return leaving

        def work() -> object:
            answer = asyncio.run_coroutine_threadsafe(ended(), loop).result()
            if isinstance(answer, SystemExit):
                raise answer
            return answer

        subject = self._in_process(work, *args, *kwargs.values())
        return self._passed(await asyncio.to_thread(self._result, subject))

    def surround(self, body: Work) -> None:
        """The agent is the test's body, which fails as ever if it raises."""
        __tracebackhide__ = True
        result = self._result(self._in_process(body))
        if self._raised and result.verdict is Verdict.CRASH:
            raise self._raised
        self._passed(result)
        if self._raised:
            raise self._raised

    def _in_process(self, work: Work, *given: object) -> _Subject:
        marking = self._marking

        def replayed(baseline: Baseline, edits: Sequence[Edit]) -> Result:
            if baseline.cassette.outcome is None and edits:
                if (proof := proof_from(baseline, [replayed(baseline, ()).cassette])).failure:
                    return proof.failure
                baseline = proof.baseline
            done = replay_call(work, baseline, edits, marking.timeout)
            self._raised = done.error
            return assess(baseline, done.run)

        texts = [str(each) for each in given]
        return _Subject(lambda: record_call(work, marking.cassette, texts, marking.upstream_ca), replayed)

    def _result(self, subject: _Subject) -> Result:
        self.has_run, marking = True, self._marking
        with explained():
            is_fresh = marking.record_mode != "none" and self._record_if_due(subject)
            if not marking.cassette.exists():
                raise ReplayError(
                    f"{marking.cassette} does not exist. To record it, run pytest with --replay-record=once."
                )
            baseline, edits = self._prepared(marking.faults)
            if is_fresh and not edits:
                return assess(baseline, baseline.cassette)
            return subject.replay(baseline, edits)

    def _prepared(self, faults: Sequence[str]) -> tuple[Baseline, tuple[Edit, ...]]:
        marking = self._marking
        return prepare(marking.cassette, faults, marking.seed, load_settings(marking.config, marking.checks))

    def _record_if_due(self, subject: _Subject) -> bool:
        path = self._marking.cassette
        with _locked(path.parent):
            if path.exists() and not self._is_stale(subject):
                return False
            self._raised = None
            recording = subject.record()
            outcome = recording.cassette.outcome
            if not recording.path.samefile(path):
                raise ReplayError(" ".join(recording.warnings))
            if outcome and (outcome.exit_code or outcome.stopped):
                # Left in place, it would be the baseline of every later run.
                failed = path.replace(path.with_suffix(".failed.cassette"))
                move_start(path, failed)
                raise ReplayError(f"the agent exited with {outcome.exit_code}. That run is in {failed}.")
        for warning in recording.warnings:
            warnings.warn(warning, stacklevel=1)
        return True

    def _is_stale(self, subject: _Subject) -> bool:
        """One that this session recorded never is, however many cases and workers share it."""
        mode = self._marking.record_mode
        if mode == "once":
            return False
        cassette = load(self._marking.cassette)
        if cassette.edits:
            raise ReplayError(f"{self._marking.cassette} is a mutant, which recording would destroy.")
        if self._began <= cassette.created <= time.time():
            return False
        return mode == "all" or subject.replay(self._prepared(())[0], ()).verdict is Verdict.NEEDS_MODEL

    def _passed(self, result: Result) -> Result:
        __tracebackhide__ = True
        fail_on, verdict = self._marking.fail_on, result.verdict
        if result.cassette.edits and not result.fired:
            reasons = [_UNDECIDED[Verdict.NOT_FIRED]]
        elif result.strayed or (not result.fired and verdict not in CLEAN):
            reasons = ["The agent does not do what was recorded. If that is meant, use --replay-record=all."]
        elif fail_on is None and verdict in _UNDECIDED:
            reasons = [_UNDECIDED[verdict]]
        elif result.fails_under(fail_on) and not (fail_on is None and is_excused(result)):
            reasons = []
        else:
            return result
        pytest.fail(failure_message(result, *reasons).lstrip(), pytrace=False)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The folder itself is locked, which leaves no file behind."""
    if sys.platform == "win32":
        raise ReplayError("Replay cannot record a test on Windows. Run it under WSL.")
    import fcntl

    with explained_file("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
