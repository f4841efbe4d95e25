"""Several runs of one mutant with a real model, so that the model's ordinary variation is no finding."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from replay.judge.change import Weight
from replay.judge.result import Result
from replay.judge.spread import Rate, Sampled
from replay.judge.verdict import UNDECIDED, WORST_FIRST, Verdict
from replay.playback.questions import AnswerChoice
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label
from replay.traffic.text import one_line

_SUMMARY_WIDTH = 100


type Attempt = Callable[[Sequence[Edit], AnswerChoice], Awaitable[Result]]


class Sampler:
    """Remembers the baseline's own spread, which all mutants that part from it at one exchange share."""

    def __init__(self, attempt: Attempt, samples: int, fail_on: frozenset[Verdict] | None) -> None:
        self._attempt, self._samples, self._fail_on = attempt, samples, fail_on
        self._usual: dict[tuple[int, int], Rate] = {}

    async def result(self, edits: Sequence[Edit], seed: int, confirm: Attempt | None = None) -> Result:
        """`confirm` makes the run that is shown, in place of the sampler's own way."""
        if self._samples == 1:
            return await (confirm or self._attempt)(edits, AnswerChoice(seed))
        choices = [AnswerChoice(seed + at, None if edits else 1) for at in range(self._samples)]
        first = await self._attempt(edits, choices[0])
        if (parting := parting_of(first)) is None:
            return await confirm(edits, choices[0]) if confirm else first
        results = [first, *[await self._attempt(edits, choice) for choice in choices[1:]]]
        rate = self._rate(results)
        if not edits:
            self._usual[seed, parting] = rate
        elif (seed, parting) not in self._usual:
            controls = [await self._attempt((), replace(choice, afresh_from=parting)) for choice in choices]
            self._usual[seed, parting] = self._rate(controls)
        at = self._most_telling(results)
        shown = await confirm(edits, choices[at]) if confirm else results[at]
        return self._concluded(shown, rate, self._usual[seed, parting])

    def _rate(self, results: Sequence[Result]) -> Rate:
        return Rate.of((result.verdict, result.fails_under(self._fail_on)) for result in results)

    def _most_telling(self, results: Sequence[Result]) -> int:
        """The worst failure, or else the commonest of the decided verdicts."""
        counts = Counter(result.verdict for result in results)

        def rank(at: int) -> tuple[int, ...]:
            verdict = results[at].verdict
            if results[at].fails_under(self._fail_on):
                return 0, WORST_FIRST.index(verdict)
            return 1, verdict in UNDECIDED, -counts[verdict], WORST_FIRST.index(verdict)

        return min(range(len(results)), key=rank)

    def _concluded(self, shown: Result, rate: Rate, usual: Rate) -> Sampled:
        result = Sampled(**vars(shown), rate=rate, usual=usual)
        figures = f"live: {rate}" + (f"; baseline: {usual}" if shown.cassette.edits else "")
        if not shown.fails_under(self._fail_on) or rate.exceeds(usual) or _harms_before_the_model(shown):
            return replace(result, summary=f"{one_line(shown.summary, _SUMMARY_WIDTH)} [{figures}]")
        summary = f"{shown.verdict}, within the model's own variation [{figures}]: {shown.summary}"
        checks = tuple(replace(check, in_verdict=True) for check in shown.checks)
        return replace(result, verdict=Verdict.FLAKY, summary=summary, checks=checks)


def _harms_before_the_model(result: Result) -> bool:
    steps = result.alignment.run.steps
    continued = (step.number for step in steps if step.label is Label.CONTINUED)
    first = next(continued, len(steps))
    return any(
        change.weight is Weight.HARM and change.step and change.step <= first for change in result.changes
    )


def parting_of(result: Result) -> int | None:
    """The recorded exchange in whose place a real model first answered."""
    served = (exchange.served for exchange in result.cassette.exchanges)
    return next((each.source or 1 for each in served if each and each.label is Label.CONTINUED), None)
