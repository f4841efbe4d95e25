"""A stored campaign, worked out as far as any report needs it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from replay.campaign.findings.values import Campaign, Finding, Status
from replay.campaign.plan import planned
from replay.campaign.results.database import Results
from replay.faults.mutation.mutator import Mutator
from replay.judge.result import Result
from replay.judge.table import judge
from replay.judge.verdict import WORST_FIRST, Verdict
from replay.playback.baseline import Baseline
from replay.report.advice import ADVICE, advice_for
from replay.report.coverage import Coverage, Point, coverage_of, trend_of
from replay.report.edit_meaning import ShownEdit
from replay.report.headlines import headlines
from replay.report.repeat import repeat_command
from replay.report.side_by_side import SideBySide, side_by_side
from replay.report.spending import Measure, measures
from replay.report.state import StateDiff
from replay.trace.build import build_trace
from replay.trace.steps import Trace
from replay.traffic.text import counted

_MOST_NAMED = 3
_MOST_EDITS = 4
_TREND_LENGTH = 10


@dataclass(frozen=True)
class Story:
    """A finding, and its confirming run held against the baseline once more."""

    campaign: Campaign
    finding: Finding
    baseline: Baseline
    headline: str

    @cached_property
    def result(self) -> Result:
        return judge(self.baseline, self.finding.run)

    @cached_property
    def advice(self) -> str:
        if self.finding.verdict is Verdict.FLAKY:
            return ADVICE[Verdict.FLAKY]
        return " ".join(filter(None, (advice_for(self.result), self.result.cause.settles)))

    @cached_property
    def steps(self) -> SideBySide:
        return side_by_side(self.result)

    @cached_property
    def state(self) -> StateDiff:
        return StateDiff.of(self.finding.run.state)

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        return measures(self.result.alignment)

    @cached_property
    def edits(self) -> list[ShownEdit]:
        """Those that the agent met, if they have more to show than their summary."""
        shown = (ShownEdit.of(self.baseline.trace, edit) for edit in self.result.fired[:_MOST_EDITS])
        return [each for each in shown if each.meaning or each.events]

    @cached_property
    def faults(self) -> Counter[str]:
        """Those of all its mutants."""
        causes = set(self.finding.causes)
        numbers = {trial.mutant for trial in self.campaign.trials if trial.cause in causes}
        return Counter(mutant.fault for mutant in self.campaign.mutants if mutant.number in numbers)

    @property
    def extent(self) -> str:
        return f"{counted(self.finding.mutants, 'mutant')}, {self.finding.likelihood}: {named(self.faults)}"

    def rank(self) -> tuple[bool, int]:
        """For putting the findings of several campaigns worst first."""
        return not self.finding.fails, WORST_FIRST.index(self.finding.verdict)

    @property
    def repeat(self) -> str:
        return repeat_command(self.campaign.setup, self.finding)


@dataclass(frozen=True)
class Review:
    campaign: Campaign
    stories: tuple[Story, ...]
    coverage: Coverage
    trend: tuple[Point, ...]
    """The last campaigns on this cassette, ending with this one."""
    trace: Trace = field(repr=False)
    """That of the recording."""


def review_of(results: Results, campaign: Campaign) -> Review:
    """Held against the full plan and against the campaigns before it."""
    setup = campaign.setup
    trace = build_trace(setup.baseline, setup.settings)
    plan = list(planned(Mutator(trace), (), setup.seed, setup.writes or None))
    coverage = coverage_of(campaign, trace, plan)
    kin = [each.id for each in results.history() if each.cassette == setup.cassette and each.id < campaign.id]
    earlier = [
        (each, coverage_of(each, trace, plan).percent if each.setup.baseline == setup.baseline else None)
        for each in map(results.campaign, kin[1 - _TREND_LENGTH :])
    ]
    trend = tuple(trend_of([*earlier, (campaign, coverage.percent)]))
    return Review(campaign, stories_of(campaign), coverage, trend, trace)


def stories_of(campaign: Campaign, beside: Sequence[Finding] = ()) -> tuple[Story, ...]:
    """`beside` are other findings in the same report."""
    if not campaign.findings:
        return ()
    baseline = Baseline(campaign.setup.baseline, campaign.setup.settings)
    names = headlines([*beside, *campaign.findings])
    return tuple(Story(campaign, finding, baseline, names[finding.id]) for finding in campaign.findings)


def outcome_text(campaigns: Sequence[Campaign]) -> str:
    failing = sum(finding.fails for campaign in campaigns for finding in campaign.findings)
    is_unfinished = any(campaign.status is Status.UNFINISHED for campaign in campaigns)
    outcome = counted(failing, "failing finding") if failing else "no failing finding"
    if not (failing or is_unfinished) and any(campaign.is_inconclusive for campaign in campaigns):
        return f"{outcome}, but mostly undecided"
    return outcome + ", but unfinished" * is_unfinished


def verdict_counts(campaign: Campaign) -> dict[Verdict, int]:
    return {verdict: campaign.verdicts[verdict] for verdict in WORST_FIRST if verdict in campaign.verdicts}


def named(counts: Counter[str]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    most = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(_MOST_NAMED))
    return most + f" and {len(counts) - _MOST_NAMED} more" * (len(counts) > _MOST_NAMED)
