"""Which faults have been tried where, and how that went from campaign to campaign."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from replay.campaign.findings.values import Campaign, Mutant, Status, Trial
from replay.campaign.origins import sites_of
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import UNDECIDED, WORST_FIRST, Verdict
from replay.trace.nature import Nature
from replay.trace.steps import Step, Trace, endpoint

_UNDECIDED = (*UNDECIDED, Verdict.NOT_FIRED)


class State(StrEnum):
    DECIDED = "decided"
    NEEDS_MODEL = "needs_model"
    NOT_FIRED = "not_fired"
    """It was tried, and the agent never made the request."""
    UNTRIED = "untried"


@dataclass(frozen=True, slots=True)
class Cell:
    """One fault at one place: a model call, or a tool with all its calls."""

    state: State
    runs: int = 0
    verdict: Verdict | None = None
    """The worst of its runs; one that fails comes before any that does not."""
    fails: bool = False


@dataclass(frozen=True)
class Coverage:
    places: tuple[str, ...]
    """In the order of the recording."""
    place_of: dict[str, str]
    """By a mutant's site."""
    cells: dict[tuple[str, str], Cell]
    """By fault and place."""
    possible: frozenset[tuple[str, str]]
    """The cells of a campaign with no budget and no narrowing. Only these count."""
    observed: tuple[str, ...]
    """Tools that run inside the agent, so that a fault can change only what the model hears of them."""
    uncalled: tuple[str, ...]
    """Tools that the model was offered, and never called."""

    @cached_property
    def faults(self) -> tuple[str, ...]:
        return tuple(sorted({fault for fault, _ in self.cells}))

    @cached_property
    def states(self) -> Counter[State]:
        return Counter(self.cells[key].state for key in self.possible)

    @cached_property
    def by_place(self) -> dict[str, dict[State, list[str]]]:
        """The faults in each state."""
        found = {place: {state: list[str]() for state in State} for place in self.places}
        for fault, place in sorted(self.possible):
            found[place][self.cells[fault, place].state].append(fault)
        return {place: states for place, states in found.items() if any(states.values())}

    @property
    def percent(self) -> float:
        return 100 * self.states[State.DECIDED] / max(len(self.possible), 1)


@dataclass(frozen=True, slots=True)
class Point:
    """One campaign in a trend."""

    id: int
    started: float
    mutants: int
    failing: int
    percent: float | None
    """Its coverage, if it ran on the same recording as the last."""
    new: int | None
    fixed: int | None
    """Both against the last earlier campaign that finished the same mutants; None if there is none."""
    is_comparable: bool
    """Whether it and the last both finished the same mutants."""


def percent_text(percent: float) -> str:
    """Rounded down, so that a figure that misses a minimum never reads as meeting it."""
    return f"{int(percent * 10 + 1e-9) / 10:g}%"


def coverage_of(campaign: Campaign, trace: Trace, whole_plan: Iterable[Mutant]) -> Coverage:
    place_of = {step.name: _place(step) for step in sites_of(Mutator(trace))}
    possible = frozenset((each.fault, place_of.get(each.site, each.site)) for each in whole_plan)
    mutants = {mutant.number: mutant for mutant in campaign.mutants}
    trials = defaultdict(list, {key: list[Trial]() for key in possible})
    for trial in campaign.trials:
        # What came of a combination cannot be put down to any one of its faults.
        if (mutant := mutants.get(trial.mutant)) and "+" not in mutant.fault:
            trials[mutant.fault, place_of.setdefault(mutant.site, mutant.site)].append(trial)
    cells = {key: _cell(each, campaign.setup.fail_on) for key, each in trials.items()}
    used = dict.fromkeys(place for _, place in sorted(cells))
    places = tuple(place for place in dict.fromkeys([*place_of.values(), *used]) if place in used)
    observed = tuple(name for name, use in trace.tools.items() if not use.intercepted)
    return Coverage(places, place_of, cells, possible, observed, uncalled_tools(trace))


def uncalled_tools(trace: Trace) -> tuple[str, ...]:
    offered = (tool.name for step in trace.model_steps for tool in step.decoded.prompt().tools)
    return tuple(name for name in dict.fromkeys(offered) if name not in trace.tools)


def _place(step: Step) -> str:
    if step.nature is Nature.MODEL:
        return step.title
    return f"tool {step.tool}" if step.tool else " ".join(endpoint(step.request))


def _cell(trials: Sequence[Trial], fail_on: frozenset[Verdict] | None) -> Cell:
    if not trials:
        return Cell(State.UNTRIED)
    worst = min(trials, key=lambda t: (not t.fails_under(fail_on), t.excused, WORST_FIRST.index(t.verdict)))
    verdicts = {trial.verdict for trial in trials}
    undecided = State.NEEDS_MODEL if UNDECIDED.intersection(verdicts) else State.NOT_FIRED
    state = State.DECIDED if verdicts.difference(_UNDECIDED) else undecided
    return Cell(state, len(trials), worst.verdict, worst.fails_under(fail_on))


def trend_of(campaigns: Sequence[tuple[Campaign, float | None]]) -> Iterator[Point]:
    """From campaigns with their coverage, oldest first."""
    earlier: dict[object, list[set[str]]] = {}
    present = _finished_work(campaigns[-1][0])
    for campaign, percent in campaigns:
        failing = [set(finding.causes) for finding in campaign.findings if finding.fails]
        new = fixed = None
        if key := _finished_work(campaign):
            if (before := earlier.get(key)) is not None:
                new, fixed = _without(failing, before), _without(before, failing)
            earlier[key] = failing
        figures = len(campaign.trials), len(failing), percent, new, fixed
        yield Point(campaign.id, campaign.started, *figures, key is not None and key == present)


def _finished_work(campaign: Campaign) -> tuple[object, ...] | None:
    """Equal for campaigns whose counts of findings can be compared."""
    setup = campaign.setup
    work = setup.plan, setup.shard, setup.fail_on, len(campaign.mutants) - len(campaign.trials)
    return work if campaign.status is Status.FINISHED else None


def _without(findings: list[set[str]], others: list[set[str]]) -> int:
    shared = set[str]().union(*others)
    return sum(not causes & shared for causes in findings)
