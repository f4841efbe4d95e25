"""What surrounds a responder, whichever server brings it requests: the control port, traces and the sweep."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress

from replay.staging.control.otlp import TraceExporter
from replay.staging.control.runlog import RunLog
from replay.staging.control.server import control_port
from replay.staging.serving.recordings import Recording
from replay.staging.serving.responder import Responder, ServePlan
from replay.store.cassettes import load
from replay.store.rules import load_faults
from replay.store.settings import load_settings

_SWEEP_SECONDS = 0.2
_REFRESH_SECONDS = 5


class Service:
    kind = "serve"

    def __init__(self, plan: ServePlan, tell: Callable[[str], None]) -> None:
        settings, recordings = load_settings(plan.config), []
        for file in dict.fromkeys(plan.files):
            cassette = load(file)
            if cassette.cut:
                tell(f"Warning: {file} was cut short. It holds the exchanges that had finished.")
            recordings.append(Recording(file, cassette, settings, plan.seed))
        self.responder = Responder(recordings, load_faults(plan.faults), plan)
        self.url, self.active_faults, self.notices = "", self.responder.active_faults, self.responder.notices
        self._plan, self._tell, self._stack = plan, tell, ExitStack()
        if plan.otlp:
            exporter = TraceExporter(plan.otlp, tell)
            self.responder.on_finish = exporter.export
            self._stack.callback(exporter.close)
        self._stack.callback(self.responder.close)

    def start(self, url: str) -> str:
        """To be called in the event loop that serves `url`. Gives the control port's address."""
        self.url = self.responder.url = url
        self._loop = asyncio.get_running_loop()
        control = self._stack.enter_context(control_port(self, self._plan.access, self._plan.control_port))
        self._sweep()
        self._stack.callback(lambda: self._timer.cancel())
        if self.active_faults.stopped:
            self._tell("Faults are off since `replay stop`. `replay control resume` allows them again.")
        return control

    def close(self) -> None:
        """Judges the runs that are still open."""
        self._stack.close()

    def run_log(self) -> RunLog:
        async def refresh() -> None:
            self.responder.refresh()

        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(refresh(), self._loop).result(_REFRESH_SECONDS)
        return self.responder.log

    def _sweep(self) -> None:
        self._timer = self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        self.responder.sweep()
