"""Where a new question stands: which of this run's answers it replies to, and which recorded one is due."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from replay.playback.baseline import Baseline
from replay.playback.log import ExchangeLog
from replay.playback.standin.words import are_alike, likeness
from replay.trace.build import classed_step
from replay.trace.fetches import fetches
from replay.trace.steps import Step
from replay.traffic.assumption import Choice
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.fetching import is_pending
from replay.traffic.conversation import Item, Prompt
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json
from replay.traffic.overlap import shared_start

_MOST_WEIGHED = 32

type Rewrite = Callable[[ModelCodec, Request], Request]


@dataclass(frozen=True)
class Place:
    baseline: Baseline
    log: ExchangeLog
    asked: Step
    rewrite: Rewrite
    """What faults do to a request on its way to the model."""

    @cached_property
    def earlier(self) -> list[Exchange]:
        return [self.log[number] for number in range(1, self.asked.number)]

    @cached_property
    def prompt(self) -> Prompt:
        return self._seen(self.asked)

    @cached_property
    def last(self) -> Step | None:
        """This run's latest answer in the same conversation."""
        others = (step for step in self._weighed if not self._is_asked_again(step))
        return max(others, key=lambda step: self._shared(step, self.asked), default=None)

    @cached_property
    def source(self) -> Step | None:
        """The recorded step that `last` stood for."""
        number = self.last and self.last.served and self.last.served.source
        return self.baseline.trace.step(number) if number else None

    @cached_property
    def is_reply(self) -> bool:
        """Whether the question goes on from `last`, rather than beginning a conversation."""
        if self.last is None:
            return False
        return self.prompt.goes_on or self._shared(self.last, self.asked) == len(self._key(self.last))

    @cached_property
    def reply(self) -> list[Item]:
        """What the agent sent back. It may have left the answer itself out of the history."""
        seen = self._seen(self.last) if self.last else Prompt()
        items, before = self.prompt.since_last_answer(), seen.since_last_answer()
        # Some clients send each call of one answer with its result.
        ids = {call.id for call in self.last.decoded.turn.calls if call.id} if self.last else set()
        between = self.prompt.items[len(seen.items) : len(self.prompt.items) - len(items)]
        items[:0] = (item for item in between if item.kind == "result" and item.call_id in ids)
        return items[len(before) :] if len(items) > len(before) and items[: len(before)] == before else items

    @cached_property
    def due(self) -> Step | None:
        """The recorded answer whose turn it is."""
        # An answer to this very question was thrown away.
        again = {step.number for step in self._weighed if self._is_asked_again(step)}
        given = {
            each.served.source
            for number, each in enumerate(self.earlier, 1)
            if each.served and each.response.accepted and number not in again
        }
        steps = self.baseline.trace.model_steps
        waiting = [step for step in steps if step.number not in given and step.decoded.succeeded]
        if self.is_reply and (source := self.source):
            carriers = {tie.answered_in for tie in self.baseline.trace.ties if tie.asked_in == source.number}
            later = [step for step in waiting if step.number > source.number][:_MOST_WEIGHED]
            return max(later, key=lambda s: (s.number in carriers, self._shared(s, source)), default=None)
        return max(waiting[:_MOST_WEIGHED], key=self.likeness_to, default=None)

    def likeness_to(self, recorded: Step) -> float:
        return likeness(_values(recorded.decoded.prompt().items), _values(self.prompt.items))

    def asks_the_same_as(self, recorded: Step) -> bool:
        """Whether it is the recorded question with other data in it, and no new one."""
        then, now = recorded.decoded.prompt(), self.prompt
        if then.answer_schema != now.answer_schema or then.goes_on != now.goes_on:
            return False
        before, after = (_texts(each.since_last_answer()) for each in (then, now))
        if len(after) > len(before):
            return False
        if not now.goes_on:
            return len(before) == len(after) and all(map(are_alike, before, after))
        return all(are_alike(_first(then, role), _first(now, role)) for role in ("system", "user"))

    def told(self, recorded: Step) -> tuple[list[Item], list[Item]]:
        """All that the model had been told by that step of the recording, and by now."""
        then, now = list(recorded.decoded.prompt().items), list(self.prompt.items)
        if self.prompt.follows:
            steps = self.baseline.trace.model_steps
            kept = (s for s in steps if s.branch == recorded.branch and s.number < recorded.number)
            then[:0] = (item for step in kept for item in step.decoded.prompt().items)
            now[:0] = (item for step in reversed(list(self._answers())) for item in self._seen(step).items)
        return then, now

    def finished(self, recorded: Step) -> Step:
        """For an answer that was made in the background, the step that brought it."""
        if not is_pending(recorded.decoded.body):
            return recorded
        later = (each for each in self.baseline.trace.model_steps if each.number > recorded.number)
        begun = recorded.decoded.response.body
        ready = (each for each in later if each.decoded.succeeded and fetches(each.request, begun))
        return next(ready, recorded)

    def _is_asked_again(self, step: Step) -> bool:
        """Where the provider has the history, a second failure is told in the very words of the first."""
        if self._key(step) != self._key(self.asked):
            return False
        assumed = step.served and step.served.assumed
        if not (assumed and assumed.choice is Choice.RETRY):
            return True
        ids = {call.id for call in step.decoded.turn.calls if call.id}
        if ids and self.prompt.follows:
            return ids.isdisjoint(item.call_id for item in self.prompt.items)
        return all(self.log.decoded(number).is_model for number in range(step.number + 1, self.asked.number))

    @cached_property
    def _weighed(self) -> list[Step]:
        return list(islice(self._answers(), _MOST_WEIGHED))

    def _answers(self) -> Iterator[Step]:
        """The latest first."""
        for number in range(len(self.earlier), 0, -1):
            decoded = self.log.decoded(number)
            if decoded.is_model and decoded.response.accepted:
                yield classed_step(number, decoded, self.baseline.settings.effects, None)

    def _seen(self, step: Step) -> Prompt:
        codec = step.decoded.codec
        assert isinstance(codec, ModelCodec)
        return codec.prompt(self.rewrite(codec, replace(step.request, body=bytes(step.request.body))))

    def _key(self, step: Step) -> tuple[str, ...]:
        return self.baseline.form_of(step).whole.key

    def _shared(self, one: Step, other: Step) -> int:
        return shared_start(self._key(one), self._key(other))


def reply_in(recorded: Step) -> list[Item]:
    return recorded.decoded.prompt().since_last_answer()


def _first(prompt: Prompt, role: str) -> Json:
    return next((item.value for item in prompt.items if item.role == role), "")


def _texts(items: Sequence[Item]) -> list[Json]:
    return [item.value for item in items if item.kind == "text"]


def _values(items: Sequence[Item]) -> list[Json]:
    return [item.value for item in items if item.kind != "other"]
