"""Load for a live experiment: the user's command, run again and again through the proxy."""

import contextlib
import os
import secrets
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, urlsplit

import psutil

from replay.errors import ReplayError
from replay.runner.environment import PROXY_VARIABLES, agent_environment
from replay.runner.proxy.authority import Authority
from replay.staging.control.transport import TOKEN_VARIABLE, control_address
from replay.staging.experiments.offline import ALERT_VARIABLE
from replay.staging.runs import RunState, RunSummary


class Traffic:
    """One process at a time, each a named run. With no command there is none."""

    def __init__(self, command: Sequence[str], proxy_url: str, control_url: str) -> None:
        self._command, self._proxy = list(command), urlsplit(proxy_url)
        self._control = control_address(control_url)
        self._prefix = f"experiment-{secrets.token_hex(4)}"
        self._base = (
            agent_environment(os.environ, self._proxy.port or 80, Authority.load().bundle_file())
            if command
            else {}
        )
        self._statuses: dict[str, int | None] = {}
        self._running: tuple[str, subprocess.Popen[bytes]] | None = None

    @property
    def is_busy(self) -> bool:
        if self._running and (status := self._running[1].poll()) is not None:
            self._statuses[self._running[0]], self._running = status, None
        return self._running is not None

    def keep_going(self) -> None:
        if not self._command or self.is_busy:
            return
        name, quiet = f"{self._prefix}-{len(self._statuses) + 1}", subprocess.DEVNULL
        try:
            process = subprocess.Popen(self._command, env=self._environment(name), stdin=quiet, stdout=quiet)
        except OSError as error:
            raise ReplayError(f"cannot run {self._command[0]}: {(error.strerror or '').lower()}.") from error
        self._statuses[name], self._running = None, (name, process)

    def made(self, run: RunSummary) -> bool:
        return run.name in self._statuses

    def informed(self, run: RunSummary) -> RunSummary:
        """The server sees only traffic, and so cannot know how a process ended."""
        if not self.made(run):
            return run
        status = self._statuses[run.name]
        if status is None:
            return replace(run, state=RunState.OPEN)
        return run if status == 0 and run.state is RunState.COMPLETED else replace(run, state=RunState.FAILED)

    def close(self) -> None:
        if self.is_busy and self._running:
            process = self._running[1]
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
            process.wait()

    def _environment(self, name: str) -> dict[str, str]:
        env = dict(self._base)
        token = quote(env.get(TOKEN_VARIABLE, "").strip() or "-", "")
        for variable in PROXY_VARIABLES:
            env[variable] = env[variable.lower()] = f"http://{name}:{token}@{self._proxy.netloc}"
        env["NO_PROXY"] = env["no_proxy"] = self._control.authority
        return env | {ALERT_VARIABLE: f"{self._control.scheme}://{self._control.authority}/api/alerts"}
