"""Random combinations of faults, steered toward runs that decide something new."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from random import Random

from replay.campaign.findings.groups import LIKELIEST_FIRST
from replay.campaign.findings.values import Mutant, Trial
from replay.campaign.plan import applies
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict

DEFAULT_BUDGET = 1000
_SINGLES_SHARE = 3
_GENERATION = 64
_MOST_FAULTS = 4
_MOST_VAIN_DRAWS = 500
_SURVIVED = (Verdict.RECOVERED, Verdict.SAME)
_SURVIVOR_WEIGHT = 8


def opening(singles: Sequence[Mutant], budget: int | None) -> Sequence[Mutant]:
    """The single faults that run first, to show where combinations are worth trying."""
    return singles[: max(1, (budget or DEFAULT_BUDGET) // _SINGLES_SHARE)]


def generations(
    mutator: Mutator,
    singles: Sequence[Mutant],
    first: Sequence[Mutant],
    trials: Mapping[int, Trial],
    budget: int,
    seed: int,
) -> Iterator[list[Mutant]]:
    """The caller adds each generation's results to `trials` before it asks for the next.

    A generation depends on the earlier results and not on their order of arrival, so a seed gives
    the same mutants with any number of workers, and after a resume.
    """
    # Beside other damage, an excused change of the answer would be blamed on that other damage.
    pool = [mutant for mutant in singles if not mutant.excused]
    rng = Random(f"fuzz {seed}")
    latest = list(first)
    made = len(latest)
    tried = {mutant.faults for mutant in singles}
    parents: dict[str, tuple[Mutant, int]] = {}
    while pool and latest:
        for mutant in latest:
            trial = trials.get(mutant.number)
            if trial and not mutant.excused and len(mutant.faults) < _MOST_FAULTS:
                # An agent that survived is still there to meet a further fault.
                weight = _SURVIVOR_WEIGHT if trial.verdict in _SURVIVED else 1
                parents.setdefault(trial.shape, (mutant, weight))
        stock = list(parents.values()) or [(mutant, 1) for mutant in pool]
        mutants, weights = [mutant for mutant, _ in stock], [weight for _, weight in stock]
        latest, vain = [], 0
        while len(latest) < _GENERATION and made < budget and vain < _MOST_VAIN_DRAWS:
            # One draw in four starts afresh, so that a few parents cannot narrow the search.
            parent = rng.choices(mutants, weights)[0] if rng.random() < 0.75 else _random(pool, rng)
            child = _crossed(made + 1, parent, rng.choice(pool))
            if child.faults in tried or not applies(mutator, child.faults, child.seed):
                vain += 1
                continue
            tried.add(child.faults)
            latest.append(child)
            made += 1
        if latest:
            yield latest


def _random(pool: Sequence[Mutant], rng: Random) -> Mutant:
    return reduce(partial(_crossed, 0), rng.choices(pool, k=rng.randrange(1, _MOST_FAULTS)))


def _crossed(number: int, parent: Mutant, added: Mutant) -> Mutant:
    return Mutant(
        number,
        tuple(dict.fromkeys(parent.faults + added.faults)),
        parent.seed,
        sys.intern(f"{parent.fault}+{added.fault}"),
        sys.intern(f"{parent.site}+{added.site}"),
        max(parent.likelihood, added.likelihood, key=LIKELIEST_FIRST.index),
        parent.wait + added.wait,
    )
