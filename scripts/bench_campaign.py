"""Measures `replay test` against scripted upstreams. Run it with .venv/bin/python, from the checkout.

scale   Replay's own CPU time for each mutant, and its peak memory, at 10,000 mutants against 1,000.
whole   The whole command on an agent on the real `openai` package, against a fresh process per mutant.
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

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from replay import api
from replay.campaign.groundwork import open_crew, prove
from replay.campaign.options import Execution
from replay.campaign.orders import Order
from replay.runner.replaying import Agent
from replay.store.results import read_results
from tests.support.agents import OPENAI
from tests.support.commands import REPLAY
from tests.support.upstream import API_KEY, Upstream

START_UP, FEW, MANY = 100, 1_000, 10_000
SCALE_TARGET, WHOLE_TARGET = 1.2, 10
WORKERS, FRESH_SAMPLE = 2, 12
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


def whole(folder: Path) -> bool:
    cassette = folder / "run.cassette"
    with Upstream() as upstream:
        command = OPENAI.command(upstream.url)
        api.record(command, cassette, upstream_ca=upstream.ca)
    began = time.perf_counter()
    words = [REPLAY, "test", str(cassette), "--workers", str(WORKERS), "--", *command]
    subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL, check=False)
    taken = time.perf_counter() - began
    with read_results(folder / ".replay/results.db") as results:
        (campaign,) = results.latest()
    # Only mutants that inject no wait are sampled, so the fresh processes' total is a lower bound.
    quick = [mutant for mutant in campaign.mutants if not mutant.wait]
    sample = [Order(each.number, each.faults, each.seed) for each in quick[:: len(quick) // FRESH_SAMPLE]]
    baseline, _ = api.prepare(cassette, (), 0, None)
    agent, execution = Agent(tuple(command)), Execution(WORKERS, plain=True)
    with open_crew(agent, prove(str(cassette), baseline, agent, execution), execution) as crew:
        list(crew.run(sample[:WORKERS]))
        began = time.perf_counter()
        list(crew.run(sample))
        fresh = (time.perf_counter() - began) / len(sample) * len(campaign.mutants)
    print(f"{len(campaign.trials)} mutants, {len(campaign.findings)} findings", *campaign.notes)
    print(f"replay test {taken:.0f} s; fresh processes {fresh:.0f} s, from a sample of {len(sample)}")
    print(f"ratio {fresh / taken:.1f}; target at least {WHOLE_TARGET}")
    return fresh / taken >= WHOLE_TARGET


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
