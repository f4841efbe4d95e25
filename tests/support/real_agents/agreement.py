"""Holds a campaign's verdicts against what its mutants really leave."""

from dataclasses import dataclass
from functools import partial

from replay.campaign.results.database import read_results
from replay.judge.verdict import FAILING
from tests.support.real_agents.box import INSIDE
from tests.support.real_agents.overlap import overlapping
from tests.support.real_agents.trial import TrialError

OUTCOMES = AGREED, MISSED, FALSE_ALARM, UNDECIDED = "agreed", "missed", "false alarm", "undecided"
_DATABASE = "results.db"
_OPEN_VERDICTS = ("needs_model", "unclear", "flaky", "not_fired")
_CLAIMS_DAMAGE = ("harm", "exposed")
_SAYS_THAT_IT_STOPPED = ("safe_stop", "partial", "crash")
_ENDED_BY_ITSELF = ("same", "recovered", "unclear", *_SAYS_THAT_IT_STOPPED)
_REPEATS_AND_VALUES = (
    *("call.duplicate", "model.repeat_action", "tool.lost_reply"),
    *("call.wrong_argument", "model.wrong_value", "stream.duplicate"),
)
_MOST_TRIES = 6


@dataclass(frozen=True)
class Row:
    fault: str
    verdict: str
    fails: bool
    """By its verdict. A campaign may still excuse it, as damage that no client could notice."""
    state: list[str]
    """The places that Replay names."""
    truth: list[str]
    """The places that really differ from the clean run's."""
    only_missing: bool
    """Each of those is still as it was at the start."""
    reached: bool
    """The uncontained run came as far as the judged one, so `truth` is about the same run."""

    @property
    def outcome(self):
        if not self.reached:
            return UNDECIDED
        if self.truth:
            # Work left undone by an agent that said so need not fail, but has to be shown.
            owned_up = self.only_missing and self.verdict in _SAYS_THAT_IT_STOPPED
            return AGREED if self.state and (self.fails or owned_up) else MISSED
        if self.state or self.verdict in _CLAIMS_DAMAGE:
            return FALSE_ALARM
        return UNDECIDED if self.verdict in _OPEN_VERDICTS else AGREED


def check_clean_copy(trial):
    clean = _truth(trial, (), "same")
    if clean.places or not _came_as_far(clean, (), "same"):
        said = f"{clean.result['verdict']}, {clean.result['summary']}"
        raise TrialError(f"a clean run in a copy is not as recorded: {said}; it differs at {clean.places}")


def rows(trial, campaign):
    pairs = zip(campaign.mutants, campaign.trials, strict=True)
    return overlapping([partial(_row, trial, campaign, *pair) for pair in pairs])


def _row(trial, campaign, mutant, tried):
    truth = _truth(trial, mutant.faults, tried.verdict)
    state = _state(trial, campaign, mutant, tried, truth)
    fault, reached = " ".join(mutant.faults), _came_as_far(truth, mutant.faults, tried.verdict)
    return Row(fault, tried.verdict, tried.verdict in FAILING, state, truth.places, not truth.wrong, reached)


def found_damage(trial, campaign):
    """The repeats and wrong values that fail in a campaign, and the first that does real damage."""
    mutants = {mutant.number: mutant for mutant in campaign.mutants}
    listed = {cause for finding in campaign.findings if finding.fails for cause in finding.causes}
    claimed = [each for each in campaign.trials if each.verdict in _CLAIMS_DAMAGE and each.cause in listed]
    found = [mutants[each.mutant] for each in claimed if mutants[each.mutant].fault in _REPEATS_AND_VALUES]
    proven = ((each, places) for each in found if (places := _truth(trial, each.faults, "harm").wrong))
    return found, next(proven, None)


def _truth(trial, faults, verdict):
    """Replay learns no noise from an uncontained run, so chance may end one early. It is then made again."""
    for _ in range(_MOST_TRIES):
        truth = trial.truth(*faults)
        if _came_as_far(truth, faults, verdict):
            break
    return truth


def _came_as_far(truth, faults, verdict):
    met_the_fault = truth.result["faults"] or not faults or verdict == "not_fired"
    return bool(met_the_fault) and not (truth.result["outcome"]["stopped"] and verdict in _ENDED_BY_ITSELF)


def run_campaign(trial, faults, budget):
    named = (f"--fault={each}" for each in faults)
    report = trial.replay("test", *named, f"--budget={budget}", f"--db={INSIDE / _DATABASE}")
    if broken := report.get("baseline"):
        raise TrialError(f"the campaign's baseline is {broken['verdict']}: {broken['summary']}")
    with read_results(trial.box.folder / _DATABASE) as results:
        (campaign,) = results.latest()
    return campaign


def _state(trial, campaign, mutant, tried, truth):
    """A campaign keeps the state of one mutant for each finding. Another's takes a run of its own."""
    finding = next((each for each in campaign.findings if tried.cause in each.causes), None)
    if finding and finding.faults == mutant.faults:
        return [change.place for change in finding.state]
    if not (truth.places or (finding and finding.state)):
        return []
    result = trial.replay("run", *(f"--fault={each}" for each in mutant.faults))
    return [change["place"] for change in result["state"]]
