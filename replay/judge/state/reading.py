"""One run's footprint, read beside its conversation: which places are work, and which bookkeeping."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from replay.judge.state.folders import hidden_folder, is_listed
from replay.judge.state.keys import Keys
from replay.judge.state.words import Words, mentions
from replay.playback.baseline import Baseline
from replay.trace.lines import is_log_line
from replay.trace.steps import Trace
from replay.traffic.footprint import Delta, Footprint, Form, Place, Version
from replay.traffic.jsonvalue import dump

COMMITTED_FILE = "\0"
"""In a commit's units, what stands between a file's path and its line."""
_MOST_LINES_WEIGHED = 200
_SHORTEST_ARGUMENT = 3


class Reading:
    def __init__(self, baseline: Baseline, trace: Trace, footprint: Footprint) -> None:
        self.trace, self.footprint = trace, footprint
        self.recorded, self.words = Words(baseline.trace), Words(trace)
        self.keys = Keys(baseline, self.recorded, self.words, footprint.commits)
        self._files = baseline.settings.files

    def end(self, place: Place) -> Delta | None:
        return self.footprint.history[place][-1].delta

    def has_steps(self, place: Place) -> bool:
        """Whether it is known when the place changed. If not, no change to it is excused."""
        return self.footprint.has_row_steps or not place.is_service

    def is_claimed(self, place: Place) -> bool:
        """Whether the settings or the model say that it is work, whatever it looks like."""
        if is_listed(self._files.ignored, place):
            return False
        if is_listed(self._files.judged, place):
            return True
        if place.is_service:
            return not place.table
        # One database may hold both the shop and the agent's checkpoints.
        is_named = self.recorded.names(place) or self.words.names(place)
        return is_named and not (place.table and place in self.transcripts)

    def is_bookkeeping(self, place: Place, own_folders: Iterable[str]) -> bool:
        """By what this run alone shows."""
        if is_listed(self._files.ignored, place):
            return True
        if self.is_claimed(place) or not self.has_steps(place):
            return False
        delta = self._fullest(place)
        return (
            delta.form is Form.FOLDER
            or (place.path in self.footprint.temporary and not delta.existed)
            or place in self.transcripts
            or (hidden_folder(place.path) in own_folders and not self._holds_arguments(place, delta))
            or self._is_log(place, delta)
        )

    @cached_property
    def transcripts(self) -> frozenset[Place]:
        deltas = ((place, self._fullest(place)) for place in self.footprint.history)
        return frozenset(
            place
            for place, delta in deltas
            if delta.form is not Form.COMMITS and self.words.is_copied_in("".join(delta.added))
        )

    @property
    def own_folders(self) -> frozenset[str]:
        return frozenset(hidden_folder(place.path) for place in self.transcripts) - {""}

    def versions(self, place: Place, bookkeeping: Iterable[Place]) -> Sequence[Version]:
        """`git add -A` also commits the agent's logs and caches, and they are not judged there either."""
        versions = self.footprint.history[place]
        if self._fullest(place).form is not Form.COMMITS:
            return versions
        starts = tuple(f"{each}{COMMITTED_FILE}" for each in bookkeeping)
        return [
            Version(
                at, delta and replace(delta, added=tuple(u for u in delta.added if not u.startswith(starts)))
            )
            for at, delta in versions
        ]

    def tools_at_work(self, places: Iterable[Place]) -> frozenset[str]:
        """The tools whose work shows in the state: they changed one of these places, or ran a program.

        All that a program can do in a world is seen, so one that changes nothing has done nothing.
        """
        steps = map(self.words.step_before, self.footprint.programs)
        changed: dict[int, list[Place]] = {step.number: [] for step in steps if step}
        for place in filter(self.has_steps, places):
            for version in self.footprint.history[place]:
                if step := self.words.step_before(version.after):
                    changed.setdefault(step.number, []).append(place)
        found = set()
        for number, there in changed.items():
            calls = self.trace.step(number).decoded.turn.calls
            is_alone = len({call.name for call in calls}) == 1
            for call in calls:
                if is_alone or any(mentions(dump(call.arguments), place.path) for place in there):
                    found.add(call.name)
        return frozenset(found)

    def _fullest(self, place: Place) -> Delta:
        return next(each.delta for each in reversed(self.footprint.history[place]) if each.delta)

    def _holds_arguments(self, place: Place, delta: Delta) -> bool:
        """A table that only ever changes when a tool is called, in the agent's own folder, is the tool's."""
        steps = [self.words.step_before(each.after) for each in self.footprint.history[place]]
        later = steps[1:] if steps[0] is None and not delta.existed else steps
        return bool(place.table and later) and all(step and step.decoded.turn.calls for step in later)

    def _is_log(self, place: Place, delta: Delta) -> bool:
        """It only grows, and either reads like a log or follows the agent's every step."""
        if delta.removed or not delta.added or delta.form is Form.COMMITS:
            return False
        lines = delta.added[:_MOST_LINES_WEIGHED]
        if delta.form is Form.LINES and (
            is_log_line(lines[0]) or 2 * sum(map(is_log_line, lines)) > len(lines)
        ):
            return True
        grew = {
            step.number
            for each in self.footprint.history[place]
            if (step := self.words.step_before(each.after))
        }
        answered = [step for step in self.trace.model_steps if step.decoded.succeeded]
        acting = [step for step in answered if not step.decoded.turn.is_closing]
        if not acting or not all(step.number in grew for step in acting):
            return False
        tools, text = {call.name for step in acting for call in step.decoded.turn.calls}, "".join(delta.added)
        names_tools = len(tools) > 1 and all(tool in text for tool in tools)
        is_journal = delta.form is Form.LINES or (place.is_service and self._only_counts_steps(place))
        return names_tools or (is_journal and all(step.number in grew for step in answered))

    def _only_counts_steps(self, place: Place) -> bool:
        """Each change is new rows, and none holds what the model asked for. So is a checkpointer's index."""
        sizes = [len(each.delta.added) if each.delta else 0 for each in self.footprint.history[place]]
        text = "\n".join(self._fullest(place).added)
        asked = (each for each in self.words.arguments if len(each) >= _SHORTEST_ARGUMENT)
        return sizes == sorted(set(sizes)) and not any(
            re.search(rf"(?<![\w.-]){re.escape(each)}(?![\w-])", text) for each in asked if each in text
        )
