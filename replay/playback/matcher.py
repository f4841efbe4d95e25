"""Which recorded step a request stands for. One matcher follows one run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial

from replay.playback.baseline import Baseline
from replay.playback.canonical import Canonical, Form
from replay.playback.differences import differences
from replay.playback.masks import Shape, Volatile
from replay.playback.origins import Bindings, Origins
from replay.trace.nature import Nature
from replay.trace.steps import Step, endpoint
from replay.traffic.exchange import Difference, Label
from replay.traffic.jsonvalue import Json, is_identical
from replay.traffic.overlap import differing_part, is_alike_in_outline, shared_start

_MOST_WEIGHED = 200


@dataclass(frozen=True, slots=True)
class Match:
    label: Label
    """EXACT or ALIGNED; MISS if nothing fits, and then `step` is only the nearest."""
    form: Canonical
    step: Step | None = None
    differences: tuple[Difference, ...] = ()
    beyond: bool = False
    alike: Sequence[Step] = ()
    """All the recorded steps that ask the same."""


class Matcher:
    def __init__(self, baseline: Baseline, created: float, inputs: Iterable[Volatile]) -> None:
        self.baseline = baseline
        self.bindings = Bindings(baseline.origins, Origins(created, inputs))
        self.model_was_changed = False
        """Set once an answer differs from the recorded one: its echo in later requests is no news."""
        self.tools_were_changed = False
        """Set once a tool's response was edited: other tool declarations are then a new question."""
        self.explains = True
        """Unset for a run that is only learned from: saying how each request differs costs the most."""
        self._used: set[int] = set()

    def match(self, asked: Step) -> Match:
        form = self.baseline.form_of(asked)
        match = self._match_model(asked, form) if form.question else self._match_tool(asked, form)
        self.bindings.run.sent(form.whole.values, asked.number)
        return match

    def advance(self, step: Step) -> None:
        """Marks the step as answered, so that the same request gets the next recorded response."""
        self._used.add(step.number)

    def restart(self) -> None:
        """For a new start of the agent, which may go on from any step."""
        self._used.clear()

    def played_on(self, miss: Match, asked: Step) -> Match:
        """For a run that noise is learned from: the nearest recorded answer that is still to come."""
        nearest = miss.step.number if miss.step else 0
        steps = self.baseline.trace.model_steps
        step = next(
            (each for each in steps if each.number >= nearest and each.number not in self._used), None
        )
        return self._explained(Match(Label.ALIGNED, miss.form, step), asked) if step else miss

    def read_on(self, miss: Match, asked: Step) -> Match:
        """For a new read, the first recorded one of its kind that is still to come."""
        reads = (each for each in self.baseline.trace.compared_steps if each.nature is Nature.READ)
        waiting = (
            each for each in reads if each.number not in self._used and self._same_host(each, miss.form)
        )
        step = next((each for each in waiting if _same_operation(each, asked)), None)
        return Match(Label.ALIGNED, miss.form, step) if step else miss

    def same(self, before: Json, after: Json) -> bool:
        of_value = self.baseline.masks.of_value
        return self._fit(of_value, before, after) and not self.bindings.tells_apart(
            of_value(before).values, of_value(after).values
        )

    def _fit(self, shape_of: Callable[[Json], Shape], before: Json, after: Json) -> bool:
        if is_identical(before, after):
            return True
        # One small part mostly tells two large values apart.
        part = differing_part(before, after) if self.baseline.masks.reads_members_alone else None
        if part and not (is_alike_in_outline(*part) and self._shapes_fit(shape_of, *part)):
            return False
        return self._shapes_fit(shape_of, before, after)

    def _shapes_fit(self, shape_of: Callable[[Json], Shape], before: Json, after: Json) -> bool:
        old, new = shape_of(before), shape_of(after)
        return old.text == new.text and self.bindings.fit(old.values, new.values)

    def _match_model(self, asked: Step, form: Canonical) -> Match:
        forms = self.baseline.forms
        fitting = self._fitting(self.baseline.by_whole.get(form.whole.key, ()), form, "whole")
        part = "whole"
        if not fitting and form.question and self.model_was_changed:
            fitting = self._fitting(self.baseline.by_question.get(form.question.key, ()), form, "question")
            part = "question"
        if self.tools_were_changed:
            fitting = [step for step in fitting if forms[step.number].tools == form.tools]
        if not fitting:
            return self._explained(Match(Label.MISS, form, self._nearest_model(form)), asked)
        # The recording may hold a fallback of its own: the same conversation with two models.
        alike = [step for step in fitting if _manner(forms[step.number]) == _manner(form)]
        fitting = alike or [step for step in fitting if not step.decoded.refused] or fitting
        fitting = [
            step for step in fitting if forms[step.number].answer_schema == form.answer_schema
        ] or fitting
        waiting = (step for step in fitting if step.number not in self._used)
        match = self._take(
            [step for step in waiting if forms[step.number].options == form.options] or fitting, form, part
        )
        if alike and part == "whole":
            return match
        return self._explained(replace(match, label=Label.ALIGNED), asked)

    def _match_tool(self, asked: Step, form: Canonical) -> Match:
        here = [
            step for step in self.baseline.by_whole.get(form.whole.key, ()) if self._same_host(step, form)
        ]
        if fitting := self._fitting(here, form, "whole"):
            return self._take(fitting, form, "whole")
        tools = [step for step in self.baseline.trace.compared_steps if step.nature is not Nature.MODEL]
        kin = [step for step in tools if self._same_host(step, form) and _same_operation(step, asked)]
        writes = [step for step in kin if step.nature is Nature.EFFECT]
        if asked.nature is Nature.EFFECT and writes:
            return self._explained(Match(Label.ALIGNED, form, self._nearest_tool(writes, form)), asked)
        return self._explained(Match(Label.MISS, form, self._nearest_tool(kin or tools, form)), asked)

    def _fitting(self, steps: Sequence[Step], form: Canonical, part: str) -> list[Step]:
        """Those with the very same values if there are any, else those whose values fit."""
        sent: Form = getattr(form, part)
        recorded = [(step, getattr(self.baseline.forms[step.number], part).values) for step in steps]
        equal = [step for step, values in recorded if values == sent.values]
        # An id that comes again makes the request a repeat, whereas a clock may just not have moved on.
        is_named = any(value.kind == "id" for value in sent.values)
        if any(is_named or step.number not in self._used for step in equal):
            return equal
        return [
            step
            for step, values in recorded
            if self.bindings.fit(values, sent.values, step.number)
            and not (step.nature is Nature.EFFECT and self.bindings.tells_apart(values, sent.values))
        ]

    def _take(self, steps: Sequence[Step], form: Canonical, part: str) -> Match:
        waiting = next((step for step in steps if step.number not in self._used), None)
        step = waiting or steps[-1]
        self.bindings.bind(getattr(self.baseline.forms[step.number], part).values, getattr(form, part).values)
        return Match(Label.EXACT, form, step, beyond=waiting is None, alike=steps)

    def _same_host(self, step: Step, form: Canonical) -> bool:
        recorded = self.baseline.forms[step.number].origin
        return not recorded or not form.origin or recorded == form.origin

    def _nearest_model(self, form: Canonical) -> Step | None:
        def closeness(step: Step) -> tuple[int, int, bool]:
            key = self.baseline.forms[step.number].whole.key
            shared = shared_start(key, form.whole.key)
            return shared, -abs(len(key) - len(form.whole.key)), step.number not in self._used

        return max(self.baseline.trace.model_steps, key=closeness, default=None)

    def _nearest_tool(self, steps: Sequence[Step], form: Canonical) -> Step | None:
        def closeness(step: Step) -> tuple[float, bool]:
            recorded = self.baseline.forms[step.number].whole.key[0]
            ratio = SequenceMatcher(None, recorded[-300:], form.whole.key[0][-300:]).ratio()
            return ratio, step.number not in self._used

        waiting_first = sorted(steps, key=lambda step: step.number in self._used)
        return max(waiting_first[:_MOST_WEIGHED], key=closeness, default=None)

    def _explained(self, match: Match, asked: Step) -> Match:
        if match.step is None or not self.explains:
            return match
        masks, recorded = self.baseline.masks, self.baseline.forms[match.step.number]
        before, after = self.baseline.meaning_of(match.step), self.baseline.meaning_of(asked)
        if not self._same_host(match.step, match.form):
            before["host"], after["host"] = recorded.origin, match.form.origin
        if recorded.protocol != match.form.protocol:
            before["protocol"], after["protocol"] = recorded.protocol, match.form.protocol
        if match.label is Label.MISS:
            # Only the first few differences are shown, and it is the conversation that makes a miss.
            before = {key: before[key] for key in ("follows", "messages") if key in before} | before
        same = self.same if asked.nature is Nature.EFFECT else partial(self._fit, masks.of_observation)
        return replace(match, differences=differences(before, after, same))


def _manner(form: Canonical) -> tuple[str, bool, str, str, str]:
    return form.model, form.streamed, form.protocol, form.tools, form.answer_schema


def _same_operation(recorded: Step, asked: Step) -> bool:
    if recorded.call or asked.call:
        return recorded.tool == asked.tool
    if recorded.operation != asked.operation:
        return False
    method, pattern = endpoint(recorded.request)
    wanted, segments = pattern.split("/"), asked.request.path.split("/")
    if method != asked.request.method or len(wanted) != len(segments):
        return False
    return all(want in ("*", segment) for want, segment in zip(wanted, segments, strict=True))
