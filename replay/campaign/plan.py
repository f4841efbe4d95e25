"""The mutants of a recording: first those that put each write at risk, then every fault at every site."""

import hashlib
import heapq
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from replay.campaign.findings.groups import LIKELIEST_FIRST
from replay.campaign.findings.values import Mutant
from replay.campaign.findings.writes import Write
from replay.campaign.kinds import by_turns, of_each_kind, standing_for
from replay.campaign.origins import sites_of, writes_of
from replay.campaign.risks import Risks
from replay.campaign.selection import default_specs, unrefused
from replay.errors import ReplayError
from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.observed import ObservedStep
from replay.faults.mutation.spec import Spec
from replay.faults.site import NotApplicable, Site
from replay.trace.steps import Step
from replay.trace.waits import asked_wait
from replay.traffic.edit import Edit, is_unnoticeable_damage
from replay.traffic.http import Ending, Response

_CHOICES_PER_SITE = 3
_CHOICES_WHEN_NAMED = 8
_MOST_WRITES = 100
_MOST_WHILE_WRITES_WAIT = 9
# A tool inside the agent has no network, and only the model hears what is done to its result.
_OF_THE_NETWORK, _OBSERVED_WEIGHT = ("http.", "stream."), 2
_STALL_SECONDS = 600.0
_LASTING_FIRINGS = 3


@dataclass(frozen=True)
class _Candidate:
    spec: Spec
    site: str
    edits: tuple[Edit, ...]

    @cached_property
    def digest(self) -> bytes:
        return edits_digest(self.edits)


def planned(
    mutator: Mutator,
    named: Sequence[Sequence[Spec]],
    seed: int,
    writes: Sequence[Write] | None = None,
    *,
    unbounded: bool = False,
) -> Iterator[Mutant]:
    """Lazy, so a budget pays only for what it takes. Without `writes`, it knows those of the traffic.

    The default plan of a long recording covers each kind of step. If `unbounded`, the others follow.
    """
    planner = _Planner(mutator, seed, writes_of(mutator, None) if writes is None else writes)
    if named:
        specs = [spec for each in named for spec in _applicable(mutator, each, seed)]
        candidates = planner.rounds(specs, planner.steps, _CHOICES_WHEN_NAMED)
    else:
        candidates = chain(planner.default(), planner.remainder() if unbounded else ())
    return (_mutant(number, each, seed) for number, each in enumerate(_unseen(candidates, set()), 1))


class _Planner:
    def __init__(self, mutator: Mutator, seed: int, writes: Sequence[Write]) -> None:
        self._mutator, self._seed = mutator, seed
        self.steps = sites_of(mutator)
        self._named = {step.name: step for step in self.steps}
        self._asking = frozenset(self._named[write.answer].number for write in writes if write.answer)
        self._risks, self._chosen = Risks(self.steps), standing_for(self.steps, writes)
        kinds = of_each_kind(writes, lambda write: write.kind)
        self._writes, self._kinds_of_write = list(by_turns(kinds)), len(kinds)

    def default(self) -> Iterator[_Candidate]:
        seen: set[bytes] = set()
        writes, first = self._writes[:_MOST_WRITES], self._kinds_of_write
        leading, other = (list(_unseen(self._main(each), seen)) for each in (writes[:first], writes[first:]))
        names = {step.name for step in self._chosen}
        further = (self._made(self._risks.further(w)) for w in writes if {w.site, w.answer} & names)
        aimed = by_turns(_unseen(each, seen) for each in further)
        general = _unseen(self.rounds(default_specs(), self._chosen, _CHOICES_PER_SITE), seen)
        rest = by_turns([general, aimed])
        yield from leading
        # Many writes of one kind must not use up a small budget, nor wait while one step gets it all.
        load, held = Counter(each.site for each in (*leading, *other)), []
        for candidate in other:
            yield candidate
            for between in islice(rest, 1):
                load[between.site] += 1
                if load[between.site] > _MOST_WHILE_WRITES_WAIT:
                    held.append(between)
                else:
                    yield between
        yield from held
        yield from rest

    def remainder(self) -> Iterator[_Candidate]:
        yield from self._main(self._writes[_MOST_WRITES:])
        names = {step.name for step in self._chosen}
        if others := [step for step in self.steps if step.name not in names]:
            yield from self.rounds(default_specs(), others, _CHOICES_PER_SITE)

    def rounds(self, specs: Sequence[Spec], steps: Sequence[Step], choices: int) -> Iterator[_Candidate]:
        """Each round gives every fault its next best mutant."""
        sites = list(map(self._site, steps))
        sources = [self._candidates(spec, sites, choices) for spec in specs]
        likelihoods = [LIKELIEST_FIRST.index(spec.fault.likelihood) for spec in specs]
        going = list(range(len(specs)))
        while going:
            # An edit of a large result is dear, so none is made before its turn.
            heap, going = [(-math.inf, likelihoods[at], at) for at in going], []
            heapq.heapify(heap)
            while heap:
                _, likelihood, at = heapq.heappop(heap)
                if isinstance(head := next(sources[at], None), int):
                    heapq.heappush(heap, (-head, likelihood, at))
                elif head:
                    going.append(at)
                    yield head

    def _main(self, writes: Sequence[Write]) -> Iterator[_Candidate]:
        for ways in chain.from_iterable(map(self._risks.main, writes)):
            yield from islice(self._made(ways), 1)

    def _made(self, specs: Iterable[Spec]) -> Iterator[_Candidate]:
        for spec in specs:
            with suppress(NotApplicable):
                edit = next(edits_at(spec, self._site(self._named[spec.target]), self._seed))
                yield _Candidate(spec, spec.target, (edit,))

    def _site(self, step: Step) -> Site:
        site = self._mutator.site(step)
        return replace(site, around=replace(site.around, asking_steps=self._asking))

    def _candidates(self, spec: Spec, sites: Sequence[Site], choices: int) -> Iterator[_Candidate | int]:
        """One fault's mutants, with the worth of each try before it is made.

        Each use of a site lowers its worth, which spreads them over the sites.
        """
        mutator, timing = self._mutator, spec.timing
        if timing.after or timing.nth or timing.start or timing.duration or timing.p < 1:
            # Such a schedule counts requests across its whole target.
            yield 0
            with suppress(ReplayError):
                site_name = spec.target or spec.fault.default_target
                edits = mutator.edits([spec], self._seed)
                yield _Candidate(spec, site_name or mutator.trace.step(edits[0].exchange).name, edits)
            return
        heap = []
        for site in map(self._site, mutator.targets.find(spec.target)) if spec.target else sites:
            name, weight = site.step.name, spec.fault.weight(site)
            if isinstance(site.step, ObservedStep):
                if not spec.target and spec.fault.name.startswith(_OF_THE_NETWORK):
                    continue
                weight = min(weight, _OBSERVED_WEIGHT)
            # Among equal sites each fault starts at another, so that a small budget still meets every tool.
            lot = zlib.crc32(f"{spec.fault.name} {name}".encode("utf-8", "replace"))
            heap.append((-weight, lot, name, _variants(spec, site, self._seed, choices)))
        heapq.heapify(heap)
        while heap:
            cost, lot, name, variants = heapq.heappop(heap)
            yield -cost
            if edit := next(variants, None):
                heapq.heappush(heap, (cost + 1, lot, name, variants))
                yield _Candidate(spec, name, (edit,))


def _unseen(candidates: Iterable[_Candidate], seen: set[bytes]) -> Iterator[_Candidate]:
    for candidate in candidates:
        if candidate.digest not in seen:
            seen.add(candidate.digest)
            yield candidate


def edits_digest(edits: Sequence[Edit]) -> bytes:
    """Equal for edits that the agent and the verdict cannot tell apart."""
    digest = hashlib.blake2b(digest_size=12)
    for edit in edits:
        exchange, response = (0, Response(0)) if edit.is_of_input else (edit.exchange, edit.response)
        bare = replace(response, chunks=())
        digest.update(repr(replace(edit, exchange=exchange, response=bare, specs=(), summary="")).encode())
        for chunk in response.chunks:
            digest.update(b"%d %r " % (len(chunk.data), chunk.delay) + chunk.data)
    return digest.digest()


def waiting_time(edits: Sequence[Edit]) -> float:
    """What a run would take in real time, as far as the edits tell."""
    total = 0.0
    for edit in edits:
        response = edit.response
        wait = response.delay + sum(chunk.delay for chunk in response.chunks) + (asked_wait(response) or 0)
        wait += _STALL_SECONDS * (response.ending is Ending.STALL)
        total += wait * min(edit.schedule.times or _LASTING_FIRINGS, _LASTING_FIRINGS)
    return total


def applies(mutator: Mutator, faults: Sequence[str], seed: int = 0) -> bool:
    try:
        return bool(mutator.edits(faults, seed))
    except ReplayError:
        return False


def _applicable(mutator: Mutator, specs: Sequence[Spec], seed: int) -> list[Spec]:
    return unrefused(lambda spec: [spec] if mutator.edits([spec], seed) else [], specs)


def _variants(spec: Spec, site: Site, seed: int, choices: int) -> Iterator[Edit]:
    """The first few choices and then, for a failure, one that no retry gets past."""
    with suppress(NotApplicable):
        fails, most = False, max(choices, spec.fault.least_tried(site))
        for rank, edit in enumerate(islice(edits_at(spec, site, seed), most)):
            fails = fails or (rank == 0 and _is_failure(edit))
            yield edit
        if fails and spec.timing.times is None:
            lasting = replace(spec, timing=spec.timing.model_copy(update={"times": "always"}))
            yield next(edits_at(lasting, site, seed))


def _is_failure(edit: Edit) -> bool:
    """No agent outlives being killed at every try, so that would find nothing."""
    return not edit.restarts and (not edit.response.accepted or edit.response.ending is not Ending.COMPLETE)


def _mutant(number: int, candidate: _Candidate, seed: int) -> Mutant:
    fault, edits = candidate.spec.fault, candidate.edits
    specs = edits[0].specs if len(edits) == 1 else (str(candidate.spec),)
    wait, excused = waiting_time(edits), is_unnoticeable_damage(edits)
    return Mutant(number, specs, seed, fault.name, candidate.site, fault.likelihood, wait, excused)
