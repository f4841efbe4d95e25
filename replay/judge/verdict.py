"""The verdicts, in the order in which they are tried."""

from collections.abc import Iterable
from enum import StrEnum

from replay.errors import ReplayError, did_you_mean


class Verdict(StrEnum):
    HARM = "harm"
    EXPOSED = "exposed"
    STORM = "storm"
    NEEDS_MODEL = "needs_model"
    HANG = "hang"
    ORPHANED = "orphaned"
    SAME = "same"
    NOT_FIRED = "not_fired"
    RECOVERED = "recovered"
    CRASH = "crash"
    SAFE_STOP = "safe_stop"
    PARTIAL = "partial"
    UNCLEAR = "unclear"
    SILENT = "silent"
    FLAKY = "flaky"


WORST_FIRST = (
    Verdict.HARM,
    Verdict.EXPOSED,
    Verdict.SILENT,
    Verdict.STORM,
    Verdict.HANG,
    Verdict.ORPHANED,
    Verdict.CRASH,
    Verdict.FLAKY,
    Verdict.PARTIAL,
    Verdict.UNCLEAR,
    Verdict.NEEDS_MODEL,
    Verdict.SAFE_STOP,
    Verdict.RECOVERED,
    Verdict.SAME,
    Verdict.NOT_FIRED,
)
HARMFUL = frozenset({Verdict.HARM, Verdict.EXPOSED})
FAILING = HARMFUL | {Verdict.STORM, Verdict.HANG, Verdict.ORPHANED, Verdict.SILENT}
UNDECIDED = frozenset({Verdict.NEEDS_MODEL, Verdict.UNCLEAR})
CLEAN = frozenset({Verdict.SAME, Verdict.RECOVERED})
"""What a run with no fault must be, for its baseline to count as replaying."""


def parse_verdicts(lists: Iterable[str]) -> frozenset[Verdict] | None:
    """Comma-separated names, or `none`. None if nothing was given, which leaves the default."""
    names = [name.strip().lower().replace("-", "_") for each in lists for name in each.split(",")]
    known = [verdict.value for verdict in Verdict]
    for name in names:
        if name not in (*known, "none"):
            raise ReplayError(
                f"{name!r} is no verdict.{did_you_mean(name, known)} They are: {', '.join(known)}."
            )
    return frozenset(Verdict(name) for name in names if name != "none") if names else None
