"""The open runs: splits traffic among them, ends those that have gone quiet, and bounds their memory."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from replay.staging.control.runlog import RunLog
from replay.staging.live.closing import Closing
from replay.staging.live.run import Call, LiveRun
from replay.staging.open_runs import OpenRuns
from replay.staging.runs import RunTags
from replay.traffic.limits import MIB

MAX_OPEN_RUNS = 10_000
MAX_PART_CALLS = 1000
MAX_HELD_BYTES = 512 * MIB
_MAX_PART_BYTES = 64 * MIB
_BYTES_PER_CALL = 4096
_MAX_SHELVED_BYTES = 16 * MIB


class RunTracker:
    """Used on the event loop, but for `brought_up_to_date`. All slow work is on one thread of its own."""

    def __init__(self, closing: Closing, idle: float) -> None:
        self._closing, self._idle = closing, idle
        self._runs = OpenRuns[LiveRun](
            MAX_OPEN_RUNS, partial(self._close_part, over=True), lambda run: run.under_way > 0
        )
        self._noted: dict[LiveRun, tuple[int, int]] = {}
        self._worker = ThreadPoolExecutor(1)
        self._lock = threading.RLock()
        self._held = self._queued = 0
        self._is_closed = False
        self._is_watched = bool(closing.archive or closing.exporter)
        self._shelved: deque[tuple[Callable[[], None], int]] = deque()
        """Summaries cost as much as proxying. Until someone asks for one, only the latest work is kept."""

    def arrive(self, tags: RunTags, client: str) -> LiveRun:
        """The run of a request whose head has come. It stays open until `finish`."""
        name = tags.name or tags.trace_id
        key = (name,) if name else (client, tags.tenant, tags.task)
        if run := self._runs.get(key):
            run.tags = run.tags.filled_from(tags)
        else:
            run = LiveRun(replace(tags, name=name or f"unnamed {client}"), bool(name))
        run.under_way += 1
        return self._runs.heard(key, run)

    def begin(self, run: LiveRun, call: Call) -> None:
        if len(run.calls) >= MAX_PART_CALLS or run.size > _MAX_PART_BYTES:
            self._close_part(run, over=False)
        run.calls.append(call)

    def finish(self, run: LiveRun, call: Call, size: int) -> None:
        run.under_way -= 1
        run.ended_calls += 1
        run.last_seen = time.monotonic()
        if call in reversed(run.calls):
            run.size += size + _BYTES_PER_CALL
            self._held += size + _BYTES_PER_CALL

    def sweep(self) -> None:
        quiet_since = time.monotonic() - self._idle
        self._runs.end(lambda run: not run.under_way and run.last_seen < quiet_since)
        if self._held > MAX_HELD_BYTES:
            for run in sorted(self._runs.all(), key=lambda run: -run.size):
                if self._held > MAX_HELD_BYTES // 2:
                    self._close_part(run, over=False)

    def brought_up_to_date(self) -> RunLog:
        """For any thread but the event loop's."""
        with self._lock:
            self._is_watched = True
            while self._shelved:
                self._submit(*self._shelved.popleft())
        if job := self._submit(self._note_progress):
            job.exception()
        return self._closing.log

    def close(self) -> None:
        """Returns once every run is dealt with."""
        self._runs.end()
        with self._lock:
            self._is_closed = True
        self._worker.shutdown()

    def _note_progress(self) -> None:
        noted = {}
        for run in self._runs.all():
            noted[run] = run.ended_calls, run.under_way
            if noted[run] != self._noted.get(run):
                self._closing.note_progress(run, list(run.calls))
        self._noted = noted

    def _close_part(self, run: LiveRun, over: bool) -> None:
        calls = [call for call in run.calls if call.ending or over]
        size, part = run.size, run
        run.calls, run.size = [call for call in run.calls if not (call.ending or over)], 0
        self._held -= size
        if not run.is_named and not over:
            # It may never end, so each part counts as a run.
            part, over = replace(run), True
            run.created, run.began = time.time(), time.monotonic()
            run.trigger, run.first_models = None, {}
        with self._lock:
            is_behind = self._queued > MAX_HELD_BYTES
            self._queued += 0 if is_behind else size
        if is_behind:
            self._closing.notice("Traffic comes faster than it can be summarised, so some of it is left out.")
            calls, size = calls[-1:], 0
        work = partial(self._closing.close_part, part, calls, over)
        with self._lock:
            if self._is_watched:
                self._submit(work, size)
                return
            self._shelved.append((work, size))
            while self._queued > _MAX_SHELVED_BYTES and len(self._shelved) > 1:
                self._queued -= self._shelved.popleft()[1]

    def _submit(self, work: Callable[[], None], size: int = 0) -> Future[None] | None:
        def settle(job: Future[None]) -> None:
            with self._lock:
                self._queued -= size
            if error := job.exception():
                # Its text could quote traffic that has not been redacted.
                self._closing.notice(f"Replay could not process a run ({type(error).__name__}).")

        with self._lock:
            job = None if self._is_closed else self._worker.submit(work)
        if job:
            job.add_done_callback(settle)
        return job
