"""Measures `replay test` against scripted upstreams. Run it with .venv/bin/python, from the checkout.

scale   Replay's own CPU time for each mutant, and its peak memory, at 10,000 mutants against 1,000.
whole   The whole command on an agent on the real `openai` package, against the same with --plain, which
        gives each mutant a fresh process. That takes minutes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from replay.campaign.findings.values import Campaign
from replay.campaign.messages import RunRequest
from replay.campaign.options import Execution
from replay.campaign.results.database import read_results
from replay.campaign.running import open_pool, proven_baseline
from replay.runner.replaying import Agent
from tests.support.agents import OPENAI
from tests.support.both_paths import mutants_of
from tests.support.commands import REPLAY
from tests.support.upstream import API_KEY, Upstream

START_UP, FEW, MANY = 100, 1_000, 10_000
SCALE_TARGET, WHOLE_TARGET = 1.2, 10
WORKERS, FRESH_SAMPLE = 2, 24
SMALL_AGENT = """
import json, sys
from urllib.request import Request, urlopen
order = json.load(urlopen(sys.argv[1] + "/orders/A-1001"))
refund = {"order_id": order["id"], "customer_id": order["customer_id"], "amount": order["total"]}
print(json.load(urlopen(Request(sys.argv[1] + "/refunds", json.dumps(refund).encode())))["status"])
"""


def own_cost(folder: Path, command: list[str], mutants: int) -> tuple[float, float]:
    """CPU seconds and peak MiB of the command and its workers, without the agent's processes."""
    options = ["--fuzz", "--budget", mutants, "--fault", "json.*", "--workers", WORKERS, "--json"]
    seconds: dict[int, float] = {}
    peak = 0
    with tempfile.TemporaryFile() as output:
        words = [REPLAY, "test", "run.cassette", *map(str, options), "--", *command]
        main = psutil.Popen(words, cwd=folder, stdout=output)
        while main.poll() is None:
            with suppress(psutil.Error):
                ours = [main, *(each for each in main.children() if "-m" in each.cmdline())]
                seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in ours}
                peak = max(peak, sum(each.memory_info().rss for each in ours))
            time.sleep(0.1)
        output.seek(0)
        if (ran := json.load(output)["mutants"]) != mutants:
            raise SystemExit(f"{ran} mutants ran, not {mutants}")
    return sum(seconds.values()), peak / 2**20


def scale(folder: Path) -> bool:
    (folder / "agent.py").write_text(SMALL_AGENT)
    with Upstream(tls=False) as upstream:
        command = [sys.executable, "agent.py", upstream.url]
        api.record(command, folder / "run.cassette", cwd=folder)
    # Start-up is taken off, since spreading it over more mutants would flatter the larger run.
    fixed, _ = own_cost(folder, command, START_UP)
    rows = []
    for mutants in (FEW, MANY):
        seconds, memory = own_cost(folder, command, mutants)
        rows.append(((seconds - fixed) / (mutants - START_UP) * 1000, memory))
        print(f"{mutants:>6,} mutants  {rows[-1][0]:6.2f} ms of CPU each  {memory:6.1f} MiB at the peak")
    ratios = [many / few for few, many in zip(*rows, strict=True)]
    print(f"ratio: time {ratios[0]:.2f}, memory {ratios[1]:.2f}; target at most {SCALE_TARGET}")
    return max(ratios) <= SCALE_TARGET


def timed_campaign(folder: Path, command: list[str], *flags: str) -> tuple[float, Campaign]:
    began = time.perf_counter()
    words = [REPLAY, "test", "run.cassette", "--workers", str(WORKERS), *flags, "--", *command]
    subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL, check=False)
    taken = time.perf_counter() - began
    with read_results(folder / ".replay/results.db") as results:
        (campaign,) = results.latest()
    return taken, campaign


def without_waits(campaign: Campaign, cassette: Path, command: list[str]) -> float:
    """What fresh processes would take if no mutant backed off or hung, and nothing were confirmed."""
    quick = [mutant for mutant in campaign.mutants if not mutant.wait]
    sample = [
        RunRequest(each.number, each.faults, each.seed) for each in quick[:: len(quick) // FRESH_SAMPLE]
    ]
    baseline, _ = mutants_of(cassette)
    agent, execution = Agent(tuple(command)), Execution(WORKERS, plain=True)
    with open_pool(proven_baseline(str(cassette), baseline, agent, execution)) as pool:
        list(pool.run(sample[:WORKERS]))
        began = time.perf_counter()
        list(pool.run(sample))
        return (time.perf_counter() - began) / len(sample) * len(campaign.mutants)


def whole(folder: Path) -> bool:
    cassette = folder / "run.cassette"
    with Upstream() as upstream:
        command = OPENAI.command(upstream.url)
        api.record(command, cassette, upstream_ca=upstream.ca)
    taken, campaign = timed_campaign(folder, command)
    print(
        f"{len(campaign.trials)} mutants, {len(campaign.findings)} findings: {taken:.1f} s", *campaign.notes
    )
    floor = without_waits(campaign, cassette, command)
    print(f"fresh processes, if none waited: {floor:.0f} s, ratio {floor / taken:.1f}", flush=True)
    fresh, plain = timed_campaign(folder, command, "--plain")
    agree = sum(
        one.verdict == other.verdict for one, other in zip(campaign.trials, plain.trials, strict=True)
    )
    print(f"--plain: {fresh:.0f} s, ratio {fresh / taken:.1f}; target at least {WHOLE_TARGET}")
    print(f"{agree} of {len(campaign.trials)} verdicts agree")
    return fresh / taken >= WHOLE_TARGET and agree == len(campaign.trials)


def main() -> int:
    os.environ["OPENAI_API_KEY"] = API_KEY
    benchmarks = {"scale": scale, "whole": whole}
    met = []
    for name in sys.argv[1:] or benchmarks:
        if name not in benchmarks:
            raise SystemExit(__doc__)
        with tempfile.TemporaryDirectory() as folder:
            met.append(benchmarks[name](Path(folder)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
