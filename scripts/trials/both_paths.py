"""Whether each mutant of a campaign ends alike on the fast path and in a plain process.

    python scripts/trials/both_paths.py openai|vercel|smolagents|... [--mutants N] [--fault GLOB]

It compares the verdict and the cause, before any confirmation. A mutant that differs is run twice more in
a plain process. If those differ among themselves, the agent is unsteady there, and no path is at fault.
The plain side sits out every stall in real time, so it takes at least three minutes.
"""

import sys
import time
from collections import Counter
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay.campaign.messages import RunRequest
from replay.campaign.options import Execution
from replay.campaign.plan import planned
from replay.campaign.running import open_pool, proven_baseline
from replay.campaign.selection import selected
from replay.faults.mutation.mutator import Mutator
from replay.runner.replaying import Agent
from tests.support.both_paths import mutants_of
from tests.support.subjects import parser_for, work_on


def endings(proven, mutants):
    began = time.monotonic()
    longest_first = sorted(mutants, key=lambda each: -each.wait)
    with open_pool(proven) as pool:
        replies = list(pool.run(RunRequest(each.number, each.faults, each.seed) for each in longest_first))
    if unmade := [reply for reply in replies if reply.trial is None]:
        sys.exit(f"{' '.join(unmade[0].request.faults)} could not be run: {' '.join(unmade[0].notes)}")
    notes = dict.fromkeys(note for reply in replies for note in reply.notes)
    path = "plain" if proven.execution.plain else "fast"
    print(f"  {path}: {len(replies)} runs in {time.monotonic() - began:.0f} s", *notes, flush=True)
    return {reply.request.number: reply.trial for reply in replies}


def gist(trial):
    return trial.verdict, trial.cause


def compare(cassette, command, options):
    baseline, agent = mutants_of(cassette)[0], Agent(tuple(command))
    fast, plain = (
        proven_baseline(str(cassette), baseline, agent, Execution(options.workers, plain=each))
        for each in (False, True)
    )
    plan = planned(Mutator(fast.baseline.trace), selected(options.fault, ()), 0)
    mutants = list(islice(plan, options.mutants))
    quick, slow = endings(fast, mutants), endings(plain, mutants)
    differing = [each for each in mutants if gist(quick[each.number]) != gist(slow[each.number])]
    again = [endings(plain, differing) for _ in range(2 if differing else 0)]
    unsteady = 0
    for mutant in differing:
        is_unsteady = len({gist(each[mutant.number]) for each in (slow, *again)}) > 1
        unsteady += is_unsteady
        print(f"  {'unsteady' if is_unsteady else 'DIFFERS'}: {' '.join(mutant.faults)}")
        for path, trial in (("fast", quick[mutant.number]), ("plain", slow[mutant.number])):
            print(f"    {path}: {trial.verdict}, {trial.summary}")
    verdicts = Counter(str(trial.verdict) for trial in slow.values())
    print("  " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    print(f"{options.agent}: {len(mutants) - len(differing)} of {len(mutants)} agree, {unsteady} unsteady")
    return len(differing) == unsteady


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--fault", action="append", default=[], help="as in `replay test`")
    sys.exit(work_on(parser.parse_args(), compare))
