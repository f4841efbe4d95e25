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
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from replay.api.arguments import Command, check_service
from replay.api.baselines import prepare
from replay.api.options import agent_of
from replay.errors import ReplayError
from replay.judge.result import Result, Shortfall
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.playback.baseline import Baseline
from replay.pytest_plugin.body import raise_outcome, run_in_fork
from replay.pytest_plugin.marking import Marking, explained
from replay.report.result import failure_message
from replay.runner.inprocess.calling import Work, pass_on
from replay.runner.inprocess.forking import Forks
from replay.runner.inprocess.recording import record_call
from replay.runner.loops import wait_for, wait_in_thread
from replay.runner.record import Recording, record
from replay.runner.replaying import Agent
from replay.runner.sandbox import without_namespaces
from replay.runner.trial import try_edits
from replay.settings.services import Service
from replay.store.cassettes import load
from replay.store.files import AnyPath
from replay.store.files import explained as explained_file
from replay.store.settings import load_settings
from replay.store.starts import move_start
from replay.traffic.edit import Edit

_SHORTFALLS = {
    Shortfall.NOT_FIRED: ["The agent never met the fault, so the run proves nothing."],
    Shortfall.STRAYED: [
        "The agent does not do what was recorded. If that is meant, use --replay-record=all."
    ],
    Shortfall.UNDECIDED: ["The run is undecided, so it proves nothing."],
    Shortfall.FAILS: [],
}
_UNPROVEN = "This was a run with no fault. The test must pass without its fault before that is tried."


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
        self._raised: BaseException | None = None
        self._forks: Forks | None = None

    def run(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        stdin: bytes = b"",
        contain: bool = True,
        inbound: str | None = None,
        client: Callable[[str], object] | None = None,
    ) -> Result:
        """The agent is a command. `stdin`, `inbound` and `client` are only for recording."""
        __tracebackhide__ = True
        marking, self._forks, self._raised = self._marking, None, None
        contain = contain and marking.contain
        agent = agent_of(command, {"env": env, "cwd": cwd, "timeout": marking.timeout, "contain": contain})
        agent = agent.with_answers_of(marking.cassette)

        def recorded() -> Recording:
            path, ca = marking.cassette, marking.upstream_ca
            check_service(inbound, client)
            if inbound is None and path.exists() and load(path).inbound:
                raise ReplayError(f"{path} is the recording of a service. Give `inbound` and `client`.")
            return record(
                agent.command,
                path,
                upstream_ca=ca,
                env=agent.env,
                cwd=cwd,
                stdin=stdin,
                echo=False,
                services=self._services(),
                inbound=inbound,
                client=client,
            )

        subject = _Subject(recorded, lambda baseline, edits: wait_for(try_edits(agent, baseline, edits)))
        return self._passed(self._result(subject))

    def call(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Result:
        """The agent is a function. An async one gets an event loop of its own."""
        __tracebackhide__ = True

        def work() -> object:
            answer = function(*args, **kwargs)
            return wait_for(answer) if inspect.iscoroutine(answer) else answer

        with self._in_process(work, work, *args, *kwargs.values()) as subject:
            return self._passed(self._result(subject))

    async def call_async(
        self, function: Callable[..., Coroutine[Any, Any, object]], /, *args: object, **kwargs: object
    ) -> Result:
        """The agent is an async function, and runs on the test's own event loop, or a fork's copy of it."""
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        if not isinstance(loop, asyncio.BaseEventLoop):
            why = "this event loop's connections would bypass Replay. Use asyncio's own, or `replayer.run`."
            pytest.fail(f"Error: {why}", pytrace=False)

        async def ended() -> object:
            try:
                return await function(*args, **kwargs)
            except SystemExit as leaving:  # Raised in a task, it would end the test's loop.
                return leaving

        def here() -> object:
            answer = asyncio.run_coroutine_threadsafe(ended(), loop).result()
            if isinstance(answer, SystemExit):
                raise answer
            return answer

        def in_fork() -> object:
            return loop.run_until_complete(function(*args, **kwargs))

        with self._in_process(here, in_fork, *args, *kwargs.values()) as subject:
            return self._passed(await asyncio.to_thread(self._result, subject))

    def surround(self, item: pytest.Item, body: Work) -> None:
        """The agent is the test's body, which fails as ever if it raises."""
        __tracebackhide__ = True
        with self._in_process(body, partial(run_in_fork, item, body)) as subject:
            result = self._result(subject)
        if not (isinstance(self._raised, Exception) and result.verdict is Verdict.CRASH):
            self._passed(result)
        if self._raised:
            for note in (*[_UNPROVEN] * result.is_unproven, *self._doubts(result)):
                self._raised.add_note(note)
            raise self._raised

    @contextmanager
    def _in_process(self, here: Work, in_fork: Work, *given: object) -> Iterator[_Subject]:
        """The fork is made first, so that no replay sees what a recording does to the test's objects."""
        __tracebackhide__ = True
        marking, texts = self._marking, [str(each) for each in given]
        env, cwd = dict(os.environ), os.getcwd()

        def replayed(baseline: Baseline, edits: Sequence[Edit]) -> Result:
            if any(edit.stdin is not None for edit in edits):
                raise ReplayError("this fault changes the agent's input, which only `replayer.run` can do.")
            if marking.contain and sys.platform != "linux":
                raise without_namespaces(f"this is {sys.platform}")
            agent = Agent((), env, cwd, marking.timeout, marking.contain, forker=forks.start)
            agent = agent.with_answers_of(marking.cassette)
            # In a thread, since `asyncio.run` would unset the event loop that the test may have.
            result = wait_in_thread(try_edits(agent, baseline, edits))
            error, outcome = forks.take_error(), result.outcome
            self._raised = error if outcome and outcome.exit_code == 1 else None
            if outcome:
                pass_on(outcome.stdout, outcome.stderr)
            return result

        with explained():
            services = self._services()
        with explained(), Forks.open(in_fork, [each.port for each in services.values()]) as forks:
            self._forks = forks
            yield _Subject(
                lambda: record_call(here, marking.cassette, texts, marking.upstream_ca, services),
                replayed,
            )

    def _services(self) -> Mapping[str, Service]:
        return load_settings(self._marking.config).services

    def _doubts(self, result: Result) -> list[str]:
        """What a fork lacks, where that may be why a run went wrong."""
        is_faults_doing = result.fired and not result.strayed and result.verdict is not Verdict.HANG
        return [] if self._forks is None or is_faults_doing else self._forks.differences()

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
                return judge(baseline, baseline.cassette)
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
        fail_on = self._marking.fail_on
        raise_outcome(self._raised)
        if shortfall := result.shortfall(fail_on, excuses=fail_on is None):
            message = failure_message(result, *_SHORTFALLS[shortfall], *self._doubts(result))
            pytest.fail(message.lstrip(), pytrace=False)
        return result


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
