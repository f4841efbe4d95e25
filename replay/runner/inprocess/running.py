"""One run of a function. It stays on the caller's thread, and Replay serves from elsewhere."""

import asyncio
import os
import socket
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from replay.agent.tool import Run
from replay.errors import ReplayError
from replay.model.cassette import Cassette, Stopped
from replay.model.edit import Edit
from replay.model.http import Ending, Request, Response
from replay.playback.baseline import Baseline
from replay.playback.session import Session
from replay.proxy.authority import Authority
from replay.proxy.recording.destination import Destination
from replay.proxy.recording.messages import Plan
from replay.proxy.recording.process import RecordingProxy
from replay.proxy.recording.route import Route
from replay.proxy.server.answers import Answer
from replay.proxy.server.channels import Channels
from replay.proxy.server.connection import Peer, Services
from replay.proxy.server.listener import serving
from replay.redact.redactor import Redactor
from replay.runner.inprocess.calling import Work, called
from replay.runner.inprocess.routing import routed
from replay.runner.record import Recording, settle
from replay.runner.replaying import time_limit
from replay.store.files import AnyPath


@dataclass(frozen=True)
class Replayed:
    run: Cassette
    error: Exception | None
    """What the function raised."""


def record_call(work: Work, output: AnyPath, given: Sequence[str], upstream_ca: AnyPath | None) -> Recording:
    """`given` stands for a command's arguments. What the function raises is raised, and nothing is saved."""
    environment, authority = dict(os.environ), Authority.load()
    route, destination = Route.of(environment, upstream_ca), Destination.choose(output)
    plan = Plan(destination.draft, authority.folder, route, tuple(given), environment, False, os.getpid())
    with RecordingProxy.open(plan) as proxy:
        try:
            with routed(Run(proxy.port, is_recording=True), authority.bundle_file()):
                ended = called(work)
            report = proxy.finish(ended.outcome)
            if ended.error:
                raise ended.error
        except BaseException:
            destination.discard()
            raise
    return settle(destination, ended.outcome, report)


def replay_call(work: Work, baseline: Baseline, edits: Sequence[Edit], timeout: float | None) -> Replayed:
    """A function cannot be killed. To end a run, its connections are cut and new ones refused."""
    if any(edit.signal or edit.stdin is not None for edit in edits):
        raise ReplayError("this fault signals the agent or changes its input, so run the agent as a command.")
    session = Session(baseline, edits, time.time(), Redactor(dict(os.environ), baseline.cassette.salt))
    authority = Authority.load()
    returned: Future[None] = Future()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        port, limit = listener.getsockname()[1], timeout or time_limit(baseline, edits)
        server = pool.submit(asyncio.run, _serve(listener, session, authority, limit, returned))
        try:
            with routed(Run(port, is_recording=False), authority.ca_file):
                ended = called(work)
        finally:
            returned.set_result(None)
    return Replayed(session.cassette(replace(ended.outcome, stopped=server.result())), ended.error)


async def _serve(
    listener: socket.socket, session: Session, authority: Authority, limit: float, returned: Future[None]
) -> Stopped | None:
    loop = asyncio.get_running_loop()
    began = loop.time()
    end: asyncio.Future[Stopped | None] = loop.create_future()

    def now() -> float:
        return loop.time() - began

    def stop(why: Stopped | None) -> None:
        if not end.done():
            end.set_result(why)

    def note_return(_: Future[None]) -> None:
        with suppress(RuntimeError):  # The run was ended earlier, and this loop is gone.
            loop.call_soon_threadsafe(stop, None)

    channels = Channels(now, stop)

    def respond(request: Request, _: Peer) -> Answer:
        if not end.done():
            reply = session.respond(request, now())
            if not reply.stop:
                return channels.answer(reply)
            stop(reply.stop)
        return Response(0, ending=Ending.RESET)

    returned.add_done_callback(note_return)
    loop.call_later(limit, stop, Stopped.TIMEOUT)
    with listener:
        async with serving(listener, Services(respond, authority.server_context), lambda: stop(None)):
            return await end
