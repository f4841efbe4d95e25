"""Coverage and its trend, for a terminal and as JSON."""

import time
from collections.abc import Iterator, Sequence

from rich.text import Text

from replay.report.coverage import Coverage, Point, State, percent_text
from replay.report.review import Review
from replay.report.terminal import label, labelled, width, wrapped
from replay.traffic.jsonvalue import Json
from replay.traffic.text import listed, one_line, printable

STATE_NAMES = {
    State.DECIDED: "decided",
    State.NEEDS_MODEL: "need a model",
    State.NOT_FIRED: "never reached",
    State.UNTRIED: "not tried",
}
_MOST_NAMED = 12
_COLUMN = 14


def coverage_text(coverage: Coverage) -> str:
    states = coverage.states
    gaps = [f"{states[each]:,} {STATE_NAMES[each]}" for each in list(State)[1:] if states[each]]
    decided = f"{states[State.DECIDED]:,} of {len(coverage.possible):,} pairs of fault and place decided"
    return f"{percent_text(coverage.percent)}: {', '.join([decided, *gaps])}"


def blind_spots(coverage: Coverage) -> Iterator[tuple[str, str]]:
    if coverage.observed:
        yield "Only observed, so faults reach only their results", listed(coverage.observed, _MOST_NAMED)
    if coverage.uncalled:
        yield "Offered to the model and never called", listed(coverage.uncalled, _MOST_NAMED)


def date_text(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))


def trend_text(trend: Sequence[Point]) -> str:
    """Empty unless an earlier campaign tried the same mutants: a narrower one would read as a fix."""
    counts, last = [str(point.failing) for point in trend if point.is_comparable], trend[-1]
    if len(counts) < 2:
        return ""
    return f"failing findings {' -> '.join(counts)}; {last.new} new, {last.fixed} fixed"


def coverage_summary(review: Review) -> Iterator[Text]:
    yield from wrapped(label("coverage"), coverage_text(review.coverage))
    yield from labelled("trend", trend_text(review.trend))


def coverage_lines(review: Review) -> Iterator[Text]:
    coverage = review.coverage
    yield from wrapped(
        Text(), f"{review.campaign.setup.cassette}: coverage {coverage_text(coverage)}", "bold"
    )
    yield Text()
    yield _line("place", list(STATE_NAMES.values()), "dim")
    for place, states in coverage.by_place.items():
        yield _line(place, [f"{len(faults):,}" if faults else "-" for faults in states.values()])
    for state in list(State)[1:]:
        gaps = {place: states[state] for place, states in coverage.by_place.items() if states[state]}
        yield from [Text(), Text(f"Faults: {STATE_NAMES[state]}", "bold")] * bool(gaps)
        for place, faults in gaps.items():
            yield from wrapped(Text("  "), f"{place}: {listed(faults, _MOST_NAMED)}")
    for why, tools in blind_spots(coverage):
        yield Text()
        yield from wrapped(Text(), f"{why}: {tools}")
    yield Text()
    yield _line("campaign", ["mutants", "coverage", "failing", "new, fixed"], "dim")
    for point in review.trend:
        percent = "-" if point.percent is None else percent_text(point.percent)
        change = "-" if point.new is None else f"{point.new}, {point.fixed}"
        figures = [f"{point.mutants:,}", percent, f"{point.failing:,}", change]
        yield _line(f"{point.id} {date_text(point.started).removesuffix(' UTC')}", figures)


def coverage_json(review: Review) -> dict[str, Json]:
    coverage = review.coverage
    return {
        "cassette": review.campaign.setup.cassette,
        "percent": coverage.percent,
        "places": coverage.by_place,
        "observed_tools": coverage.observed,
        "uncalled_tools": coverage.uncalled,
        "trend": [_point_json(point) for point in review.trend],
    }


def _point_json(point: Point) -> dict[str, Json]:
    return {
        "id": point.id,
        "started": point.started,
        "mutants": point.mutants,
        "percent": point.percent,
        "failing_count": point.failing,
        "new_count": point.new,
        "fixed_count": point.fixed,
    }


def _line(name: str, figures: Sequence[str], style: str = "") -> Text:
    first = Text(one_line(printable(name), 200))
    first.truncate(max(8, min(40, width() - _COLUMN * len(figures))), overflow="crop", pad=True)
    return Text.assemble(first, *(figure.rjust(_COLUMN) for figure in figures), style=style)
