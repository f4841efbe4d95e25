"""The real server in a thread, for real clients in the test's own process.

`record` lets a client talk to a script; `play` then replays that recording to it, with faults.
"""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

from replay.cassette.redact.redactor import Redactor
from replay.faults.mutation.mutator import Mutator
from replay.playback.baseline import Baseline
from replay.playback.session import Session
from replay.runner.proxy.server.connection import Services, serving
from replay.settings.schema import Settings
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.registry import codec_for
from replay.traffic.exchange import Exchange
from tests.support.builders import SHOP, recording


class Stage:
    """`waits` lists the delays that the server was to make, and skipped."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.waits, self.now = [], 0.0

    def record(self, script, client):
        exchanges = []

        def answer(request):
            exchanges.append(Exchange(request, script(request)))
            return exchanges[-1].response

        self._answer = answer
        client()
        return recording(*exchanges)

    def play(self, cassette, *faults, seed=0):
        baseline = Baseline(cassette, Settings())
        self.edits = Mutator(baseline.trace).edits(faults, seed)
        self.session = session = Session(baseline, self.edits, time.time(), Redactor())
        self._answer = lambda request: session.respond(request, self.now).response
        self.waits, self.now = [], 0.0
        return self.edits[0] if self.edits else None

    def respond(self, request, peer):
        return self._answer(replace(request, url=SHOP + request.url))

    async def sleep(self, seconds):
        self.waits.append(seconds)


def saying(turn):
    return lambda request: compose(codec_for(request), request, turn)


@contextmanager
def running_stage():
    loop, over = asyncio.new_event_loop(), asyncio.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stage = Stage(listener.getsockname()[1])

        async def serve():
            async with serving(listener, Services(stage.respond, None, stage.sleep), over.set):
                await over.wait()

        thread = threading.Thread(target=loop.run_until_complete, args=(serve(),), daemon=True)
        thread.start()
        try:
            yield stage
        finally:
            loop.call_soon_threadsafe(over.set)
            thread.join()
            loop.close()


def names_in(*tables):
    """The faults that the rows of these tables begin with."""
    specs = (row if isinstance(row, str) else row[0] for table in tables for row in table)
    return {spec.partition(",")[0].partition("@")[0] for spec in specs}
