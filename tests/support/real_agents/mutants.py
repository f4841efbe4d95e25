"""Which mutants to hold against the truth.

Half are the first of the default plan, as far as the traffic alone gives it. The other half are aimed at
the answers that lead to a write: each fault below in turn, at a place drawn by a seeded lot. A repeated
number, which leaves the code valid, gets a turn of its own. Mutants that would keep the agent waiting are
left out.
"""

import re
from contextlib import suppress
from itertools import chain, islice, zip_longest
from random import Random

from replay.api.baselines import prepare
from replay.campaign.plan import planned
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.settings.schema import Settings

_REPEATED = "stream.duplicate@{site},at={event},copies=all"
_AIMED = (
    _REPEATED,
    "call.duplicate@{site}",
    "stream.drop@{site},at={event}",
    "call.wrong_argument@{site}",
    "stream.reorder@{site},at={event}",
    "stream.truncate@{site},at={event}",
    "model.length@{site}",
    "call.drop@{site}",
)
_NUMBER = re.compile(r'"(content|text|arguments|delta|partial_json)": ?"\d+"')
_LONGEST_WAIT = 2.0


def choose(cassette, agent, count):
    """`count` fault specs, aimed and planned by turns."""
    baseline, _ = prepare(cassette, (), 0, Settings())
    mutator = Mutator(baseline.trace)
    answered = [step for step in baseline.trace.model_steps if _is_of_task(step.decoded, agent)]
    writing = [step for step, answer in zip(answered, agent.answers, strict=True) if answer.writes]
    events = [(s.name, n, frame.data) for s in writing for n, frame in enumerate(s.decoded.body.frames, 1)]
    numbers = [event for event in events if _NUMBER.search(event[2] or "")]
    aimed = _by_turns(
        _aimed(mutator, _REPEATED, numbers), *(_aimed(mutator, form, events) for form in _AIMED)
    )
    default = (mutant.faults[0] for mutant in planned(mutator, (), 0) if mutant.wait <= _LONGEST_WAIT)
    return list(islice(_distinct(_by_turns(aimed, default)), count))


def _is_of_task(decoded, agent):
    return decoded.exchange.response.accepted and not (agent.title and decoded.turn.text == agent.title)


def _aimed(mutator, form, events):
    specs = sorted({form.format(site=site, event=number) for site, number, _ in events})
    Random(form).shuffle(specs)
    for spec in specs:
        with suppress(ReplayError):
            # As a campaign would name it, with every parameter filled in.
            yield mutator.edits([spec])[0].specs[0]


def _by_turns(*sources):
    return filter(None, chain.from_iterable(zip_longest(*sources)))


def _distinct(specs):
    seen = set()
    for spec in specs:
        if spec not in seen:
            seen.add(spec)
            yield spec
