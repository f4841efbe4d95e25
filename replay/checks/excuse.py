"""When a test passes although its run has a failing verdict."""

from replay.checks.reading import Reading
from replay.comparison.finding_causes import is_unnoticeable_damage, trial_of
from replay.comparison.result import Result


def is_excused(result: Result) -> bool:
    """Whether a campaign would only list it, as damage that no client could notice.

    A pass also claims that there is no harm. So the run must have reached its own end, and must not
    have left a fault unmet that a client could have noticed.
    """
    is_whole = not Reading(result).was_ended and is_unnoticeable_damage(result.cassette.edits)
    return result.fails and trial_of(0, result).excused and is_whole
