"""A campaign's mutants, each run in a fork on the virtual clock and again in a fresh process."""

from replay import api
from replay.campaign.messages import RunRequest
from replay.campaign.options import Execution
from replay.campaign.plan import planned
from replay.campaign.running import open_pool, proven_baseline
from replay.campaign.selection import selected
from replay.faults.mutation.mutator import Mutator
from replay.runner.replaying import Agent


def mutants_of(cassette):
    baseline, _ = api.prepare(cassette, (), 0, None)
    return baseline, list(planned(Mutator(baseline.trace), selected((), ()), 0))


def verdicts(baseline, command, mutants, *, plain, workers=1):
    """The verdict for each mutant's faults. Fails if the fast path was asked for and not taken."""
    orders = [RunRequest(mutant.number, mutant.faults, mutant.seed) for mutant in mutants]
    agent, execution = Agent(tuple(command)), Execution(workers, plain=plain)
    with open_pool(proven_baseline("the recording", baseline, agent, execution)) as pool:
        reports = list(pool.run(orders))
    assert not [note for report in reports for note in report.notes if "fresh process" in note]
    return {" ".join(report.request.faults): report.trial.verdict for report in reports}
