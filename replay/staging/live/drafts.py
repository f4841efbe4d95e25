"""The cassettes of open runs, which grow as each exchange ends. All the work is on a thread of its own."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial

from replay.cassette.redact.redactor import Redactor, new_salt
from replay.cassette.writer import CassetteWriter
from replay.errors import ReplayError
from replay.staging.live.archive import Archive, file_name
from replay.staging.live.run import Call, LiveRun
from replay.staging.scopes import is_among
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.limits import MAX_BODY_BYTES, MIB

MAX_QUEUED_BYTES = 512 * MIB
_BEHIND_SECONDS = 1.0


class _Draft:
    """One part of one run. Its two files have one redactor, and so the same stand-in for a secret."""

    def __init__(self, archive: Archive, run: LiveRun, salt: str) -> None:
        self._archive, self._began = archive, run.began
        self._name = file_name(run.tags.name, run.created, run.parts + 1)
        self._header = Cassette((), created=run.created, salt=salt)
        self._writers: dict[bool, CassetteWriter] = {}
        self._written: list[Call] = []
        self._learned = 0
        self._has_late_secret = False
        """Then it is written again at its end, since the redactor remembers only the latest texts."""
        self._is_broken = False

    @cached_property
    def _redactor(self) -> Redactor:
        redactor = Redactor(os.environ, self._header.salt)
        redactor.remember()
        return redactor

    def expect(self, call: Call) -> None:
        """A request may give a secret away long before its exchange ends."""
        self._redactor.learn(call.request)
        self._mend()

    def add(self, calls: Sequence[Call]) -> None:
        if self._is_broken:
            return
        self._is_broken = True
        for call in calls:
            exchange = self._redactor.exchange(self._exchange(call))
            self._mend()
            self._archive.append(self._name, call.is_inbound, self._frames(call, exchange))
            self._written.append(call)
            self._redactor.end_part()
        self._is_broken = False

    def finish(self, calls: Sequence[Call]) -> None:
        is_sound = not (self._is_broken or self._has_late_secret) and set(calls) == set(self._written)
        if not is_sound or not self._archive.holds(self._name):
            self._rewrite(calls)
        for side, writer in self._writers.items():
            self._archive.append(self._name, side, writer.finish(self._header))

    def discard(self) -> None:
        self._archive.remove(self._name)

    def _mend(self) -> None:
        """A secret that is learned only now may stand in what is written."""
        self._has_late_secret |= bool(self._written) and self._redactor.learned > self._learned
        self._learned = self._redactor.learned
        is_stale = self._redactor.take_stale() is not None
        if self._written and (is_stale or not self._archive.holds(self._name)):
            self._rewrite(self._written)

    def _rewrite(self, calls: Sequence[Call]) -> None:
        self._writers, self._written = {}, list(calls)
        try:
            clean = self._redactor.cassette(Cassette(tuple(map(self._exchange, calls)))).exchanges
            files: dict[bool, list[bytes]] = {}
            for call, exchange in zip(calls, clean, strict=True):
                files.setdefault(call.is_inbound, []).append(self._frames(call, exchange))
            self._archive.write(self._name, {side: b"".join(frames) for side, frames in files.items()})
        except ReplayError:
            self._is_broken, self._written = True, []
            self.discard()
            raise

    def _exchange(self, call: Call) -> Exchange:
        exchange = call.exchange()
        if call.capture.too_large:
            raise ReplayError(f"one of its bodies is past the limit of {MAX_BODY_BYTES // MIB} MiB.")
        return replace(exchange, started=call.started(self._began))

    def _frames(self, call: Call, exchange: Exchange) -> bytes:
        is_first = call.is_inbound not in self._writers
        writer = self._writers.setdefault(call.is_inbound, CassetteWriter())
        return (writer.start(self._header) if is_first else b"") + writer.exchange(exchange, call.order)


class Drafts:
    """For the event loop."""

    def __init__(
        self, archive: Archive, sample: float, personal: bool, notice: Callable[[str], None]
    ) -> None:
        """`sample` is the percentage of runs that are recorded."""
        self._archive, self._sample, self._personal, self._notice = archive, sample, personal, notice
        self._open: dict[LiveRun, _Draft | None] = {}
        self._worker = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._queue: deque[tuple[float, int]] = deque()
        self._queued = 0
        self._latest: Future[None] = Future()
        self._latest.set_result(None)
        self._at_once = self._latest

    def begin(self, run: LiveRun, call: Call) -> None:
        if draft := self._of(run):
            self._submit(partial(draft.expect, call), call.size)

    def add(self, run: LiveRun, calls: Sequence[Call]) -> None:
        """They have ended."""
        if draft := self._of(run):
            self._submit(partial(draft.add, calls), sum(call.size for call in calls))

    def finish(self, run: LiveRun, calls: Sequence[Call]) -> None:
        """With all the calls of the run's part. With none, nothing is left of it."""
        draft = self._of(run)
        del self._open[run]
        if draft:
            self._submit(partial(draft.finish, calls) if calls else draft.discard, 0)

    def written(self) -> Future[None]:
        """Done once all that has ended is in its file, or at once if the disk is not keeping up."""
        with self._lock:
            is_behind = self._queue and time.monotonic() - self._queue[0][0] > _BEHIND_SECONDS
        return self._at_once if is_behind else self._latest

    def close(self) -> None:
        self._worker.shutdown()

    def _of(self, run: LiveRun) -> _Draft | None:
        if run not in self._open:
            is_sampled = is_among(self._sample, f"sample:{run.tags.name if run.is_named else run.created}")
            salt = new_salt() if self._personal else ""
            self._open[run] = _Draft(self._archive, run, salt) if is_sampled else None
        return self._open[run]

    def _submit(self, job: Callable[[], None], size: int) -> None:
        if self._queued > MAX_QUEUED_BYTES:
            self._notice("Traffic comes faster than it can be written, so some recordings are cut short.")
            return
        with self._lock:
            self._queue.append((time.monotonic(), size))
            self._queued += size
        self._latest = self._worker.submit(self._do, job)

    def _do(self, job: Callable[[], None]) -> None:
        try:
            job()
        except ReplayError as error:
            self._notice(f"A run was not recorded: {error}")
        except Exception as error:  # noqa: BLE001
            # Its text could quote traffic that has not been redacted.
            self._notice(f"Replay could not record a run ({type(error).__name__}).")
        finally:
            with self._lock:
                self._queued -= self._queue.popleft()[1]
