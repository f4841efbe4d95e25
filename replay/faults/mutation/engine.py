"""The one place where a fault meets a site, for replay and for live traffic alike."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from replay.faults.mutation.observed import ObservedStep
from replay.faults.mutation.spec import Spec
from replay.faults.site import NotApplicable, Site
from replay.traffic.edit import Edit


def edits_at(spec: Spec, site: Site, seed: int, below: Edit | None = None) -> Iterator[Edit]:
    """One edit for each way to fill in the spec here, most telling first.

    Raises NotApplicable if there is none. Their summaries go on from that of the edit `below`.
    """
    reason: NotApplicable | None = NotApplicable("it would change nothing there")
    made: set[Edit] = set()
    for fault in spec.fault.choices(site):
        try:
            edit = fault.apply(site, Random(f"{seed}:{fault.name}:{site.step.number}"))
            if isinstance(site.step, ObservedStep):
                edit = site.step.rerouted(site, edit)
        except NotApplicable as error:
            reason = reason and error
            continue
        # Two ways may come to the same thing, which is worth one run only.
        if _changes(edit, site) and (essence := replace(edit, summary="")) not in made:
            made.add(essence)
            reason, harmless = None, edit.harmless or fault.harmless
            place = "" if edit.client and edit.is_of_input else f"{site.step.title}: "
            yield replace(
                edit,
                specs=(str(Spec(fault, site.step.name, spec.timing)),),
                summary=(f"{below.summary}; " if below else place) + edit.summary,
                schedule=spec.timing.schedule(),
                seed=seed,
                noticeable=edit.noticeable and fault.noticeable and not harmless,
                harmless=harmless,
            )
    if reason:
        raise reason


def _changes(edit: Edit, site: Site) -> bool:
    if edit.loops or edit.asks or edit.acts_on_process:
        return True
    before, after = site.response, edit.response
    if replace(before, chunks=()) != replace(after, chunks=()) or before.body != after.body:
        return True
    if [chunk.delay for chunk in before.chunks if chunk.delay] != [c.delay for c in after.chunks if c.delay]:
        return True
    # The same bytes in other pieces are a change only if that is all that the fault set out to do.
    pieces = [chunk.data for chunk in after.chunks]
    events = site.decoded.body.into(before)
    return all(pieces != [chunk.data for chunk in other.chunks] for other in (before, events))
