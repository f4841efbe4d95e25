"""The order of work on one pool, whatever the order in which its runs end."""

import random
from collections import Counter
from itertools import islice

import pytest

from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.steps import SideBySide

SLEEPER = RunRequest(0, ("sleeps",), 0)


class ShufflingPool:
    """The sleeper ends only when nothing else is left."""

    def __init__(self, seed):
        self.dice, self.started, self.ended = random.Random(seed), [], []

    def run(self, requests):
        under_way = []
        while under_way := under_way + self._start(requests, 3 - len(under_way)):
            request = self.dice.choice([each for each in under_way if each != SLEEPER] or under_way)
            under_way.remove(request)
            self.ended.append(request)
            yield RunReply(request, None)

    def _start(self, requests, room):
        self.started += (new := list(islice(requests, room)))
        return new


def work(rounds):
    answered = []
    for requests in rounds:
        answered.append([reply.request for reply in (yield requests)])
    return answered


@pytest.mark.parametrize("seed", range(40))
def test_every_piece_gets_its_replies_and_no_run_is_made_twice(seed):
    dice, pool = random.Random(seed), ShufflingPool(seed)
    known = [RunRequest(0, (str(n),), 0) for n in range(8)]
    pieces = [[dice.sample(known, dice.randint(1, 3)) for _ in range(dice.randint(0, 3))] for _ in range(5)]
    mutants = [RunRequest(n, ("0",), 0) for n in range(1, dice.randint(1, 20))]
    runs, replied = SideBySide(pool), []

    for generation in (mutants[:5], [], mutants[5:]):
        for reply in runs.run(generation):
            replied.append(reply.request)
            if dice.random() < 0.3:
                runs.begin(work(dice.choice(pieces)))

    assert runs.finish([work(each) for each in pieces]) == pieces
    assert Counter(replied) == Counter(mutants)
    assert set(Counter(pool.started).values()) <= {1}


def test_a_sleeper_that_was_begun_early_holds_up_neither_mutants_nor_other_pieces():
    pool, other = ShufflingPool(0), RunRequest(0, ("other",), 0)
    runs = SideBySide(pool)

    runs.begin(work([[SLEEPER]]))
    replies = list(runs.run(RunRequest(n, (), 0) for n in range(1, 10)))
    runs.finish([work([[SLEEPER]]), work([[other]])])

    assert (len(replies), pool.started[0], pool.ended[-2:]) == (9, SLEEPER, [other, SLEEPER])
