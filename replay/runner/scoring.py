"""The checks that cost a request or a process, and so run only when the user asks for them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from replay.errors import ReplayError
from replay.judge.checks.rubrics import unjudged
from replay.judge.checks.transcript import transcript
from replay.judge.result import Result
from replay.runner.judge import Judge
from replay.runner.scorers import Scorer, ensure_runnable, run_scorer


@dataclass(frozen=True, slots=True)
class Scoring:
    """Holds no key, and can be pickled if its scorers can."""

    judge: Judge | None = None
    scorers: tuple[Scorer, ...] = ()

    @classmethod
    def of(cls, judge: str | None, judge_url: str | None, scorers: Scorer | Iterable[Scorer]) -> Self:
        if judge_url and not judge:
            raise ReplayError("a judge's URL is given, but no judge. Add one, such as --judge openai:MODEL.")
        listed = (scorers,) if isinstance(scorers, str) or callable(scorers) else tuple(scorers)
        for scorer in listed:
            ensure_runnable(scorer)
        return cls(Judge.named(judge, judge_url) if judge else None, listed)


def score(result: Result, scoring: Scoring) -> Result:
    """The result with the judge's and the scorers' checks added, and its verdict unchanged. It blocks."""
    if not scoring.judge and not scoring.scorers:
        return result
    run, checks = transcript(result), list(result.checks)
    if scoring.judge:
        was_ended = result.alignment.run.was_ended
        checks += unjudged("the run was ended before its answer") if was_ended else scoring.judge.grade(run)
    checks += [run_scorer(scorer, run) for scorer in scoring.scorers]
    return replace(result, checks=tuple(checks))
