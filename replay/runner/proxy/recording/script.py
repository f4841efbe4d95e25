"""Recording inside a mitmdump that the user started."""

import logging
import os

from mitmproxy import addonmanager, ctx

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.runner.proxy.recording.addon import Recorder
from replay.runner.proxy.recording.destination import Destination
from replay.runner.proxy.recording.durable import Durable
from replay.runner.proxy.recording.quirks import PROXY_OPTIONS, HaltingRequests
from replay.runner.proxy.recording.reports import Reports
from replay.runner.proxy.recording.sink import CassetteSink
from replay.traffic.text import counted

_log = logging.getLogger(__name__)


class RecordScript:
    """Writes everything that passes through the proxy to one cassette, which ends when mitmdump does."""

    def __init__(self) -> None:
        self._recorder = Recorder(lambda flow: self._open())
        self._opened: tuple[Destination, CassetteSink] | None = None
        durable = Durable(self._recorder, self._open)
        self.addons = [HaltingRequests(), self._recorder, durable, Reports(self._recorder)]

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("replay_cassette", str, "recording.cassette", "The cassette file to record to.")

    def running(self) -> None:
        ctx.options.update(**PROXY_OPTIONS)  # type: ignore[no-untyped-call]
        try:
            self._open()
        except ReplayError as error:
            # An error that is logged during startup makes mitmdump exit.
            _log.error("%s", error)

    def done(self) -> None:
        if self._opened is None:
            return
        destination, sink = self._opened
        self._recorder.flush()
        sink.close()
        self._opened = None
        if sink.failures:
            _log.error("The recording failed: %s.", "; ".join(sink.failures))
        if not sink.count or not destination.draft.exists():
            destination.discard()
            _log.warning("Nothing was recorded, so %s was not written.", destination.target)
            return
        path = destination.set_aside() if sink.failures else destination.accept()
        _log.info("Recorded %s in %s.", counted(sink.count, "exchange"), path)

    def _open(self) -> CassetteSink:
        """mitmdump accepts connections a moment before `running`, so either may come first."""
        if self._opened is None:
            destination = Destination.choose(os.path.expanduser(ctx.options.replay_cassette))
            self._opened = destination, CassetteSink(destination.draft, Redactor(os.environ))
        return self._opened[1]
