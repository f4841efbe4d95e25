"""Moves pins from the recording that they were made on to a new one of the same task."""

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from replay.cassette.writer import digest
from replay.errors import ReplayError
from replay.faults.events import delta_in
from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import Spec, parse_spec
from replay.faults.site import NotApplicable
from replay.pins.starts import save_with_start
from replay.playback.baseline import Baseline
from replay.store.cassettes import load
from replay.store.files import AnyPath
from replay.store.pins import PinFiles, load_pin, pins_under
from replay.trace.steps import Step, Trace, endpoint
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit


@dataclass(frozen=True)
class Carried:
    files: PinFiles
    fits: bool
    detail: str
    """The fault as it now is, or why there is no place for it."""


def pins_of(recording: AnyPath, folder: AnyPath) -> list[PinFiles]:
    """The pins under `folder` that were made on this recording."""
    wanted = os.path.realpath(recording)
    named = ((files, load_pin(files).recording) for files in pins_under(folder))
    return [
        files
        for files, path in named
        if path and "\0" not in path and os.path.realpath(files.folder / path) == wanted
    ]


def carry(files: PinFiles, recording: Cassette, command: Sequence[str] = ()) -> Carried:
    """A pin that does not fit is left as it was."""
    try:
        settings, old = load_pin(files).settings, load(files.cassette)
        mutator = Mutator(Baseline(recording, settings).trace)
        edits = _moved_edits(old.edits, Baseline(old, settings).trace, mutator)
    except ReplayError as error:
        return Carried(files, False, str(error))
    lines = save_with_start(replace(recording, edits=edits, parent=digest(recording)), files, command)
    return Carried(files, True, "\n  ".join(["; ".join(edit.summary for edit in edits), *lines]))


def _moved_edits(edits: tuple[Edit, ...], old: Trace, mutator: Mutator) -> tuple[Edit, ...]:
    twins = _twins(old, mutator.trace)
    moved = []
    for edit in edits:
        before = old.step(edit.exchange)
        if (after := twins.get(before.number)) is None:
            raise ReplayError(f"the new recording has no step like {before.title}.")
        specs = [replace(parse_spec(text), target=after.name) for text in edit.specs]
        made = _same_damage(specs, edit, before, after, mutator)
        moved.append(replace(made, rule=edit.rule))
    return tuple(moved)


def _same_damage(specs: list[Spec], edit: Edit, before: Step, after: Step, mutator: Mutator) -> Edit:
    """A spec counts events, and in a new stream the same count may land on another argument."""
    if len(specs) == 1 and (pinned := _event(specs[0])):
        wanted = _content(before, pinned)
        for at in sorted(range(1, len(after.decoded.body.frames) + 1), key=lambda at: abs(at - pinned)):
            if _content(after, at) == wanted:
                with suppress(NotApplicable):
                    moved = replace(specs[0], fault=specs[0].fault.given(at=at))
                    return next(edits_at(moved, mutator.site(after), edit.seed))
    made = mutator.edits(specs, edit.seed)
    # Each fault below another may shift its count by one.
    hit = [at + shift for n, at in enumerate(map(_event, specs)) if at for shift in range(-n, n + 1)]
    hits_calls = before.decoded.is_model and before.decoded.turn.calls
    if len(made) != 1 or (hits_calls and any(_content(before, at) != _content(after, at) for at in hit)):
        raise ReplayError(f"{after.title} has no place for this any more: {edit.summary}.")
    return made[0]


def _event(spec: Spec) -> int | None:
    return getattr(spec.fault, "at", None)


def _content(step: Step, event: int) -> object:
    """The piece of text or of arguments that an event carries. One with neither is known by its number."""
    return delta_in(step.decoded, event - 1) or event


def _twins(old: Trace, new: Trace) -> dict[int, Step]:
    """Steps are paired by what they do, in order, since a new prompt changes every request's text."""
    before, after = old.compared_steps, new.compared_steps
    matcher = SequenceMatcher(None, list(map(_deed, before)), list(map(_deed, after)), autojunk=False)
    return {
        before[block.a + offset].number: after[block.b + offset]
        for block in matcher.get_matching_blocks()
        for offset in range(block.size)
    }


def _deed(step: Step) -> Hashable:
    if step.decoded.is_model:
        return step.decoded.succeeded, tuple(call.name for call in step.decoded.turn.calls)
    return step.decoded.succeeded, step.call.name if step.call else (*endpoint(step.request), "http")
