"""A campaign's summary, worst first, and its JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain

from rich.text import Text

from replay.campaign.findings.values import Campaign
from replay.judge.result import state_json
from replay.judge.verdict import WORST_FIRST
from replay.report.campaign_summary import summary_json, summary_points
from replay.report.coverage_lines import coverage_summary
from replay.report.progress import duration_text
from replay.report.review import Review, Story, outcome_text, stories_of, verdict_counts
from replay.report.story import brief_lines, mention_lines
from replay.report.terminal import labelled, spaced, wrapped
from replay.traffic.jsonvalue import Json
from replay.traffic.text import counted, tally

_MOST_TOLD = 5


def campaigns_json(campaigns: Sequence[Campaign]) -> dict[str, Json]:
    verdicts = Counter(trial.verdict for campaign in campaigns for trial in campaign.trials)
    return {
        "mutants": verdicts.total(),
        "verdicts": {verdict.value: verdicts[verdict] for verdict in WORST_FIRST if verdicts[verdict]},
        **summary_json(campaigns),
        "findings": [finding_json(story) for campaign in campaigns for story in stories_of(campaign)],
        "not_run_count": sum(len(campaign.mutants) for campaign in campaigns) - verdicts.total(),
        "notes": list(dict.fromkeys(note for campaign in campaigns for note in campaign.notes)),
    }


def finding_json(story: Story) -> dict[str, Json]:
    campaign, finding = story.campaign, story.finding
    return {
        "id": finding.id,
        "verdict": finding.verdict.value,
        "faults": list(finding.faults),
        "summary": story.headline,
        "guess": story.result.guess,
        "settles": story.result.cause.settles or None,
        "effects": list(finding.effects),
        "assumed": list(finding.assumed),
        **state_json(finding.run.state),
        "fails": finding.fails,
        "excused": finding.excused,
        "likelihood": finding.likelihood.value,
        "mutants": finding.mutants,
        "cassette": campaign.setup.cassette,
        "seed": finding.seed,
        "repeat": story.repeat,
        "trail": [asdict(hop) for hop in finding.trail],
    }


def campaigns_lines(campaigns: Sequence[Campaign]) -> Iterator[Text]:
    return spaced(_campaign_lines(campaign, stories_of(campaign), ()) for campaign in campaigns)


def reviews_lines(reviews: Sequence[Review]) -> Iterator[Text]:
    """The same, with coverage and the trend."""
    return spaced(_campaign_lines(each.campaign, each.stories, coverage_summary(each)) for each in reviews)


def _campaign_lines(campaign: Campaign, stories: Sequence[Story], more: Iterable[Text]) -> Iterator[Text]:
    failing = [story for story in stories if story.finding.fails]
    blocks = [brief_lines(story) for story in failing[:_MOST_TOLD]]
    for heading, others in (
        ("Also failing", failing[_MOST_TOLD:]),
        ("Listed without failing", [story for story in stories if not story.finding.fails]),
    ):
        blocks += [chain([Text(heading, "bold")], *map(mention_lines, others))] if others else []
    settling = dict.fromkeys(
        story.result.cause.settles for story in stories if story not in failing[:_MOST_TOLD]
    )
    blocks += [labelled("settle", *settling)] * any(settling)
    hint = f"`replay report {stories[0].finding.id}` shows a finding step by step" if stories else ""
    return spaced([*blocks, chain(_totals(campaign), more, labelled("more", hint))])


def _totals(campaign: Campaign) -> Iterator[Text]:
    setup = campaign.setup
    shard = f" (shard {setup.shard[0]}/{setup.shard[1]})" * (setup.shard[1] > 1)
    ran = f"{counted(len(campaign.trials), 'mutant')} in {duration_text(campaign.duration)}"
    yield from wrapped(Text(), f"{setup.cassette}{shard}: {ran}, {outcome_text([campaign])}", "bold")
    yield from labelled("verdicts", tally(verdict_counts(campaign).items()) or "none")
    for name, text in summary_points(campaign):
        yield from labelled(name, text)
    yield from labelled("note", *campaign.notes)
