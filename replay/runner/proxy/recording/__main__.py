"""The proxy process of `replay record`. It ends when its standard input closes."""

# mypy: allow-untyped-calls

import asyncio
import contextlib
import logging
import os
import select
import sys
import threading
from typing import IO

from mitmproxy import ctx, http

from replay.cassette.redact.redactor import Redactor, new_salt
from replay.errors import ReplayError
from replay.runner.proxy.branches import Branches
from replay.runner.proxy.recording.addon import Recorder
from replay.runner.proxy.recording.durable import Durable
from replay.runner.proxy.recording.engine import Crashes, engine, listening_ports
from replay.runner.proxy.recording.inbound import InboundSink, Leading, Unnumbering, is_inbound
from replay.runner.proxy.recording.process import AgentEnded, Plan, Report, receive, send
from replay.runner.proxy.recording.quirks import PROXY_OPTIONS
from replay.runner.proxy.recording.reports import Reports
from replay.runner.proxy.recording.sink import CassetteSink
from replay.runner.proxy.recording.troubles import Troubles

# What the agent sent just before it ended may still be unread.
_LAST_BYTES_SECONDS = 1.0
_MAX_NOTES = 10


class _Parent:
    """Listens to `replay record`. Also an addon, so as to tell it when the proxy is up."""

    def __init__(self, inbox: IO[bytes], outbox: IO[bytes], loop: asyncio.AbstractEventLoop) -> None:
        self._inbox, self._outbox, self._loop = inbox, outbox, loop
        self.ended: asyncio.Future[AgentEnded | None] = self._loop.create_future()
        """None if the parent went away without a word."""

    def running(self) -> None:
        ports = listening_ports()
        refusal = ReplayError("the recording proxy could not listen on 127.0.0.1.")
        send(self._outbox, ports["regular"] if len(ports) == len(ctx.options.mode) else refusal)
        threading.Thread(target=self._listen, daemon=True).start()

    def end(self, ended: AgentEnded | None) -> None:
        if not self.ended.done():
            self.ended.set_result(ended)

    def has_gone(self) -> bool:
        """It shows here before `ended` does, which has to come by way of a thread."""
        pipe = select.poll()
        pipe.register(self._inbox, select.POLLHUP)
        return bool(pipe.poll(0))

    def _listen(self) -> None:
        message = receive(self._inbox)
        ended = message if isinstance(message, AgentEnded) else None
        self._loop.call_soon_threadsafe(self.end, ended)


class _Abandoned:
    """Goes before the recorder. An agent that ends with a killed Replay has not given up on a response."""

    def __init__(self, parent: _Parent, recorder: Recorder) -> None:
        self._parent, self._recorder = parent, recorder

    def error(self, flow: http.HTTPFlow) -> None:
        if self._parent.has_gone():
            self._recorder.forget(flow.id)


async def _serve(plan: Plan, parent: _Parent) -> Report:
    notes: list[str] = []

    def note(text: str) -> None:
        if text not in notes and len(notes) < _MAX_NOTES:
            notes.append(text)

    recorder = Recorder(
        lambda flow: InboundSink(sink) if is_inbound(flow) else sink, Branches(plan.root_pid).of
    )
    durable = Durable(recorder, lambda: sink)
    leading = [Leading(plan.entrance)] if plan.entrance else []
    before = *leading, Troubles(note), _Abandoned(parent, recorder)
    after = Unnumbering(), durable, Reports(recorder), parent
    with engine(plan.authority, plan.route, *before, recorder, *after) as master:
        master.options.update(**PROXY_OPTIONS)
        if plan.entrance:
            # With the client's own Host header, a redirect leads back through the recorder.
            master.options.update(mode=["regular", plan.entrance.mode], keep_host_header=True)
        # Last, so that a proxy that cannot start leaves no file.
        salt = new_salt() if plan.personal else ""
        sink: CassetteSink = CassetteSink(plan.path, Redactor(plan.environment, salt, plan.command), salt)
        logging.getLogger().addHandler(Crashes(sink.fail))

        serving = asyncio.create_task(master.run())
        # Should mitmproxy stop by itself, the cassette is cut, and awaiting it below raises the cause.
        serving.add_done_callback(lambda _: parent.end(None))
        if ended := await parent.ended:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(recorder.until_idle(), _LAST_BYTES_SECONDS)
            recorder.flush()
            sink.name_secrets(plan.environment)
            sink.close(ended.outcome, [*plan.command, *plan.environment.values()], ended.start)
        else:
            sink.close(cut=True)
        # What a leftover process sends from now on is no part of the run.
        report = Report(tuple(sink.failures), tuple(notes))
        master.shutdown()
        await serving
    return report


def main() -> None:
    inbox, outbox = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    plan = receive(inbox)
    if not isinstance(plan, Plan):
        return
    loop = asyncio.new_event_loop()
    try:
        # Not asyncio.run, which would wait for every open connection and name lookup.
        send(outbox, loop.run_until_complete(_serve(plan, _Parent(inbox, outbox, loop))))
    except ReplayError as error:
        send(outbox, ReplayError(str(error)))


if __name__ == "__main__":
    main()
    os._exit(0)
