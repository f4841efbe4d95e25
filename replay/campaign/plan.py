"""The mutants of a recording, fault by site, the most telling first."""

import hashlib
import heapq
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice

from replay.campaign.findings.groups import LIKELIEST_FIRST
from replay.campaign.findings.values import Mutant
from replay.campaign.selection import default_specs, unrefused
from replay.errors import ReplayError
from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import Spec
from replay.faults.probes import ProbeFault
from replay.faults.site import NotApplicable, Site
from replay.trace.steps import Step
from replay.trace.waits import asked_wait
from replay.traffic.edit import Edit, is_unnoticeable_damage
from replay.traffic.http import Ending, Response

_CHOICES_PER_SITE = 3
_CHOICES_WHEN_NAMED = 8
_STALL_SECONDS = 600.0
_LASTING_FIRINGS = 3


@dataclass(frozen=True)
class _Candidate:
    spec: Spec
    site: str
    worth: int
    edits: tuple[Edit, ...]


def planned(
    mutator: Mutator, named: Sequence[Sequence[Spec]], seed: int, has_model: bool = False
) -> Iterator[Mutant]:
    """In rounds that give each fault its next best mutant. Lazy, so a budget pays only for what it takes.

    Tools that are only observed are sites if the campaign `has_model` to read their changed results.
    """
    steps = (*mutator.trace.compared_steps, *(mutator.targets.observed if has_model else ()))
    specs = (
        [spec for each in named for spec in _applicable(mutator, each, seed)] if named else default_specs()
    )
    choices = _CHOICES_WHEN_NAMED if named else _CHOICES_PER_SITE
    sources = [_candidates(mutator, steps, spec, seed, choices) for spec in specs]
    seen: set[bytes] = set()
    numbers = count(1)
    while heads := [(head, source) for source in sources if (head := next(source, None))]:
        sources = [source for _, source in heads]
        for candidate in sorted((head for head, _ in heads), key=_precedence):
            if (digest := edits_digest(candidate.edits)) not in seen:
                seen.add(digest)
                yield _mutant(next(numbers), candidate, seed)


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


def _precedence(candidate: _Candidate) -> tuple[int, int]:
    return -candidate.worth, LIKELIEST_FIRST.index(candidate.spec.fault.likelihood)


def _candidates(
    mutator: Mutator, steps: Sequence[Step], spec: Spec, seed: int, choices: int
) -> Iterator[_Candidate]:
    """One fault's mutants. Each use of a site lowers its worth, which spreads them over the sites."""
    timing = spec.timing
    if timing.after or timing.nth or timing.start or timing.duration or timing.p < 1:
        # Such a schedule counts requests across its whole target.
        with suppress(ReplayError):
            site_name = spec.target or spec.fault.default_target
            edits = mutator.edits([spec], seed)
            yield _Candidate(spec, site_name or mutator.trace.step(edits[0].exchange).name, 0, edits)
        return
    if isinstance(spec.fault, ProbeFault):
        choices = max(choices, len(spec.fault.texts))
    heap = []
    for step in mutator.targets.find(spec.target) if spec.target else steps:
        site = mutator.site(step)
        # Among equal sites each fault starts at another, so that a small budget still meets every tool.
        lot = zlib.crc32(f"{spec.fault.name} {step.name}".encode("utf-8", "replace"))
        heap.append((-spec.fault.weight(site), lot, step.name, _variants(spec, site, seed, choices)))
    heapq.heapify(heap)
    while heap:
        cost, lot, name, variants = heapq.heappop(heap)
        if edit := next(variants, None):
            heapq.heappush(heap, (cost + 1, lot, name, variants))
            yield _Candidate(spec, name, -cost, (edit,))


def _variants(spec: Spec, site: Site, seed: int, choices: int) -> Iterator[Edit]:
    """The first few choices and then, for a failure, one that no retry gets past."""
    with suppress(NotApplicable):
        fails = False
        for rank, edit in enumerate(islice(edits_at(spec, site, seed), choices)):
            fails = fails or (rank == 0 and _is_failure(edit))
            yield edit
        if fails and spec.timing.times is None:
            lasting = replace(spec, timing=spec.timing.model_copy(update={"times": "always"}))
            yield next(edits_at(lasting, site, seed))


def _is_failure(edit: Edit) -> bool:
    return not edit.response.accepted or edit.response.ending is not Ending.COMPLETE


def _mutant(number: int, candidate: _Candidate, seed: int) -> Mutant:
    fault, edits = candidate.spec.fault, candidate.edits
    specs = edits[0].specs if len(edits) == 1 else (str(candidate.spec),)
    wait, excused = waiting_time(edits), is_unnoticeable_damage(edits)
    return Mutant(number, specs, seed, fault.name, candidate.site, fault.likelihood, wait, excused)
