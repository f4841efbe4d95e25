"""A campaign's summary, worst first, and its JSON."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.text import Text

from replay.comparison.finding_causes import exception_name
from replay.comparison.finding_groups import WORST_FIRST
from replay.comparison.findings import Campaign, Finding, Role, Status, Trial
from replay.comparison.verdict import Verdict
from replay.model.jsonvalue import Json
from replay.model.text import counted, one_line, printable
from replay.report.progress import duration_text
from replay.report.terminal import label, plain, verdict_text, width, wrapped

_MOST_HOPS = 5
_MOST_NAMED = 3
_LABELS = {Role.FAULT: "fault", Role.REACHED: "then", Role.EFFECT: "then", Role.OUTPUT: "output"}


def repeat_command(campaign: Campaign, finding: Finding) -> str:
    setup = campaign.setup
    timeout = finding.timeout and f"{finding.timeout:g}"
    given = [
        *(("--fault", spec) for spec in finding.faults),
        ("--seed", finding.seed),
        ("--timeout", timeout),
        ("--config", setup.config),
    ]
    options = [str(word) for flag, value in given if value for word in (flag, value)]
    options += [] if setup.contain else ["--no-contain"]
    return shlex.join(["replay", "run", setup.cassette, *options, "--", *setup.command])


def campaigns_json(campaigns: Sequence[Campaign]) -> dict[str, Json]:
    verdicts: Counter[Verdict] = Counter()
    for campaign in campaigns:
        verdicts.update(campaign.verdicts)
    return {
        "mutants": verdicts.total(),
        "verdicts": {verdict.value: verdicts[verdict] for verdict in WORST_FIRST if verdicts[verdict]},
        "findings": [finding_json(campaign, each) for campaign in campaigns for each in campaign.findings],
        "not_run": sum(len(campaign.mutants) for campaign in campaigns) - verdicts.total(),
        "notes": list(dict.fromkeys(note for campaign in campaigns for note in campaign.notes)),
    }


def finding_json(campaign: Campaign, finding: Finding) -> dict[str, Json]:
    return {
        "id": finding.id,
        "verdict": finding.verdict.value,
        "faults": list(finding.faults),
        "summary": finding.summary,
        "effects": list(finding.effects),
        "fails": finding.fails,
        "likelihood": finding.likelihood.value,
        "mutants": finding.mutants,
        "cassette": campaign.setup.cassette,
        "seed": finding.seed,
        "repeat": repeat_command(campaign, finding),
        "trail": [asdict(hop) for hop in finding.trail],
    }


def campaigns_lines(campaigns: Sequence[Campaign]) -> Iterator[Text]:
    for at, campaign in enumerate(campaigns):
        yield from [Text()] * bool(at)
        yield from _campaign_lines(campaign)


def finding_lines(campaign: Campaign, finding: Finding) -> Iterator[Text]:
    yield from headline(finding)
    *hops, output = finding.trail
    telling = sorted(hops, key=lambda hop: hop.role is Role.REACHED)[:_MOST_HOPS]
    previous = ""
    for hop in [*(hop for hop in hops if hop in telling), output]:
        name = _LABELS[hop.role]
        text = one_line(f"[{hop.branch}] {hop.text}" if hop.branch else hop.text, 2 * width() - 30)
        yield from wrapped(label("" if name == previous else name), text, "red" * (hop.role is Role.EFFECT))
        previous = name
    yield from wrapped(label("seen"), _extent(campaign, finding))
    yield Text.assemble(label("repeat"), plain(repeat_command(campaign, finding)))


def _campaign_lines(campaign: Campaign) -> Iterator[Text]:
    for finding in campaign.findings:
        if finding.fails:
            yield from finding_lines(campaign, finding)
            yield Text()
    if listed := [finding for finding in campaign.findings if not finding.fails]:
        yield Text("Listed without failing", "bold")
        for finding in listed:
            yield from headline(finding)
            why = "no client could notice: " if finding.excused else ""
            yield from wrapped(label("fault"), why + " ".join(finding.faults))
        yield Text()
    yield from _totals(campaign)


def headline(finding: Finding) -> Iterator[Text]:
    lead = Text.assemble(verdict_text(finding.verdict), "  ")
    room = width() - len(lead) - len(finding.id) - 2
    first, *rest = textwrap.wrap(printable(finding.summary), room, break_on_hyphens=False) or [""]
    yield Text.assemble(lead, Text(first.ljust(room + 2), "bold"), plain(finding.id, "dim"))
    yield from (Text(" " * len(lead) + line, "bold") for line in rest)


def _extent(campaign: Campaign, finding: Finding) -> str:
    faults = _faults_of(campaign, [t for t in campaign.trials if t.cause in finding.causes])
    return f"{counted(finding.mutants, 'mutant')}, {finding.likelihood}: {_named(faults)}"


def _totals(campaign: Campaign) -> Iterator[Text]:
    setup = campaign.setup
    failing = sum(finding.fails for finding in campaign.findings)
    shard = f" (shard {setup.shard[0]}/{setup.shard[1]})" * (setup.shard[1] > 1)
    outcome = counted(failing, "failing finding") if failing else "no failing finding"
    outcome += ", but unfinished" * (campaign.status is Status.UNFINISHED)
    ran = f"{counted(len(campaign.trials), 'mutant')} in {duration_text(campaign.seconds)}"
    yield from wrapped(Text(), f"{setup.cassette}{shard}: {ran}, {outcome}", "bold")
    counts = [f"{campaign.verdicts[each]:,} {each}" for each in WORST_FIRST if each in campaign.verdicts]
    yield from wrapped(label("verdicts"), ", ".join(counts) or "none")
    if crashes := [trial for trial in campaign.trials if trial.verdict is Verdict.CRASH]:
        errors = Counter(exception_name(trial.summary) or "other" for trial in crashes)
        yield from wrapped(label("crashes"), _named(errors))
    if undecided := [trial for trial in campaign.trials if trial.verdict is Verdict.NEEDS_MODEL]:
        sites = {mutant.number: mutant.site for mutant in campaign.mutants}
        where = _named(Counter(sites[trial.mutant] for trial in undecided))
        yield from wrapped(
            label("open"), f"undecided, as the agent left the recording, after damage to {where}"
        )
    for note in campaign.notes:
        yield from wrapped(label("note"), note)


def _faults_of(campaign: Campaign, trials: Sequence[Trial]) -> Counter[str]:
    numbers = {trial.mutant for trial in trials}
    return Counter(mutant.fault for mutant in campaign.mutants if mutant.number in numbers)


def _named(counts: Counter[str]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    named = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(_MOST_NAMED))
    return named + f" and {len(counts) - _MOST_NAMED} more" * (len(counts) > _MOST_NAMED)
