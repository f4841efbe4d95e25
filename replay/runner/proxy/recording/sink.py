"""Exchanges, redacted and appended to a cassette file as they end."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.runner.proxy.recording.capture import stored_form
from replay.runner.proxy.recording.growing import GrowingCassette
from replay.store.cassettes import load, save
from replay.trace.inbound import request_text
from replay.trace.volatile import given_values
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.codecs.mcp_sse import with_replies_joined
from replay.traffic.codecs.openai_responses_socket import with_calls_apart
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Chunk, Request
from replay.traffic.limits import MAX_CASSETTE_BYTES, MAX_EXCHANGES, MIB
from replay.traffic.start import Start

# The header, the outcome and the end mark count against the limit too.
_MAX_EXCHANGES = MAX_EXCHANGES - 3
_BYTES_PER_PIECE = 64
_MAX_FAILURES = 5


class CassetteSink:
    """Decodes, redacts and writes on a thread of its own, so that other traffic never waits for it."""

    def __init__(self, path: Path, redactor: Redactor, salt: str = "") -> None:
        """`path` must not exist yet. `salt` is the redactor's."""
        self.failures: list[str] = []
        self._path = path
        self._redactor = redactor
        redactor.remember()
        self._file = GrowingCassette(path, Cassette((), created=time.time(), salt=salt))
        self._began = time.monotonic()
        self._worker = ThreadPoolExecutor(1)
        self._size = 0
        self._latest_start = self._stale_until = -1.0
        self._learned = redactor.learned
        self._environment: Mapping[str, str] = {}

    @property
    def count(self) -> int:
        return len(self._file)

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def add(self, wire: Exchange, order: int) -> None:
        self._submit(lambda: self._store(wire, order, is_inbound=False))

    def add_inbound(self, wire: Exchange, order: int) -> None:
        self._submit(lambda: self._store(wire, order, is_inbound=True))

    def notice(self, request: Request) -> None:
        """A request may give a secret away long before its exchange ends."""

        def learn() -> None:
            self._redactor.learn(request)
            self._remove_late_secrets()

        # Once it is closed, a leftover process still gets an answer.
        with suppress(RuntimeError):
            self._submit(learn)

    def name_secrets(self, environment: Mapping[str, str]) -> None:
        """The outcome will say which of these variables held a secret that a client sent."""
        self._environment = environment

    def written(self) -> Future[None]:
        """Done once every exchange that was added so far is in the file."""
        try:
            return self._worker.submit(lambda: None)
        except RuntimeError:
            # Closed already, and a leftover process still gets an answer.
            done: Future[None] = Future()
            done.set_result(None)
            return done

    def fail(self, reason: str) -> None:
        if reason not in self.failures and len(self.failures) < _MAX_FAILURES:
            self.failures.append(reason)

    def close(
        self,
        outcome: Outcome | None = None,
        inputs: Sequence[str] = (),
        start: Start | None = None,
        cut: bool = False,
    ) -> None:
        """Ends the cassette. `inputs` are the agent's arguments and the values in its environment."""
        self._submit(lambda: self._final_pass(outcome, inputs, start, cut or bool(self.failures)))
        self._worker.shutdown()

    def _submit(self, job: Callable[[], None]) -> None:
        self._worker.submit(job).add_done_callback(self._note_failure)

    def _note_failure(self, job: Future[None]) -> None:
        error = job.exception()
        if isinstance(error, ReplayError):
            self.fail(str(error).rstrip("."))
        elif error:
            # Its text could quote traffic that has not been redacted.
            self.fail(f"Replay could not process the traffic ({type(error).__name__})")

    def _store(self, wire: Exchange, order: int, is_inbound: bool) -> None:
        # Redacted even if it cannot be written, since earlier exchanges may hold its secrets.
        exchange = self._redactor.exchange(stored_form(wire))
        self._remove_late_secrets()
        self._latest_start = max(self._latest_start, exchange.started)
        if not self._file.is_writable:
            return
        self._size += (size := _size_when_read(exchange))
        if self.count >= _MAX_EXCHANGES or self._size > MAX_CASSETTE_BYTES:
            raise ReplayError(
                f"the run is past the limit of {MAX_EXCHANGES:,} exchanges or {MAX_CASSETTE_BYTES // MIB} MiB"
            )
        self._file.add(exchange, order, is_inbound, size)
        self._redactor.end_part()

    def _remove_late_secrets(self) -> None:
        """At once, so that a recorder which is killed leaves none."""
        if self._redactor.learned > self._learned:
            self._learned, self._stale_until = self._redactor.learned, self._latest_start
        while (first := self._redactor.take_stale()) is not None:
            self._file.change(first, self._redactor.exchange)

    def _final_pass(
        self, outcome: Outcome | None, inputs: Sequence[str], start: Start | None, cut: bool
    ) -> None:
        """Also removes the late secrets that stood further back than the redactor remembers."""
        with closing(self._file):
            written = replace(load(self._path), start=start)
            stale = self._stale_count(written, outcome)
            early = replace(written, exchanges=written.exchanges[:stale], outcome=outcome, cut=cut)
            clean = self._redactor.cassette(early)
            joined = with_replies_joined(clean.exchanges + written.exchanges[stale:])
            clean = replace(clean, exchanges=with_calls_apart(joined))
            if clean.outcome:
                given = given_values(clean.exchanges, inputs)
                clean = replace(
                    clean, outcome=replace(clean.outcome, given=given, variables=self._variables(clean))
                )
            is_same = (clean.exchanges, clean.inbound) == (written.exchanges, written.inbound)
            if self._file.is_writable and is_same:
                self._file.finish(clean)
                return
        try:
            save(clean, self._path)
        except ReplayError:
            if not is_same:
                self._path.unlink()
            raise

    def _variables(self, cassette: Cassette) -> tuple[str, ...]:
        sent = {
            found for each in cassette.inbound for found in PLACEHOLDER.findall(request_text(each.request))
        }
        values = ((name, Outcome(0, os.fsencode(value))) for name, value in self._environment.items() if sent)
        hidden = ((name, os.fsdecode(self._redactor.outcome(value).stdout)) for name, value in values)
        return tuple(sorted(f"{value}={name}" for name, value in hidden if value in sent))

    def _stale_count(self, written: Cassette, outcome: Outcome | None) -> int:
        """How many of the first exchanges may have been written before the last secret was learned."""
        if outcome:
            self._redactor.outcome(outcome)
        until = self._latest_start if self._redactor.learned > self._learned else self._stale_until
        return max((at for at, each in enumerate(written.exchanges, 1) if each.started <= until), default=0)


def _size_when_read(exchange: Exchange) -> int:
    """At least what the reader counts against its limit."""
    pieces: list[Chunk | Message] = [*exchange.response.chunks, *exchange.messages]
    fields = [*exchange.request.headers, *exchange.response.headers, (exchange.request.url, exchange.branch)]
    return (
        2 * len(exchange.request.body)
        + sum(len(piece.data) + _BYTES_PER_PIECE for piece in pieces)
        + sum(len(name) + len(value) + _BYTES_PER_PIECE for name, value in fields)
    )
