"""A whole `replay test`, against one fresh process for each mutant, none of them waiting.

    python scripts/benchmarks/agents.py openai|vercel|codex|aider|smolagents [--mutants N] [--rounds N]

The campaign includes its clean runs, shrinking and confirmation. The baseline has none of these: it is a
sample of the campaign's mutants, run as --plain runs them on as many workers, and scaled up. The sample
leaves out what delays, hangs or makes a client back off. Upstreams are scripted.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay.campaign.messages import RunRequest
from replay.campaign.options import Execution
from replay.campaign.results.database import read_results
from replay.campaign.running import open_pool, proven_baseline
from replay.judge.verdict import Verdict
from replay.runner.replaying import Agent
from tests.support.both_paths import mutants_of
from tests.support.commands import REPLAY
from tests.support.subjects import parser_for, work_on

TARGETS = {"openai": 15, "vercel": 1.5, "codex": 0.8, "aider": 3, "smolagents": 3}


def spent():
    """Wall and CPU seconds so far, those of all our descendants included."""
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for each in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            cpu += sum(each.cpu_times()[:4])
    return time.perf_counter(), cpu


def since(began):
    return [now - then for now, then in zip(spent(), began, strict=True)]


def timed_campaign(cassette, command, options):
    budget = [f"--budget={options.mutants}"] * bool(options.mutants)
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--workers={options.workers}", f"--db={folder}/results.db", *budget]
        began = spent()
        subprocess.run([REPLAY, "test", cassette, *flags, "--", *command], stdout=subprocess.DEVNULL)
        taken = since(began)
        with read_results(Path(folder, "results.db")) as results:
            (campaign,) = results.latest()
    return taken, campaign


def fresh_processes(campaign, cassette, command, options):
    hung = {trial.mutant for trial in campaign.trials if trial.verdict is Verdict.HANG}
    quick = [
        RunRequest(each.number, each.faults, each.seed)
        for each in campaign.mutants
        if not (each.wait or each.fault.startswith("http.") or each.number in hung)
    ]
    sample = quick[:: max(1, len(quick) // options.sample)][: options.sample]
    agent, execution = Agent(tuple(command)), Execution(options.workers, plain=True)
    with open_pool(proven_baseline(str(cassette), mutants_of(cassette)[0], agent, execution)) as pool:
        list(pool.run(sample[: options.workers]))
        began = spent()
        list(pool.run(sample))
        return [each / len(sample) * len(campaign.mutants) for each in since(began)]


def one_round(cassette, command, options):
    taken, campaign = timed_campaign(cassette, command, options)
    verdicts = Counter(str(trial.verdict) for trial in campaign.trials)
    print(
        f"{options.agent}: {len(campaign.trials)} mutants, {len(campaign.findings)} findings", *campaign.notes
    )
    print("  " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    fresh = fresh_processes(campaign, cassette, command, options)
    show(taken, fresh)
    return *taken, *fresh


def show(taken, fresh):
    for name, ours, theirs in zip(("wall", "CPU"), taken, fresh, strict=True):
        print(f"  {name:4}  campaign {ours:6.1f} s   fresh processes {theirs:6.1f} s   {theirs / ours:5.2f}x")


def measure(cassette, command, options):
    rounds = [one_round(cassette, command, options) for _ in range(options.rounds)]
    means = [fmean(column) for column in zip(*rounds, strict=True)]
    taken, fresh = means[:2], means[2:]
    if options.rounds > 1:
        print(f"the mean of {options.rounds} rounds")
        show(taken, fresh)
    target = TARGETS.get(options.agent, 0)
    is_met = fresh[0] / taken[0] >= target
    print(f"  target {target}x: {'met' if is_met else 'missed'}" if target else "  no target")
    return is_met


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--sample", type=int, default=24, help="how many fresh processes; 24")
    parser.add_argument("--rounds", type=int, default=1, help="how often to measure both; 1")
    sys.exit(work_on(parser.parse_args(), measure))
