"""Record one run of an agent."""

import asyncio
import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from replay.agent.runs import announced
from replay.agent.tool import Run
from replay.errors import ReplayError
from replay.runner.backing.recording import really_running
from replay.runner.environment import agent_environment
from replay.runner.keeping import Keeping
from replay.runner.loops import wait_for
from replay.runner.proxy.authority import Authority
from replay.runner.proxy.recording.destination import Destination
from replay.runner.proxy.recording.process import Plan, RecordingProxy, Report
from replay.runner.proxy.recording.route import Route
from replay.runner.sandbox import Sandbox
from replay.runner.service.folder import following_context
from replay.runner.service.recording import GRACE_SECONDS, ServiceRecording, Talk
from replay.settings.services import Service
from replay.store.cassettes import load
from replay.store.files import AnyPath, refuse_overwrite
from replay.store.kinds import CASSETTE
from replay.store.starts import belongs_to, hide_from_git, remove_start, start_beside, with_start_beside
from replay.trace.evidence import plumbing
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.decoded import Decoded, decode
from replay.traffic.http import Ending
from replay.traffic.text import counted

_GRACE_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Recording:
    cassette: Cassette
    path: Path
    """Where the cassette is: beside the output, if the run failed and the output already existed."""
    warnings: tuple[str, ...] = ()
    start_file: Path | None = None
    """None if the agent changed no file, or none was kept."""
    is_hidden_from_git: bool = False


def record(
    command: Sequence[str],
    output: AnyPath,
    *,
    upstream_ca: AnyPath | None = None,
    personal: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: AnyPath | None = None,
    stdin: bytes | None = None,
    echo: bool = True,
    keep_start: bool = True,
    services: Mapping[str, Service] | None = None,
    inbound: str | None = None,
    inbound_port: int = 0,
    client: Talk | None = None,
    by_context: bool = False,
) -> Recording:
    """Run `command` through the recording proxy, and write its traffic and outcome to `output`.

    `env` is the agent's whole environment, ours by default. Without `stdin`, ours is passed on.
    An agent that fails is no error; a recording that is empty or not whole raises ReplayError.

    With `inbound`, its own URL, the command is a service, whose clients use `inbound_port`. SIGINT or
    SIGTERM ends that recording, and so does the return of `client`. With `by_context`, the service's own
    requests say which inbound one they are made for.
    """
    if isinstance(command, str) or not command:
        raise ReplayError(
            f"the command must be a list of words, such as ['python', 'agent.py'], not {command!r}."
        )
    command = [os.fspath(word) for word in command]
    refuse_overwrite(output, CASSETTE, *command, *([upstream_ca] if upstream_ca else []))
    environment = dict(os.environ if env is None else env)
    route = Route.of(environment, upstream_ca)
    service = (
        ServiceRecording(inbound, inbound_port, echo, client, by_context) if inbound is not None else None
    )
    authority = Authority.load()
    bundle = authority.bundle_file()
    destination = Destination.choose(output)

    keeping = Keeping(destination, cwd, environment) if keep_start else None

    async def run() -> tuple[Outcome, Report]:
        async with Sandbox.open(contain=False) as sandbox:
            if keeping:
                keeping.watch(sandbox)
            plan = Plan(
                destination.draft, authority.folder, route, tuple(command), environment, personal, sandbox.pid
            )
            plan = replace(plan, entrance=await service.entrance()) if service else plan
            grace = GRACE_SECONDS if service else _GRACE_SECONDS
            with (
                really_running(services or {}, cwd, environment, keeping) as stop_services,
                _signals_passed_on(sandbox, grace) as received,
                ExitStack() as on_error,
            ):
                with RecordingProxy.open(plan) as proxy:
                    # Only now is the file ours: another recording may have taken its name first.
                    on_error.callback(_salvage, destination)
                    proxied = agent_environment(environment, proxy.port, bundle)
                    proxied = following_context(proxied) if by_context else proxied
                    proxied["REPLAY_RECORDING_PORT"] = str(proxy.port)
                    with announced(sandbox.pid, Run(proxy.port, is_recording=True)):
                        start = partial(sandbox.run, command, env=proxied, cwd=cwd, echo=echo)
                        if service:
                            outcome = await service.run(sandbox, start(stdin=stdin or b""), received, plan)
                        else:
                            outcome = await start(stdin=stdin)
                            outcome = replace(outcome, stopped=Stopped.INTERRUPT) if received else outcome
                    warnings = stop_services()
                    kept = await keeping.start(sandbox, proxy.port) if keeping else None
                    report = proxy.finish(outcome, kept)
                    report = replace(report, notes=(*report.notes, *warnings))
                on_error.pop_all()
                return outcome, report

    with keeping or nullcontext():
        outcome, report = wait_for(run())
        if service and not report.failures:
            service.check(destination)
        return settle(destination, outcome, report, keeping)


@contextmanager
def _signals_passed_on(sandbox: Sandbox, grace: float) -> Iterator[list[int]]:
    """The agent gets the signal and a moment to end by itself. A second signal ends it at once."""
    loop = asyncio.get_running_loop()
    received: list[int] = []

    def pass_on(number: int) -> None:
        told = not received and sandbox.signal(number)
        received.append(number)
        loop.call_later(grace if told else 0, sandbox.stop, Stopped.INTERRUPT)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(
                    number, lambda got, _: loop.call_soon_threadsafe(pass_on, got)
                )
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _salvage(destination: Destination) -> Path | None:
    """Keeps what a broken recording holds, if it holds anything."""
    if not destination.draft.exists():
        return None
    if load(destination.draft).exchanges:
        return destination.set_aside()
    destination.discard()
    return None


def settle(
    destination: Destination, outcome: Outcome, report: Report, keeping: Keeping | None = None
) -> Recording:
    untouched = f"{destination.target} is unchanged."
    replacing = destination.draft != destination.target
    if report.failures:
        kept = _salvage(destination)
        lines = [f"the recording failed: {'; '.join(report.failures)}.", *report.notes]
        lines.append(f"What was recorded is in {kept}, marked as cut." if kept else "Nothing was saved.")
        raise ReplayError("\n".join([*lines, untouched] if replacing else lines))
    cassette = load(destination.draft)
    if not cassette.exchanges:
        destination.discard()
        raise ReplayError(
            _no_traffic(outcome, report, untouched if replacing else "No cassette was written.")
        )
    remove_start(start_beside(destination.draft))
    warnings = [*report.notes, *_doubts(cassette), *(keeping.save() if keeping else ())]
    failure = _failure(cassette, outcome)
    if failure and replacing:
        path = destination.set_aside()
        warnings.append(f"{failure}, so {untouched} This run is in {path}.")
    else:
        path = destination.accept()
    recording = Recording(with_start_beside(cassette, path), path, tuple(warnings))
    if cassette.start and belongs_to(cassette.start, file := start_beside(path)):
        return replace(recording, start_file=file, is_hidden_from_git=hide_from_git(file))
    return recording


def _failure(cassette: Cassette, outcome: Outcome) -> str:
    if outcome.stopped:
        return "The run was interrupted"
    if outcome.exit_code < 0:
        return f"The agent was ended by signal {-outcome.exit_code}"
    if outcome.exit_code:
        return f"The agent exited with status {outcome.exit_code}"
    if not any(exchange.response.status for exchange in cassette.exchanges):
        return "No upstream answered"
    return ""


def _doubts(cassette: Cassette) -> list[str]:
    """Reasons why the cassette may make a poor baseline."""
    work = [each for each in map(decode, cassette.exchanges) if not _is_plumbing(each)]
    broken = sum(each.response.ending is not Ending.COMPLETE for each in work)
    if not work:
        return [
            "The cassette holds only telemetry or handshakes. `replay doctor -- CMD` tells what was missed."
        ]
    if all(each.refused for each in work):
        return ["Every request failed, so the cassette holds only errors. `replay show` lists them."]
    return (
        [f"{counted(broken, 'response')} did not reach an end, and will replay that way."] if broken else []
    )


def _is_plumbing(decoded: Decoded) -> bool:
    if not isinstance(decoded.codec, ToolCodec):
        return False
    return plumbing(decoded.codec, decoded.request) is not None


def _no_traffic(outcome: Outcome, report: Report, files: str) -> str:
    if outcome.stopped:
        return f"the run was interrupted with no traffic recorded. {files}"
    failed = f"the agent failed before its first request (exit status {outcome.exit_code})"
    causes = [
        *([failed] if outcome.exit_code else ["the agent made no request, or answered from a cache"]),
        "its HTTP client ignores HTTPS_PROXY and HTTP_PROXY, or sets a proxy of its own",
        "it makes its requests in a container, or in a process that was already running",
    ]
    lines = [f"no traffic was recorded. {files}", *report.notes, "Likely causes:"]
    return "\n".join([*lines, *(f"  - {cause}" for cause in causes), "`replay doctor -- CMD` looks into it."])
