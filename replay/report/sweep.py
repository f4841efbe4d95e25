"""A sweep's table, and its JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby

from rich.text import Text

from replay.judge.rates import PASSING, Estimate, Level
from replay.report.terminal import label, labelled, plain, wrapped
from replay.traffic.jsonvalue import Json
from replay.traffic.text import tally

_COUNT_WIDTH, _ESTIMATE_WIDTH = 7, 18


def sweep_json(levels: Sequence[Level], notes: Sequence[str]) -> dict[str, Json]:
    return {"levels": [_level_json(level) for level in levels], "notes": list(notes)}


def sweep_lines(levels: Sequence[Level], notes: Sequence[str]) -> Iterator[Text]:
    for fault, rows in groupby(levels, lambda level: level.fault):
        yield plain(fault, "bold")
        yield _row(["rate", "runs", "fired"], ["recovery", *(f"pass^{k}" for k in levels[0].pass_k)], "dim")
        for level in rows:
            counts = [f"{level.rate * 100:g}%", f"{sum(level.verdicts.values()):,}", f"{level.fired:,}"]
            yield _row(counts, [_estimate(each) for each in (level.recovery, *level.pass_k.values())], "")
            if lost := tally(each for each in level.verdicts.items() if each[0] not in PASSING):
                yield from wrapped(label(""), lost, "red" if level.fails else "dim")
        yield Text()
    yield from wrapped(Text(), "In brackets: 95% confidence. pass^k: the chance that k runs all pass.", "dim")
    yield from labelled("note", *notes)


def _level_json(level: Level) -> dict[str, Json]:
    return {
        "fault": level.fault,
        "rate": level.rate,
        "runs": sum(level.verdicts.values()),
        "fired_count": level.fired,
        "verdicts": {verdict.value: count for verdict, count in level.verdicts.items()},
        "recovery": asdict(level.recovery) if level.recovery else None,
        "pass_k": {str(k): asdict(estimate) for k, estimate in level.pass_k.items()},
        "fails": level.fails,
    }


def _row(counts: Sequence[str], estimates: Sequence[str], style: str) -> Text:
    cells = [*(each.rjust(_COUNT_WIDTH) for each in counts), *(e.rjust(_ESTIMATE_WIDTH) for e in estimates)]
    return Text("".join(cells), style)


def _estimate(estimate: Estimate | None) -> str:
    return f"{estimate.value:.0%} ({estimate.low * 100:.0f}-{estimate.high:.0%})" if estimate else "-"
