"""The open runs: splits traffic among them, ends those that have gone quiet, and bounds their memory."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from replay.staging.control.runlog import RunLog
from replay.staging.live.closing import Closing
from replay.staging.live.drafts import Drafts
from replay.staging.live.run import Call, LiveRun
from replay.staging.open_runs import OpenRuns
from replay.staging.runs import RunTags
from replay.trace.conversations.sorter import Sorter
from replay.trace.conversations.splitting import UNATTRIBUTED
from replay.traffic.limits import MIB

MAX_OPEN_RUNS = 10_000
MAX_PART_CALLS = 1000
MAX_HELD_BYTES = 512 * MIB
_MAX_PART_BYTES = 64 * MIB
_BYTES_PER_CALL = 4096
_RULED_CALLS = 64
_MAX_SHELVED_BYTES = 16 * MIB
_KEPT_APART = (
    "Requests to {} carried nothing of one conversation, so they are kept apart as `unattributed`. If a "
    "conversation needs them to replay, pass Replay-Run on, or use `replay record -o FOLDER/ --inbound`."
)


class RunTracker:
    """Used on the event loop, but for `brought_up_to_date`. All slow work is on one thread of its own."""

    def __init__(self, closing: Closing, idle: float, drafts: Drafts | None, has_inbound: bool) -> None:
        """With drafts or inbound requests, those that name no run are told apart by content."""
        self._closing, self._idle, self._drafts = closing, idle, drafts
        self._runs = OpenRuns[LiveRun](MAX_OPEN_RUNS, self._close, lambda run: run.under_way > 0)
        self._sorter = Sorter[LiveRun, Call](self._claim, self._join) if drafts or has_inbound else None
        self._has_inbound = has_inbound
        self._ruled = OpenRuns[LiveRun](MAX_OPEN_RUNS, lambda _: None)
        self._aliases: dict[Hashable, LiveRun] = {}
        self._noted: dict[LiveRun, tuple[int, int]] = {}
        self._worker = ThreadPoolExecutor(1)
        self._lock = threading.RLock()
        self._held = self._queued = 0
        self._is_closed = False
        self._is_watched = bool(drafts or closing.exporter)
        self._shelved: deque[tuple[Callable[[], None], int]] = deque()
        """Summaries cost as much as proxying. Until someone asks for one, only the latest work is kept."""

    def begin(self, call: Call, tags: RunTags, client: str, spare_name: str = "") -> LiveRun:
        """The run of a request that has come whole. It stays open until `finish`.

        `spare_name` is for an inbound request that continues no run.
        """
        name = tags.name or tags.trace_id
        run = self._runs.get((name,)) or self._aliases.get((name,))
        if not run and self._sorter and not tags.name:
            run = self._sorter.find(call)
            if run and name:
                self._alias((name,), run)
            if not (name or run or call.is_inbound) and self._sorter.opens(call):
                spare_name = f"{UNATTRIBUTED if self._has_inbound else 'conversation'}-{secrets.token_hex(4)}"
        run = call.run = run or self._run_of(tags, name or spare_name, client)
        run.tags = run.tags.filled_from(tags)
        run.under_way += 1
        self._runs.heard(run.keys[0], run)
        if len(run.calls) >= MAX_PART_CALLS or run.size > _MAX_PART_BYTES:
            self._close_part(run, over=False)
        run.calls.append(call)
        if self._drafts:
            self._drafts.begin(run, call)
        if self._sorter:
            self._sorter.begin(call, run if run.is_named else None)
        return call.run

    def ruled_as(self, call: Call, tags: RunTags, client: str) -> LiveRun:
        """For a policy, a client's unnamed requests are one run, or the unattributed would escape it."""
        assert call.run
        if not self._sorter or tags.name or tags.trace_id:
            return call.run
        key = (client, tags.tenant, tags.task)
        run = self._ruled.get(key) or LiveRun(tags._replace(name=f"unnamed {client}"), is_named=False)
        run.calls = [*run.calls[-_RULED_CALLS:], call]
        return self._ruled.heard(key, run)

    def finish(self, call: Call) -> None:
        if not (run := call.run):
            return
        run.under_way -= 1
        run.ended_calls += 1
        run.last_seen = time.monotonic()
        call.size += call.capture.size + _BYTES_PER_CALL
        if call in reversed(run.calls):
            run.size += call.size
            self._held += call.size
            if self._drafts:
                self._drafts.add(run, [call])
        if self._sorter:
            self._sorter.end(call)

    def sweep(self) -> None:
        quiet_since = time.monotonic() - self._idle
        self._runs.end(lambda run: not run.under_way and run.last_seen < quiet_since)
        self._ruled.end(
            lambda run: all(
                call.run and call.run.last_seen < quiet_since and call.ending for call in run.calls
            )
        )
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
        if self._drafts:
            self._drafts.close()

    def _run_of(self, tags: RunTags, name: str, client: str) -> LiveRun:
        key = (name,) if name else (client, tags.tenant, tags.task)
        title = name or f"{UNATTRIBUTED if self._sorter else 'unnamed'} {client}"
        return self._runs.get(key) or LiveRun(tags._replace(name=title), bool(name), keys=[key])

    def _alias(self, key: Hashable, run: LiveRun) -> None:
        if len(run.keys) < MAX_PART_CALLS:
            run.keys.append(key)
            self._aliases[key] = run

    def _claim(self, call: Call, run: LiveRun) -> None:
        if call.run and call in call.run.calls:
            self._move([call], call.run, run)

    def _join(self, part: LiveRun, whole: LiveRun) -> None:
        whole.tags = whole.tags.filled_from(part.tags)
        self._move(list(part.calls), part, whole)
        self._close(self._runs.pop(part.keys[0]))
        for key in part.keys:
            self._alias(key, whole)

    def _move(self, calls: Sequence[Call], old: LiveRun, new: LiveRun) -> None:
        ended = [call for call in calls if call.ending]
        for run, sign in ((old, -1), (new, 1)):
            run.under_way += sign * (len(calls) - len(ended))
            run.size += sign * sum(call.size for call in ended)
            run.ended_calls += 1
        old.calls = [call for call in old.calls if call not in calls]
        new.calls = sorted([*new.calls, *calls], key=lambda call: call.arrived)
        new.last_seen = time.monotonic()
        for call in calls:
            call.run = new
            if self._drafts:
                self._drafts.begin(new, call)
        if self._drafts:
            self._drafts.add(new, ended)

    def _close(self, run: LiveRun) -> None:
        if self._sorter:
            self._sorter.forget(run)
        for key in run.keys:
            self._aliases.pop(key, None)
        self._close_part(run, over=True)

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
        if self._drafts:
            self._drafts.finish(run, calls)
        if self._sorter and run.tags.name.startswith(UNATTRIBUTED):
            for call in calls:
                self._sorter.give_up(call)
                self._closing.notice(_KEPT_APART.format(call.capture.host))
        if over and not (calls or run.parts):
            # All that it held has gone to other runs.
            self._submit(partial(self._closing.log.forget, run.tags.name, run.created))
            return
        run.parts += run.is_named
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
