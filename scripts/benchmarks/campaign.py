"""Replay's own CPU time for each mutant, and its peak memory, at 10,000 mutants against 1,000.

python scripts/benchmarks/campaign.py
"""

import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from tests.support.commands import REPLAY
from tests.support.upstream import Upstream

START_UP, FEW, MANY = 100, 1_000, 10_000
SCALE_TARGET = 1.2
WORKERS = 2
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not scale(Path(scratch)))
