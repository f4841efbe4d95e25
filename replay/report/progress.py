"""A campaign's progress: a bar on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from replay.campaign.progress import Progress, Stage, Watch
from replay.traffic.text import counted, printable

_LOG_EVERY = 10.0
_BAR_WIDTH = 16


def duration_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{max(rest, 1)} s"


class _Pace:
    """Counts from the stage's first result, since starting the workers says nothing of the rest."""

    def __init__(self) -> None:
        self.now: Progress | None = None
        self._first: tuple[float, int] | None = None

    def note(self, progress: Progress) -> None:
        was = self.now
        if was is None or (was.cassette, was.stage) != (progress.cassette, progress.stage):
            self._first = None
        elif self._first is None and progress.done > was.done:
            self._first = time.monotonic(), progress.done
        self.now = progress

    def text(self) -> str:
        now, first = self.now, self._first
        if now is None:
            return "checking the baseline"
        parts = [f"{now.done:,}/{now.total:,} {now.stage}"]
        if first and now.done > first[1] and now.stage is not Stage.CONFIRMING:
            rate = (now.done - first[1]) / max(time.monotonic() - first[0], 1e-3)
            parts += [f"{rate:.1f}/s", f"{duration_text((now.total - now.done) / rate)} left"]
        if now.findings is not None and now.stage is Stage.MUTANTS:
            parts.append(counted(now.findings, "finding"))
        return ", ".join(parts)

    def waiting(self) -> str:
        if not (self.now and self.now.waits):
            return ""
        count, oldest = len(self.now.waits), max(self.now.waits, key=lambda wait: wait.age)
        text = f"waiting in real time on {' '.join(oldest.faults) or 'a run with no fault'}"
        text += f" for {duration_text(oldest.age)}"
        text += f", at most {duration_text(oldest.left)} more" if oldest.left is not None else ""
        text += f", since {oldest.obstacle}" * bool(oldest.obstacle)
        return printable(text + f"; {counted(count - 1, 'other run')} asleep" * (count > 1))

    def __rich__(self) -> Group:
        now = self.now
        bar = ProgressBar(max(now.total, 1) if now else None, now.done if now else 0, _BAR_WIDTH)
        row = Table.grid(padding=(0, 1))
        row.add_row(bar, Text(self.text(), no_wrap=True))
        return Group(row, *[Text(waiting) for waiting in [self.waiting()] if waiting])


@contextmanager
def shown_progress() -> Iterator[Watch]:
    """On stderr. The bar leaves nothing behind."""
    pace = _Pace()
    console = Console(file=sys.stderr)
    if sys.stderr.isatty() and not console.is_dumb_terminal:
        with Live(pace, console=console, transient=True, refresh_per_second=5, redirect_stdout=False):
            yield pace.note
        return
    logged = time.monotonic()

    def log(progress: Progress) -> None:
        nonlocal logged
        pace.note(progress)
        if time.monotonic() - logged >= _LOG_EVERY:
            logged = time.monotonic()
            text = ", ".join(filter(None, (pace.text(), pace.waiting())))
            print(printable(f"{progress.cassette}: {text}"), file=sys.stderr, flush=True)

    yield log
