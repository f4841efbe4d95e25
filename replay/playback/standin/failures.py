"""Whether the model is told that its last turn did not work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from replay.playback.masks import Masks
from replay.playback.standin.words import are_alike, words_in
from replay.trace.build import is_flagged_failure, refusing_words
from replay.trace.ties import Tie
from replay.traffic.codecs.results import result_value
from replay.traffic.conversation import Item, ToolCall, Turn
from replay.traffic.jsonvalue import Json, leaves

_NO_VALUE = {"none", "null", "undefined"}


@dataclass(frozen=True)
class Round:
    """One answer of the model's, and what the agent sent back."""

    turn: Turn
    reply: Sequence[Item]
    was_damaged: bool
    """A fault changed the answer on its way."""
    has_failed_request: bool
    """A fault made one of the agent's tool requests fail since, and no retry of its own got through."""
    masks: Masks
    same: Callable[[Json, Json], bool]

    def failed_calls(self, recorded: Sequence[Tie]) -> list[int]:
        """The places of the recorded calls that have had no sound result."""
        return [at for at, tie in enumerate(recorded) if self._has_failed(tie, recorded)]

    def has_failed(self, recorded: Turn, usual: Sequence[Item]) -> bool:
        """For an answer in words or code, whose result is a message. `usual` is the recorded reply."""
        told, before = (
            Item("user", "text", "\n".join(str(item.value) for item in each if item.kind != "other"))
            for each in (self.reply, usual)
        )
        is_changed = self.turn.text != recorded.text or bool(self.turn.calls)
        return self._tells_of_failure(told, before, self.turn.text, is_changed)

    def _has_failed(self, tie: Tie, recorded: Sequence[Tie]) -> bool:
        wanted, kin = tie.call, [call for call in self.turn.calls if call.name == tie.call.name]
        equal = [call for call in kin if self.same(wanted.arguments, call.arguments)]
        others = [each.call.arguments for each in recorded if each is not tie]
        attempts = equal or [call for call in kin if call.arguments not in others]
        results = [(call, result) for call in attempts if (result := self._result_of(call))]
        if not results:
            return self.was_damaged
        usual = tie.result or Item("tool", "result", "")
        return all(self._tells_of_failure(told, usual, call.arguments, not equal) for call, told in results)

    def _result_of(self, call: ToolCall) -> Item | None:
        results = [item for item in self.reply if item.kind == "result"]
        ids = [each.id for each in self.turn.calls]
        if all(ids) and len(set(ids)) == len(ids) and any(item.call_id in ids for item in results):
            return next((item for item in results if item.call_id == call.id), None)
        # Without ids that tell them apart, results come in the order of their calls.
        is_named = all(item.name for item in results)
        calls = [each for each in self.turn.calls if each.name == call.name or not is_named]
        results = [item for item in results if item.name == call.name or not is_named]
        return next((item for each, item in zip(calls, results, strict=False) if each is call), None)

    def _tells_of_failure(self, told: Item, usual: Item, sent: Json, is_changed: bool) -> bool:
        now, before = result_value(told.value), result_value(usual.value)
        if is_flagged_failure(told, now) and not is_flagged_failure(usual, before):
            return True
        new = set(filter(str.isalpha, words_in(now) - words_in(before) - words_in(sent) - _NO_VALUE))
        if not new or new <= words_in([each.text for each in self.masks.of_observation(now).values]):
            return False
        if is_changed or self.has_failed_request or refusing_words(told) - refusing_words(usual):
            return True
        # Prose in the place of data, such as an exception's text or a gateway's page.
        is_prose = [len(list(islice(leaves(each), 2))) == 1 for each in (before, now)] == [False, True]
        return is_prose and not are_alike(before, now)
