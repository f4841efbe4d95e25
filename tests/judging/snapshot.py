"""Runs of the bundled cassettes, kept with the verdict and the finding id that each got.

`python -m tests.judging.snapshot` judges the kept runs again and writes the table, so that `git diff` shows
what a change to the judge did. With `--run` it first replaces the runs, which takes a few minutes.
"""

import asyncio
import json
import shutil
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from replay.campaign.findings.trials import trial_of
from replay.campaign.plan import planned
from replay.faults.mutation.mutator import Mutator
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.runner.proving import prove
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.settings.schema import Settings
from replay.store.cassettes import load, save
from tests.support.agents import LIGHT_CAREFUL, ROOT
from tests.support.library import LIBRARY

RUNS = Path(__file__).with_name("runs")
TABLE = Path(__file__).with_name("snapshot.jsonl")
# The cassette, a name for the agent, its command, and how many mutants it meets.
SAMPLE = [
    ("refund", "naive", LIBRARY["refund"].command(), 330),
    ("refund", "careful", LIGHT_CAREFUL.command("http://127.0.0.1:9"), 160),
    ("retrieval", "naive", LIBRARY["retrieval"].command(), 100),
    ("fan-out", "team", LIBRARY["fan-out"].command(), 20),
    ("conversation", "desk", LIBRARY["conversation"].command(), 25),
    ("mcp", "client", LIBRARY["mcp"].command(), 15),
]


@cache
def baseline_of(name):
    return Baseline(load(LIBRARY[name].cassette), Settings())


def judged(cassette, run):
    result = judge(baseline_of(cassette), run)
    trial = trial_of(1, result)
    return {"verdict": str(trial.verdict), "id": trial.cause, "fails": result.fails, "excused": trial.excused}


def row_of(path):
    run = load(path)
    faults = list(dict.fromkeys(spec for edit in run.edits for spec in edit.specs))
    return {"run": path.stem, "faults": faults, **judged(path.stem.partition(".")[0], run)}


def _without_paths(run):
    stderr = run.outcome.stderr.replace(bytes(ROOT), b"/project").replace(
        sys.base_prefix.encode(), b"/python"
    )
    return replace(run, outcome=replace(run.outcome, stderr=stderr))


async def _keep_runs(cassette, name, command, count, seen):
    """Each id is kept twice, and each verdict once for each agent."""
    agent = Agent(tuple(command), cwd=str(ROOT))
    proof = await prove(agent, baseline_of(cassette), rehearse=True)
    mutator = Mutator(proof.baseline.trace)
    async with open_runner(agent, proof.baseline) as runner:
        await runner.speed_up(proof.rehearsal)
        for mutant in islice(planned(mutator, (), 0), count):
            run = _without_paths(await runner.run(mutator.edits(mutant.faults, mutant.seed)))
            row = judged(cassette, run)
            by_id, by_agent = row["id"], (cassette, name, row["verdict"])
            if seen[by_id] < 2 or not seen[by_agent]:
                seen.update([by_id, by_agent])
                save(run, RUNS / f"{cassette}.{name}.{mutant.number:03}.cassette")


if __name__ == "__main__":
    if sys.argv[1:] == ["--run"]:
        shutil.rmtree(RUNS, ignore_errors=True)
        RUNS.mkdir()
        seen = Counter()
        for sample in SAMPLE:
            asyncio.run(_keep_runs(*sample, seen))
    TABLE.write_text("".join(json.dumps(row_of(path)) + "\n" for path in sorted(RUNS.glob("*.cassette"))))
