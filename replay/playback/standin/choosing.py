"""What the stand-in answers. Where it cannot know, it gives none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from replay.playback.refit import with_fresh_ids
from replay.playback.standin.failures import Round
from replay.playback.standin.place import Place, reply_in
from replay.playback.standin.values import changed_values, with_copied
from replay.playback.standin.words import words_in
from replay.trace.steps import Step
from replay.traffic.assumption import GIVING_UP, Assumption, Choice
from replay.traffic.codecs.answer import Answer, compose
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.decoded import decode
from replay.traffic.conversation import Turn
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange, Label
from replay.traffic.http import Response
from replay.traffic.jsonvalue import Json, brief, get_dict, parse

_GOES_ON = "the model goes on as recorded, since it made no use of what has changed"


@dataclass(frozen=True)
class Chosen:
    step: Step | None
    """The recorded answer that it was made from."""
    response: Response
    assumed: Assumption | None


@dataclass(frozen=True)
class StandIn:
    place: Place
    edits: Sequence[Edit]
    same: Callable[[Json, Json], bool]

    def answer(self) -> Chosen | None:
        place = self.place
        served = [each.served for each in place.earlier if each.served]
        # What a real model said is no part of the recording, so nothing recorded can follow it.
        if any(each.label is Label.CONTINUED for each in served) or self._last_choice is Choice.STOP:
            return None
        if place.source and (failed := self._failed(place.source)) is not None:
            return self._after_failure(place.source, failed)
        if place.due is None or not place.asks_the_same_as(place.due) or self._hears_of_trouble(place.due):
            return None
        is_first = not any(each.assumed for each in served)
        goes_on, finished = Assumption(Choice.GO_ON, _GOES_ON * is_first), place.finished(place.due)
        chosen = self._from(finished, goes_on)
        # A changed answer is given at once, since fetching it would get the recorded one.
        is_fetched = finished is not place.due and chosen and chosen.assumed == goes_on
        return self._from(place.due, goes_on) if is_fetched else chosen

    @property
    def _last_choice(self) -> Choice | None:
        served = self.place.last and self.place.last.served
        return served.assumed.choice if served and served.assumed else None

    @property
    def _was_damaged(self) -> bool:
        served = self.place.last and self.place.last.served
        edit = self.edits[served.edit] if served and served.edit is not None else None
        return edit is not None and not (edit.asks or edit.harmless)

    @property
    def _has_failed_request(self) -> bool:
        since = self.place.earlier[self.place.last.number if self.place.last else 0 :]
        latest = {each.served.source: each for each in since if each.served and not decode(each).is_model}
        return any(map(_was_made_to_fail, latest.values()))

    def _failed(self, source: Step) -> list[int] | None:
        """The recorded calls to make again. Empty for an answer that has none, and None if all went well."""
        place, recorded = self.place, source.decoded.turn
        assert place.last
        if not place.is_reply:
            # A complaint may come as the same question with more in it.
            rival = place.likeness_to(place.due) if place.due else 0.0
            is_again = self._was_damaged and place.likeness_to(source) > max(rival, 0.5)
            return list(range(len(recorded.calls))) if is_again else None
        told = Round(
            place.last.decoded.turn,
            place.reply,
            self._was_damaged,
            self._has_failed_request,
            place.baseline.masks,
            self.same,
        )
        if recorded.calls:
            ties = [tie for tie in place.baseline.trace.ties if tie.asked_in == source.number]
            return told.failed_calls(ties) or None
        return [] if told.has_failed(recorded, reply_in(place.due) if place.due else ()) else None

    def _hears_of_trouble(self, due: Step) -> bool:
        """In a prompt that stands alone, a tool's failure is nothing that the model could retry."""
        if self.place.is_reply or not self._has_failed_request:
            return False
        then, now = ([item.value for item in items] for items in self.place.told(due))
        return any(word.isalpha() for word in words_in(now) - words_in(then))

    def _after_failure(self, source: Step, failed: Sequence[int]) -> Chosen | None:
        calls = source.decoded.turn.calls
        what = " and ".join(dict.fromkeys(calls[at].name for at in failed)) or "its answer"
        if self._last_choice is Choice.RETRY:
            return self._giving_up(source, f"{what} fails again, so the model stops and says so")
        text = f"told that {what} failed, the model tries once more, as recorded"
        return self._from(source, Assumption(Choice.RETRY, text), failed)

    def _from(self, step: Step, assumed: Assumption, only: Sequence[int] = ()) -> Chosen | None:
        answer, place = step.decoded.answer, self.place
        if answer is None:
            return None
        for at, slot in reversed(list(enumerate(answer.call_slots))):
            answer = answer.without_call(slot) if only and at not in only else answer
        offered = [{tool.name for tool in each.tools} for each in (step.decoded.prompt(), place.prompt)]
        withdrawn = set() if answer.codec.keeps_tools(place.asked.request) else offered[0] - offered[1]
        if any(call.name in withdrawn for call in answer.turn.calls):
            return None
        changes = changed_values(answer.turn, *place.told(step))
        changes = [each for each in changes if each.new is None or not self.same(each.old, each.new)]
        if any(each.new is None for each in changes):
            return None
        if changes:
            answer = with_copied(answer, changes)
        if changes and assumed.choice is Choice.GO_ON:
            copied = ", ".join(f"{brief(each.new)} in place of {brief(each.old)}" for each in changes[:3])
            into = " and ".join(dict.fromkeys(call.name for call in answer.turn.calls)) or "its answer"
            assumed = Assumption(Choice.COPY, f"the model copies {copied} into {into}")
        if assumed.choice is Choice.RETRY:
            answer = with_fresh_ids(answer, Random(place.asked.number))
        is_as_recorded = answer is step.decoded.answer
        response = step.decoded.response
        return Chosen(step, response if is_as_recorded else answer.body.into(response), assumed)

    def _giving_up(self, source: Step, text: str) -> Chosen | None:
        """In the form of the conversation's recorded ending. Only a model could fill in a structured one."""
        place, codec = self.place, self.place.asked.decoded.codec
        assert isinstance(codec, ModelCodec)
        steps = [step for step in place.baseline.trace.model_steps if step.branch == source.branch]
        ending = next(step.decoded.turn for step in reversed(steps) if step.decoded.answer)
        turn = Turn(GIVING_UP)
        if ending.calls and ending.is_closing:
            call = ending.calls[0]
            if [type(each) for each in get_dict(call.arguments).values()] != [str]:
                return None
            turn = Turn(calls=(replace(call, arguments=dict.fromkeys(call.arguments, GIVING_UP)),))
        elif place.prompt.answer_schema is not None or isinstance(parse(ending.text), (dict, list)):
            return None
        response = compose(codec, place.asked.request, turn)
        answer = with_fresh_ids(Answer(codec, codec.body(place.asked.request, response)), Random(0))
        return Chosen(None, answer.body.into(response), Assumption(Choice.STOP, text))


def played_on(place: Place) -> Chosen | None:
    """The recorded answer whose turn it is, whatever was asked."""
    return Chosen(place.due, place.due.decoded.response, None) if place.due else None


def _was_made_to_fail(exchange: Exchange) -> bool:
    served = exchange.served
    return bool(served and served.edit is not None and not (served.committed and decode(exchange).succeeded))
