"""Requests that only a model can answer, each under a key that the next run will give it too."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from replay.cassette.redact.redactor import Redactor
from replay.playback.canonical import canonical, conversation
from replay.playback.masks import Masks, Volatile
from replay.playback.noise import SHORTEST_UNIQUE
from replay.playback.origins import Bindings
from replay.playback.refit import with_run_ids
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.continuation import Continuation
from replay.traffic.conversation import Item
from replay.traffic.exchange import Exchange
from replay.traffic.http import Headers, Request, Response
from replay.traffic.jsonvalue import brief

_MOST_ANSWERS_TO_ONE_QUESTION = 3
_SHOWN_WIDTH = 2000


class Use(Enum):
    """When the stand-in answers a new question."""

    NEVER = auto()
    AFTER_FAULT = auto()
    ALWAYS = auto()
    ALIGNED = auto()
    """Always, and with the recorded answer whose turn it is, whatever the agent asks."""


@dataclass(frozen=True, slots=True)
class AnswerChoice:
    """Which of the model's answers one run gets."""

    sample: int = 0
    """Of the kept and the new ones."""
    afresh_from: int | None = None
    """From this exchange on no recorded one is used, so that the model's own variation shows."""
    learning: bool = False
    """The run goes on past any new question or read, to show all that varies. It proves nothing."""
    stand_in: Use = Use.AFTER_FAULT


@dataclass(frozen=True)
class Question:
    number: int
    """Its exchange in the run."""
    key: str
    codec: ModelCodec
    request: Request = field(repr=False)
    """What the model is to be asked, with the agent's credentials. It must never be stored."""
    redactor: Redactor = field(repr=False)
    ids: tuple[str, ...] = ()
    is_rerouted: bool = False
    """A fault chose its model."""
    sample: int = 0

    def redacted(self, response: Response) -> Decoded:
        kept = Headers.of((name, value) for name, value in response.headers if name.lower() == "content-type")
        exchange = Exchange(self.request, replace(response, headers=kept, coding=""))
        return Decoded(self.redactor.exchange(exchange), self.codec)

    def continuation(self, response: Response, model: str) -> Continuation:
        clean = self.redacted(response)
        asked = [item.value for item in clean.prompt().items[-1:]]
        said = [clean.turn.text, *(f"{call.name}({brief(call.arguments, 500)})" for call in clean.turn.calls)]
        last = "".join(each if isinstance(each, str) else brief(each, _SHOWN_WIDTH) for each in asked)
        return Continuation(
            clean.response, self.ids, model, last[:_SHOWN_WIDTH], " ".join(said).strip()[:_SHOWN_WIDTH]
        )

    def answered_by(self, continuation: Continuation) -> Decoded:
        """With the ids that the agent made up this time."""
        decoded = Decoded(Exchange(self.request, continuation.response), self.codec)
        pairs = zip(continuation.ids, self.ids, strict=False)
        if renamed := {old: new for old, new in pairs if old and new and old != new}:
            return Decoded(Exchange(self.request, with_run_ids(decoded, renamed)), self.codec)
        return decoded


type Source = Callable[[Question], Continuation | None]
"""Answers at once, or leaves the question to the next."""


class Keys:
    """Follows one run. A key holds nothing that the agent made up, and does not depend on today's date."""

    def __init__(self, masks: Masks, bindings: Bindings) -> None:
        self._masks, self._bindings = masks, bindings
        self._inputs = frozenset(bindings.run.given)
        self._told: set[str] = set()
        self._asked: Counter[str] = Counter()

    def told(self, values: Iterable[Volatile]) -> None:
        self._told.update(value.text for value in values)

    def forget(self, bindings: Bindings) -> None:
        """The next question comes from another client, which asks it for the first time."""
        self._bindings = bindings
        self._asked.clear()

    def next_for(self, codec: ModelCodec, request: Request, sent: Request) -> tuple[str, tuple[str, ...]]:
        """The key and the made-up ids of a redacted request, which faults may have changed from `sent`."""
        follows, codec = canonical(codec, request, self._masks).whole.key[0], codec.for_keys()
        form, own = (
            canonical(codec, request, self._masks),
            set(canonical(codec, sent, self._masks).whole.values),
        )
        ids: dict[str, int] = {}
        values: list[str | int] = []
        names: list[str] = []
        for item, shape in conversation(codec, request, self._masks):
            for value in (each for each in shape.values if each.kind != "any"):
                if value not in own or self._is_fixed(value, item):
                    values.append(value.text)
                elif value.is_learned:
                    names.append(value.text if len(value.text) >= SHORTEST_UNIQUE else "")
                else:
                    values.append(ids.setdefault(value.text, len(ids)) if value.kind == "id" else "")
        schema = self._masks.of_value(codec.prompt(request).answer_schema).text
        facts = [form.protocol, form.model, form.streamed, form.tools, schema, form.whole.key, values]
        key = key_of(facts)
        # An agent that asks again, as after an answer that it could not parse, hopes for another.
        self._asked[key] += 1
        key = key_of([key, min(self._asked[key], _MOST_ANSWERS_TO_ONE_QUESTION)])
        # A thread that the key does not tell apart comes after a dot.
        return key + f".{key_of(follows)[:8]}" * (follows != form.whole.key[0]), (*ids, *names)

    def _is_fixed(self, value: Volatile, item: Item) -> bool:
        run, text = self._bindings.run, value.text
        if text in self._inputs:
            return True
        if value.is_learned:
            return text in self._told
        if value.kind == "id":
            return text in run.given or text in self._bindings.recorded.given
        # A response may chance to hold today's date, which a prompt then takes from the clock all the same.
        return text in self._told and (item.role in ("tool", "assistant") or not run.is_own_time(text))


def key_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]
