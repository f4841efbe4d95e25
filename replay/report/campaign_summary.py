"""What a campaign showed and what it left open, in the words that every report shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from replay.campaign.findings.values import Campaign, Category, Trial
from replay.judge.verdict import Verdict
from replay.report.review import named
from replay.traffic.jsonvalue import Json
from replay.traffic.text import counted, listed, one_line, tally

_MOST_CRASHES = 6
_MOST_WRITES = 8
_LONGEST_CRASH = 80
_WHY_UNDECIDED = {
    Verdict.NEEDS_MODEL: "left the recording, which --live decides",
    Verdict.UNCLEAR: "ended with words that Replay cannot read",
    Verdict.NOT_FIRED: "never met the fault",
    Verdict.FLAKY: "ended otherwise in a plain process",
}


@dataclass(frozen=True)
class Crash:
    """The mutants that crashed for one cause."""

    summary: str
    mutants: int
    faults: tuple[str, ...]
    """Those of the first."""


def crashes_of(campaign: Campaign, trials: Iterable[Trial]) -> list[Crash]:
    """The commonest first."""
    faults = {mutant.number: mutant.faults for mutant in campaign.mutants}
    shown: dict[str, str] = {}
    by_cause = defaultdict(list)
    for trial in trials:
        if trial.category(campaign.setup.fail_on) is Category.CRASHED:
            by_cause[shown.setdefault(trial.cause, trial.summary)].append(trial.mutant)
    crashes = (Crash(text, len(each), faults.get(each[0], ())) for text, each in by_cause.items())
    return sorted(crashes, key=lambda crash: -crash.mutants)


def open_points(campaign: Campaign, trials: Sequence[Trial]) -> Iterator[tuple[str, str]]:
    """Why these of its trials are no pass although they do not fail: each reason, after a label."""
    crashes = crashes_of(campaign, trials)
    for crash in crashes[:_MOST_CRASHES]:
        yield "crashes", f"{crash.mutants:,} with {one_line(crash.summary, _LONGEST_CRASH)}"
    if rest := crashes[_MOST_CRASHES:]:
        yield "crashes", f"{sum(each.mutants for each in rest):,} with {counted(len(rest), 'other cause')}"
    sites = {mutant.number: mutant.site for mutant in campaign.mutants}
    undecided = [each for each in trials if each.category(campaign.setup.fail_on) is Category.UNDECIDED]
    for verdict, why in _WHY_UNDECIDED.items():
        if where := Counter(sites.get(each.mutant, "?") for each in undecided if each.verdict is verdict):
            yield "open", f"{where.total():,} {why}; after damage to {named(where)}"


def summary_points(campaign: Campaign) -> Iterator[tuple[str, str]]:
    """Each line after its label. The texts hold recorded words."""
    counts = campaign.categories
    yield "runs", tally((each, n) for each, n in counts.items() if n or each is not Category.TOLERATED)
    yield from open_points(campaign, campaign.trials)
    if total := len(campaign.setup.writes):
        spared = [write.name for write in campaign.spared_writes]
        never = f"; never put at risk: {listed(list(dict.fromkeys(spared)), _MOST_WRITES)}" * bool(spared)
        yield "writes", f"{total - len(spared):,} of {total:,} put at risk{never}"


def summary_json(campaigns: Sequence[Campaign]) -> dict[str, Json]:
    return {
        "runs": {each.value: sum(one.categories[each] for one in campaigns) for each in Category},
        "inconclusive": is_inconclusive(campaigns),
        "crashes": [
            {"cassette": campaign.setup.cassette, **vars(crash)}
            for campaign in campaigns
            for crash in crashes_of(campaign, campaign.trials)
        ],
        "writes_not_at_risk": [
            {"cassette": campaign.setup.cassette, "write": write.name, "target": write.site or write.answer}
            for campaign in campaigns
            for write in campaign.spared_writes
        ],
    }


def is_inconclusive(campaigns: Sequence[Campaign]) -> bool:
    return any(each.is_inconclusive for each in campaigns) and not any(each.fails for each in campaigns)
