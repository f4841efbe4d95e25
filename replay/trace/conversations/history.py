"""A model request as a place in a conversation: which answer it goes on from, and what is new in it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from replay.trace.conversations.phrases import Text, phrase, phrases_in
from replay.traffic.conversation import Item, Prompt, Turn
from replay.traffic.jsonvalue import Json, dump

_SHORTEST_ID = 8

type Key = tuple[Hashable, ...]


@dataclass(frozen=True)
class History:
    prompt: Prompt
    before: Sequence[Item]
    answer: Sequence[Item]
    """The model's last turn in it."""
    new: Sequence[Item]

    @classmethod
    def of(cls, prompt: Prompt) -> "History":
        return cls(prompt, *prompt.around_last_answer())

    @property
    def digest(self) -> int:
        return _digest(self.prompt.items)

    @property
    def has_results(self) -> bool:
        return any(item.kind == "result" for item in self.new)

    def user_text(self) -> Text:
        return Text(phrases_in([item.value for item in self.new if _is_users(item)]))

    def holds(self, words: str) -> bool:
        return words in Text(phrase(item.value) for item in self.prompt.items if item.kind == "text")

    def new_text(self) -> Text:
        return Text(phrases_in([item.value for item in self.new if item.kind != "other"]))

    def keys_before(self) -> list[Key]:
        """Those of the answer that it goes on from, the surest first."""
        calls = [(item.call_id, item.name, item.value) for item in self.answer if item.kind == "call"]
        text = "".join(str(item.value) for item in self.answer if item.kind == "text")
        follows = [("response", self.prompt.follows)] if self.prompt.follows else []
        return [*follows, *(_keys(self.before, text, calls) if self.answer else ())]

    def keys_after(self, turn: Turn) -> list[Key]:
        """Those that a request will have which goes on from this answer to it."""
        calls = [(call.id, call.name, call.arguments) for call in turn.calls]
        return _keys(self.prompt.items, turn.text, calls)


def _keys(before: Sequence[Item], text: str, calls: Sequence[tuple[str, str, Json]]) -> list[Key]:
    said = hash(tuple((name, *sorted(phrases_in(arguments))) for _, name, arguments in calls) or phrase(text))
    ids = [("call", id, name) for id, name, _ in calls[:1] if len(id) >= _SHORTEST_ID]
    # A service may trim the history, or put the time in its system prompt.
    asked = next((phrase(item.value) for item in reversed(before) if _is_users(item)), "")
    return [
        *((*each, said) for each in ids),
        ("history", _digest(before), said),
        ("turn", hash(asked), said),
    ]


def _is_users(item: Item) -> bool:
    return item.role == "user" and item.kind == "text"


def _digest(items: Iterable[Item]) -> int:
    return hash(tuple((item.role, dump(item.value)) for item in items))
