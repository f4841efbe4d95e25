"""The shards of a campaign, put together again. No agent is run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from replay.campaign.findings.groups import LIKELIEST_FIRST, folded, simplicity
from replay.campaign.findings.values import Campaign, Finding, Mutant, Status
from replay.campaign.results.database import read_results, write_results
from replay.errors import ReplayError
from replay.judge.verdict import Verdict
from replay.store.files import AnyPath

_MOST_NAMED = 10


def merge_shards(sources: Sequence[AnyPath], db: AnyPath) -> tuple[Campaign, ...]:
    """Adds the whole campaigns to `db`."""
    shards: dict[tuple[str, int], dict[int, Campaign]] = defaultdict(dict)
    for source in sources:
        for place, campaign in _latest_shards(source):
            shards[campaign.setup.plan, place][campaign.setup.shard[0]] = campaign
    if len({place for _, place in shards}) != len(shards):
        raise ReplayError(
            "these are shards of different campaigns. Every shard needs the same cassettes, faults, "
            "budget, seed, timeout, settings and version of Replay."
        )
    whole = [_merged([each[number] for number in sorted(each)]) for each in shards.values()]
    with write_results(db) as results:
        return tuple(results.add(whole))


def _latest_shards(source: AnyPath) -> Iterator[tuple[int, Campaign]]:
    """The last run of each shard of the last sharded command, with each cassette's place in that command."""
    with read_results(source) as results:
        if not (batches := results.batches()):
            raise ReplayError(f"{source} holds no campaign. Name the file that `replay test --shard` wrote.")
        last = next((batch for batch in reversed(batches) if batch[0].shard[1] > 1), batches[-1])
        plans = [each.plan for each in last]
        latest = {
            batch[0].shard: batch
            for batch in batches
            if batch[0].shard[1] == last[0].shard[1] and [each.plan for each in batch] == plans
        }
        for (shard, shards), batch in latest.items():
            for place, each in enumerate(batch):
                if each.status is not Status.FINISHED:
                    raise ReplayError(
                        f"shard {shard}/{shards} in {source} did not finish. Run it again with --resume."
                    )
                yield place, results.campaign(each.id)


def _merged(shards: Sequence[Campaign]) -> Campaign:
    first = shards[0]
    total = first.setup.shard[1]
    if any((each.setup.shard[1], each.setup.fail_on) != (total, first.setup.fail_on) for each in shards):
        raise ReplayError("these shards differ in the N of --shard K/N, or in --fail-on. Run them alike.")
    if missing := sorted(set(range(1, total + 1)) - {each.setup.shard[0] for each in shards}):
        named = ", ".join(f"{number}/{total}" for number in missing[:_MOST_NAMED])
        raise ReplayError(f"{first.setup.cassette} lacks shard {named}. Name the database of every shard.")
    mutants = {mutant.number: mutant for each in shards for mutant in each.mutants}
    by_id = defaultdict(list)
    for finding in (finding for each in shards for finding in each.findings):
        by_id[finding.id].append(finding)
    findings = [_one_of(same, mutants) for same in by_id.values()]
    return replace(
        first,
        setup=replace(first.setup, shard=(1, 1)),
        started=min(each.started for each in shards),
        duration=max(each.duration for each in shards),
        mutants=tuple(mutants[number] for number in sorted(mutants)),
        trials=tuple(sorted((t for each in shards for t in each.trials), key=lambda trial: trial.mutant)),
        findings=folded(findings, len(first.setup.baseline.exchanges)),
        notes=tuple(dict.fromkeys(note for each in shards for note in each.notes)),
        accepted=tuple(dict.fromkeys(pair for each in shards for pair in each.accepted)),
    )


def _one_of(same: Sequence[Finding], mutants: dict[int, Mutant]) -> Finding:
    """As a single process would have chosen: the simplest that was confirmed."""
    counting = [finding for finding in same if finding.verdict is not Verdict.FLAKY] or same
    return replace(
        min(counting, key=lambda finding: simplicity(mutants[finding.mutant])),
        mutants=sum(finding.mutants for finding in counting),
        likelihood=min((finding.likelihood for finding in same), key=LIKELIEST_FIRST.index),
        fails=any(finding.fails for finding in counting),
    )
