"""Starts and ends the proxy process. mitmproxy itself is never imported on this side.

The two talk over private pipes. Secrets cross there, and not in a command line or a file.
"""

import contextlib
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from replay.errors import ReplayError
from replay.runner.proxy.recording.entrance import Entrance
from replay.runner.proxy.recording.route import Route
from replay.traffic.cassette import Outcome
from replay.traffic.start import Start


@dataclass(frozen=True, slots=True)
class Plan:
    path: Path
    authority: Path
    route: Route
    command: tuple[str, ...]
    environment: Mapping[str, str]
    personal: bool
    root_pid: int
    """The process that the agent runs under."""
    entrance: Entrance | None = None


@dataclass(frozen=True, slots=True)
class AgentEnded:
    outcome: Outcome
    start: Start | None = None


@dataclass(frozen=True, slots=True)
class Report:
    failures: tuple[str, ...]
    """Why the cassette is not whole."""
    notes: tuple[str, ...]


type Dispatch = Plan | int | ReplayError | AgentEnded | Report
"""In this order. The number is the proxy's port, and the error comes in its place."""


def send(pipe: IO[bytes], message: Dispatch) -> None:
    """Says nothing if the other process has ended; the next `receive` shows that."""
    with contextlib.suppress(BrokenPipeError):
        pipe.write(pickle.dumps(message))
        pipe.flush()


def receive(pipe: IO[bytes]) -> Dispatch | None:
    """None once the other process has ended."""
    try:
        message: Dispatch = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None
    return message


class RecordingProxy:
    def __init__(self, to_proxy: IO[bytes], from_proxy: IO[bytes], port: int) -> None:
        self.port = port
        self._to_proxy = to_proxy
        self._from_proxy = from_proxy

    @classmethod
    @contextlib.contextmanager
    def open(cls, plan: Plan) -> Iterator[Self]:
        """If the block ends without `finish`, or this process dies, the cassette is left marked as cut."""
        process = subprocess.Popen(
            # -P: a file in the user's folder must not stand in for a module.
            [sys.executable, "-P", "-m", "replay.runner.proxy.recording"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the agent. The proxy still has the cassette to finish.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin and process.stdout
        try:
            send(process.stdin, plan)
            match receive(process.stdout):
                case int(port):
                    yield cls(process.stdin, process.stdout, port)
                case ReplayError() as refusal:
                    raise refusal
                case _:
                    raise ReplayError(f"the recording proxy did not start (exit status {process.wait()}).")
        finally:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            process.wait()
            process.stdout.close()

    def finish(self, outcome: Outcome, start: Start | None = None) -> Report:
        """Returns once the cassette is on disk."""
        send(self._to_proxy, AgentEnded(outcome, start))
        report = receive(self._from_proxy)
        if isinstance(report, Report):
            return report
        return Report(("the recording proxy ended before the agent did",), ())
