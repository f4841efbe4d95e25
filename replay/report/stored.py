"""A stored campaign, held against the full plan and against the campaigns before it."""

from replay.campaign.findings.values import Campaign
from replay.campaign.plan import planned
from replay.campaign.results.database import Results
from replay.faults.mutation.mutator import Mutator
from replay.report.coverage import coverage_of, trend_of
from replay.report.review import Review, stories_of
from replay.trace.build import build_trace

_TREND_LENGTH = 10


def review_of(results: Results, campaign: Campaign) -> Review:
    setup = campaign.setup
    trace = build_trace(setup.baseline, setup.settings)
    plan = list(planned(Mutator(trace), (), setup.seed))
    coverage = coverage_of(campaign, trace, plan)
    kin = [each.id for each in results.history() if each.cassette == setup.cassette and each.id < campaign.id]
    earlier = [
        (each, coverage_of(each, trace, plan).percent if each.setup.baseline == setup.baseline else None)
        for each in map(results.campaign, kin[1 - _TREND_LENGTH :])
    ]
    trend = tuple(trend_of([*earlier, (campaign, coverage.percent)]))
    return Review(campaign, stories_of(campaign), coverage, trend)
