"""The proxy process of `replay record`. It ends when its standard input closes."""

# mypy: allow-untyped-calls

import asyncio
import contextlib
import logging
import os
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO

from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master
from mitmproxy.options import Options

from replay.errors import ReplayError
from replay.model.cassette import Outcome
from replay.proxy.branches import Branches
from replay.proxy.recording.addon import PROXY_OPTIONS, Recorder
from replay.proxy.recording.chain import ProxyChain
from replay.proxy.recording.durable import Durable
from replay.proxy.recording.messages import (
    AgentEnded,
    Listening,
    Plan,
    Refused,
    Report,
    receive,
    send,
)
from replay.proxy.recording.reports import Reports
from replay.proxy.recording.sink import CassetteSink
from replay.proxy.recording.troubles import Troubles
from replay.redact.redactor import Redactor, new_salt
from replay.store.files import explained

# What the agent sent just before it ended may still be unread.
_LAST_BYTES_SECONDS = 1.0
# How long a chunk can be kept waiting by the sink's thread. Python's default is 5 ms.
_THREAD_TURN_SECONDS = 0.0002


class _Crashes(logging.Handler):
    """mitmproxy logs an exception and carries on, which would leave a gap in the cassette."""

    def __init__(self, sink: CassetteSink) -> None:
        super().__init__(logging.ERROR)
        self._sink = sink

    def emit(self, record: logging.LogRecord) -> None:
        # The text could quote traffic that has not been redacted.
        if record.exc_info and record.exc_info[0]:
            self._sink.fail(f"mitmproxy could not handle the traffic ({record.exc_info[0].__name__})")


class _Parent:
    """Listens to `replay record`. Also an addon, so as to tell it when the proxy is up."""

    def __init__(self, inbox: IO[bytes], outbox: IO[bytes], server: proxyserver.Proxyserver) -> None:
        self._inbox, self._outbox, self._server = inbox, outbox, server
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Outcome | None] = self._loop.create_future()
        """The agent's outcome, or None if the parent went away without one."""

    def running(self) -> None:
        addresses = self._server.listen_addrs()
        refusal = Refused("the recording proxy could not listen on 127.0.0.1.")
        send(self._outbox, Listening(addresses[0][1]) if addresses else refusal)
        threading.Thread(target=self._listen, daemon=True).start()

    def end(self, outcome: Outcome | None) -> None:
        if not self.ended.done():
            self.ended.set_result(outcome)

    def _listen(self) -> None:
        message = receive(self._inbox)
        outcome = message.outcome if isinstance(message, AgentEnded) else None
        self._loop.call_soon_threadsafe(self.end, outcome)


async def _serve(plan: Plan, roots: Path, inbox: IO[bytes], outbox: IO[bytes]) -> Report:
    master = Master(Options(confdir=str(plan.authority), listen_host="127.0.0.1", listen_port=0))
    server = proxyserver.Proxyserver()
    master.addons.add(
        core.Core(), disable_h2c.DisableH2C(), server, next_layer.NextLayer(), tlsconfig.TlsConfig()
    )
    master.options.update(
        ssl_verify_upstream_trusted_ca=str(roots),
        ssl_verify_upstream_trusted_confdir=plan.route.roots_folder,
        **PROXY_OPTIONS,
    )
    salt = new_salt() if plan.personal else ""
    sink = CassetteSink(plan.path, Redactor(plan.environment, salt), salt)
    logging.getLogger().addHandler(_Crashes(sink))
    parent, troubles = _Parent(inbox, outbox, server), Troubles()
    recorder = Recorder(lambda flow: sink, Branches(plan.root_pid).of)
    durable = Durable(recorder, sink.written)
    master.addons.add(recorder, durable, Reports(recorder), ProxyChain(plan.route), troubles, parent)

    serving = asyncio.create_task(master.run())
    # Should mitmproxy stop by itself, the cassette is cut, and awaiting it below raises the cause.
    serving.add_done_callback(lambda _: parent.end(None))
    if outcome := await parent.ended:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(recorder.until_idle(), _LAST_BYTES_SECONDS)
        recorder.flush()
        sink.close(outcome, [*plan.command, *plan.environment.values()])
    else:
        sink.abandon()
    master.shutdown()
    await serving
    return Report(tuple(sink.failures), tuple(troubles.notes))


def main() -> None:
    inbox, outbox = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    plan = receive(inbox)
    if not isinstance(plan, Plan):
        return
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    try:
        with contextlib.ExitStack() as stack:
            with explained("write", "a temporary file"):
                roots = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-"))) / "roots.pem"
                roots.write_bytes(plan.route.roots)
            # Not asyncio.run, which would wait for every open connection and name lookup.
            report = asyncio.new_event_loop().run_until_complete(_serve(plan, roots, inbox, outbox))
        send(outbox, report)
    except ReplayError as error:
        send(outbox, Refused(str(error)))


if __name__ == "__main__":
    main()
    os._exit(0)
