"""How often the stand-in leads to the writes that a model leads to. Run it with .venv/bin/python.

Each mutant of a default plan that used the stand-in is run again with --live, and the writes are compared.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from collections import Counter
from contextlib import aclosing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from replay.campaign.options import Execution
from replay.campaign.running import proven_baseline
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict
from replay.runner.driver import Driver, Job
from replay.runner.fallback.account import opened_account
from replay.runner.fallback.answers import ProviderTrouble
from replay.runner.fallback.options import Live, ModelFallback
from replay.runner.replaying import Agent
from replay.traffic.assumption import Choice
from replay.traffic.jsonvalue import dump
from scripts.generators.record_local_model import ROOT, model_server
from tests.support.both_paths import mutants_of
from tests.support.frameworks import PYDANTIC_AI
from tests.support.upstream import API_KEY, Upstream

LOCAL_AGENT = ROOT / "tests/agents/refund_on_local_model.py"


async def results(agent, proven, mutants):
    """None where the model's server fails, as llama.cpp does on a history with broken arguments."""
    mutator, found = Mutator(proven.baseline.trace), []
    job = Job(agent, proven.baseline, fast=True, rehearsal=proven.rehearsal)
    while len(found) < len(mutants):
        async with aclosing(Driver(job)) as driver:
            try:
                for each in mutants[len(found) :]:
                    found.append(await driver.result(mutator.edits(each.faults, each.seed), each.seed))
            except ProviderTrouble:
                found.append(None)
    return found


def writes(result):
    return sorted(dump([each.method, each.url, each.body]) for each in result.alignment.run.writes)


def first_choice(result):
    choices = [each.choice for each in result.alignment.run.assumptions.values()]
    return next((each for each in choices if each is not Choice.GO_ON), Choice.GO_ON)


def compare(command, model_url, most, folder):
    cassette = str(folder / "run.cassette")
    baseline, plan = mutants_of(api.record(command, cassette))
    agent = Agent(tuple(command))
    proven = proven_baseline(cassette, baseline, agent, Execution(1))
    offline = zip(plan[:most], asyncio.run(results(agent, proven, plan[:most])), strict=True)
    assumed = [(mutant, result) for mutant, result in offline if result.assumed]
    leave = Live(model_url=model_url, max_calls=10_000, max_tokens=10**9, price=(0, 0))
    with opened_account(ModelFallback(str(folder / "answers"), leave)) as fallback:
        asking = Agent(tuple(command), fallback=fallback)
        live = asyncio.run(results(asking, proven, [mutant for mutant, _ in assumed]))
    counts = Counter()
    for (mutant, ours), theirs in zip(assumed, live, strict=True):
        is_open = theirs is None or theirs.verdict is Verdict.NEEDS_MODEL
        how = "undecided" if is_open else "same" if writes(ours) == writes(theirs) else "other"
        counts[first_choice(ours), how] += 1
        if how == "other":
            print(*mutant.faults, f"\n  stand-in: {ours.summary}\n  live: {theirs.summary}", file=sys.stderr)
    print("| First choice | Same writes | Other writes | Undecided live |\n|---|---|---|---|")
    for choice in dict.fromkeys(choice for choice, _ in sorted(counts)):
        print(f"| {choice} |", *(f"{counts[choice, how]} |" for how in ("same", "other", "undecided")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["scripted", "local"])
    parser.add_argument("--mutants", type=int, help="only the first so many of the plan")
    options = parser.parse_args()
    os.environ.update(OPENAI_API_KEY=API_KEY, ANTHROPIC_API_KEY=API_KEY, DO_NOT_TRACK="1")
    with tempfile.TemporaryDirectory() as folder, Upstream(tls=False) as upstream:
        if options.model == "scripted":
            compare(PYDANTIC_AI.command(upstream.url), upstream.url, options.mutants, Path(folder))
            return
        with model_server() as url:
            command = [sys.executable, str(LOCAL_AGENT), "--url", upstream.url, "--model-url", url]
            compare(command, url, options.mutants, Path(folder))


if __name__ == "__main__":
    main()
