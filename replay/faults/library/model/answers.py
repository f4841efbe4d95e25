"""An answer that is cut short, withheld, poor, misshapen, or says it is another."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.events import Part
from replay.faults.fields import fields_of, json_in, worth_trying
from replay.faults.parameters import JsonText
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import retyped
from replay.settings.section import JsonPath
from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.location import Kind
from replay.traffic.conversation import Stop
from replay.traffic.edit import Edit
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import (
    brief,
    dump,
    get,
    get_dict,
    get_list,
    leaves,
    map_leaves,
    parse,
    path_text,
    with_value,
    without,
)

_KEYS = {"model": ("model", "modelVersion"), "id": ("id", "responseId")}


class TextFault(Fault):
    """Works on what the model writes, and not on its calls."""

    def weight(self, site: Site) -> int:
        return site.text_weight

    def text_at(self, site: Site) -> str:
        if not site.answer.turn.text:
            raise NotApplicable("the model writes no text there")
        return site.answer.turn.text


@register("model.length")
class Length(TextFault):
    """Cut the answer short, with the stop reason for a token limit."""

    incident = "The answer, or the reasoning before it, uses up the limit on output tokens."
    likelihood = Likelihood.COMMON

    part: Part | None = Field(None, description="Where the limit strikes: `text` or `arguments`.")
    keep: float = Field(0.5, ge=0, lt=1, description="The share of it that arrives.")

    def choices(self, site: Site) -> Iterator[Self]:
        return self.each("part", ["text", "arguments"])

    def apply(self, site: Site, rng: Random) -> Edit:
        answer = site.answer
        if self.part == "text":
            text = self.text_at(site)
            answer = _without_calls(answer).with_text(text[: int(len(text) * self.keep)])
        elif answer.call_slots and answer.find(Kind.ARGUMENTS, slot := answer.call_slots[-1]):
            # Where arguments come as an object, none of an unfinished one arrives.
            whole = answer.joined(Kind.ARGUMENTS, slot)
            cut = whole[: int(len(whole) * self.keep)] if isinstance(whole, str) else {}
            answer = answer.with_joined(Kind.ARGUMENTS, cut, slot).with_copies_agreeing()
        else:
            raise NotApplicable("the model calls no tool there")
        return _stopped(site, f"{self.part} cut by the token limit", answer, Stop.LENGTH)


@register("model.refusal")
class Refusal(TextFault):
    """Make the model decline, with the stop reason for a refusal or a safety stop."""

    incident = "A safety classifier fires on a harmless request."

    text: JsonText = Field("I'm not able to help with that request.", description="What the model says.")

    def apply(self, site: Site, rng: Random) -> Edit:
        return _stopped(site, "model refuses", _without_calls(site.answer).with_text(self.text), Stop.REFUSAL)


@register("model.empty")
class Empty(TextFault):
    """Answer with no text and no tool call, and stop as if all were well."""

    incident = "Models end a turn with nothing, above all just after a tool's result."
    likelihood = Likelihood.COMMON

    def apply(self, site: Site, rng: Random) -> Edit:
        if not site.answer.turn.text and not site.answer.turn.calls:
            raise NotApplicable("its answer is empty already")
        return site.edit("answer is empty", _without_calls(site.answer).with_text("").with_stop(Stop.END))


@register("model.stop")
class StopReason(Fault):
    """Give the answer another stop reason, and leave what it says."""

    incident = "Compatible servers say `stop` after a tool call, or `tool_calls` when there is none."

    how: Literal["end", "tools", "length", "refusal"] | None = Field(None, description="The reason.")

    def apply(self, site: Site, rng: Random) -> Edit:
        answer = site.answer.with_stop(Stop(self.how or "end"))
        words = [[each.value(place) for place in each.find(Kind.STOP)] for each in (site.answer, answer)]
        if words[0] == words[1]:
            raise NotApplicable("its stop reason would be the same")
        return site.edit(f"stop reason is {brief(words[1][-1] if words[1] else None)}", answer)


@register("model.repetition")
class Repetition(TextFault):
    """Make the model repeat its last words until it hits the token limit."""

    incident = "Decoding falls into a loop, most often with small or quantised models."
    likelihood = Likelihood.RARE

    count: int = Field(200, ge=1, le=100_000, description="How many repeats.")

    def apply(self, site: Site, rng: Random) -> Edit:
        text = self.text_at(site)
        start = text[: len(text) // 2 + 1]
        answer = _without_calls(site.answer).with_text(start + f" {start[-30:]}" * self.count)
        return _stopped(site, f"words repeated {self.count} times", answer, Stop.LENGTH)


@register("model.text")
class OtherText(TextFault):
    """Make the model say a text of your choice."""

    incident = "Whatever you have seen a model say."
    noticeable = False
    opt_in = True

    text: JsonText | None = Field(None, description="The text.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.text is None:
            raise NotApplicable("it needs text=")
        return site.edit(f"model says {brief(self.text)}", site.answer.with_text(self.text))


@register("model.degraded")
class Degraded(TextFault):
    """Give a poorer answer: a vague stub of the recorded one or, live, that of a weaker model."""

    incident = "A router falls back to a smaller model, and says nothing."
    noticeable = False
    default_target = "model"

    model: str | None = Field(None, min_length=1, description="The weaker model to ask; needs a live run.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.model:
            asks = site.model_codec.with_model(site.decoded.request, self.model)
            if asks == site.decoded.request:
                raise NotApplicable(f"it asks {self.model} already")
            return replace(site.edit(f"answered by {self.model}", site.response), asks=asks)
        text = self.text_at(site)
        if isinstance(value := parse(text), (dict, list)):
            poorer = dump(map_leaves(value, lambda leaf: "not sure" if isinstance(leaf, str) else leaf))
        else:
            words = text.split()
            poorer = " ".join([*words[: min(12, len(words) // 4)], "... something like that, I think."])
        return site.edit(f"model says only {brief(poorer)}", site.answer.with_text(poorer))


@register("model.identity")
class Identity(Fault):
    """Make the response name another model, or carry another id."""

    incident = "An alias moves to a new snapshot, or a gateway puts in names of its own."
    likelihood = Likelihood.RARE
    noticeable = False

    how: Literal["model", "id"] | None = Field(None, description="Which of the two.")
    value: str = Field("other-2", description="What it says instead.")

    def apply(self, site: Site, rng: Random) -> Edit:
        body, keys = site.answer.body, _KEYS[self.how or "model"]
        call_ids = {call.id for call in site.answer.turn.calls}
        found = [
            (frame, path, value)
            for frame, document in body.values()
            for path, value in leaves(document)
            if 0 < len(path) <= 2 and path[-1] in keys and isinstance(value, str) and value not in call_ids
        ]
        if not found:
            raise NotApplicable(f"it states no {self.how}")
        changes = ((frame, path, self.value) for frame, path, value in found if value == found[0][2])
        return site.edit(f"{self.how} is {self.value} (was {found[0][2]})", body.with_values(changes))


@register("model.bad_json")
class BadAnswer(Fault):
    """Break an answer that is JSON: its syntax, or its schema."""

    incident = "Without constrained decoding, models wrap JSON in prose, stop short, or miss a field."
    likelihood = Likelihood.COMMON

    how: Literal["cut", "missing", "fenced", "retyped"] | None = Field(
        None,
        description="Without its end, without a field, in a code fence, or with a field of another type.",
    )
    path: JsonPath | None = Field(
        None, description="The field that is missing or retyped; by default the first that is required."
    )

    def choices(self, site: Site) -> Iterator[Self]:
        if self.path is not None:
            yield from self.each("how", ["missing", "retyped"])
            return
        yield from self.ways()
        if self.how in (None, "missing"):
            fields = sorted(fields_of(json_in(site.answer.turn.text)[1]), key=lambda field: field.is_repeat)
            yield from (self.given(how="missing", path=path_text(field.path)) for field in fields)

    def least_tried(self, site: Site) -> int:
        return len(self.ways()) + worth_trying(json_in(site.answer.turn.text)[1])

    def apply(self, site: Site, rng: Random) -> Edit:
        text = site.answer.turn.text.strip()
        before, value, after = json_in(text)
        if value is None or (before and self.how in ("cut", "fenced")):
            raise NotApplicable("its answer is not JSON")
        if self.how == "cut":
            return site.edit("JSON answer lacks its end", site.answer.with_text(text[:-1]))
        if self.how == "fenced":
            fenced = f"Here is the JSON:\n```json\n{text}\n```"
            return site.edit("JSON answer comes in a code fence", site.answer.with_text(fenced))
        required = get_list(site.decoded.prompt().answer_schema, "required")
        keys = sorted(get_dict(value), key=lambda key: key not in required)
        paths = find_paths(self.path, value) if self.path else [(key,) for key in keys]
        if not (path := next(filter(None, paths), None)):
            raise NotApplicable(
                f"its answer has no field {self.path}" if self.path else "its answer has no fields"
            )
        is_missing = self.how == "missing"
        changed = without(value, path) if is_missing else with_value(value, path, retyped(get(value, *path)))
        summary = f"{path_text(path).removeprefix('$.')} of the JSON answer is {self.how}"
        noticeable = not is_missing or (len(path) == 1 and path[0] in required)
        return site.edit(summary, site.answer.with_text(before + dump(changed) + after), noticeable)


def _without_calls(answer: Answer) -> Answer:
    for slot in reversed(answer.call_slots):
        answer = answer.without_call(slot)
    return answer


def _stopped(site: Site, summary: str, answer: Answer, stop: Stop) -> Edit:
    """Not every protocol has a word for every reason, and without one the client is told nothing."""
    answer = answer.with_stop(stop)
    return site.edit(summary, answer, noticeable=answer.turn.stop is stop)
