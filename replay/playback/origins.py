"""Where each id, time and token in a run came from, and so whether it may differ in another."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property

from replay.cassette.redact.placeholders import TOKEN_STEM, VALUE_STEM
from replay.playback.masks import Masks, Volatile
from replay.playback.noise import SHORTEST_UNIQUE
from replay.trace.steps import Effect
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.jsonvalue import leaves

_DAY = 86_400
_LONGEST_SCANNED = 4_000_000
_CLOCK_HEADERS = ("date", "expires", "last-modified")
_PARTY = re.compile(
    r"(?:to_?)?(customer|account|recipient|payee|beneficiary|merchant)(?:_?(?:id|uuid))?", re.I
)
_EPOCH = re.compile(r"\d{10}")


class Origins:
    """A value is made up if the agent sent it before anything gave it to the agent."""

    def __init__(self, created: float, inputs: Iterable[Volatile]) -> None:
        self.given = {value.text for value in inputs if not value.is_learned}
        self.made_in: dict[str, int] = {}
        self.shown_in: dict[str, int] = {}
        """For each learned value that a response copies, the request that had it first."""
        self.issuers: dict[str, Hashable] = {}
        """For each redacted token that a response gave, its place. Tokens from one place renew each other."""
        self.depends_on_clock = False
        """Whether one of its answers so far might have been another at another time."""
        self._created = created

    @cached_property
    def _days(self) -> tuple[str, ...]:
        start = datetime.fromtimestamp(min(max(self._created, 2 * _DAY), 2**33), UTC)
        return tuple(f"{start + timedelta(days=days):%Y-%m-%d}" for days in (-1, 0, 1))

    def sent(self, values: Iterable[Volatile], number: int) -> None:
        for value in values:
            if value.kind == "copied":
                self.shown_in.setdefault(value.text, number)
            elif value.text not in self.given and not value.is_learned:
                self.made_in.setdefault(value.text, number)

    def received(self, values: Iterable[Volatile]) -> None:
        self.given.update(
            each.text for each in values if each.text not in self.made_in and not each.is_learned
        )

    def data_among(self, values: Iterable[Volatile]) -> tuple[Hashable, ...]:
        """The ids and times that the agent was given, and the issuers of its tokens."""
        return tuple(
            self.issuers.get(value.text)
            if value.kind == "any" and not value.text.startswith(VALUE_STEM)
            else value.text
            for value in values
            if value.kind in ("any", "fixed", "copied") or value.text in self.given
        )

    def is_own_time(self, text: str) -> bool:
        """Whether the agent may have read it off its clock, even if a response chanced to say the same."""
        if text not in self.given:
            return True
        self.depends_on_clock = True
        if text.startswith(self._days):
            return True
        epoch = _EPOCH.match(text)
        return epoch is not None and abs(int(epoch.group()) - self._created) < _DAY


class Bindings:
    """Pairs the ids that the agent made up in a run with those that it made up in the recording."""

    def __init__(self, recorded: Origins, run: Origins) -> None:
        self.recorded, self.run = recorded, run
        self._issuers = recorded.issuers
        self.renamed: dict[str, str] = {}
        self.is_spoiled: Callable[[Volatile, Volatile], bool] | None = None
        """Tells apart values that would fit, where a fault may have misled the agent."""
        self._taken: dict[str, str] = {}
        self._copies: dict[str, str] = {}
        """Like `renamed`, for the learned values that responses copy."""
        self._copied: set[tuple[str, str]] = set()

    def ignore_tokens(self) -> None:
        """For a second recording, which numbers its secrets in an order of its own."""
        self._issuers = {}

    def fit(self, recorded: Sequence[Volatile], sent: Sequence[Volatile], number: int = 0) -> bool:
        """Whether the values of two equal shapes say the same. `number` is the recorded exchange's."""
        pairs: dict[str, str] = {}
        reverse: dict[str, str] = {}
        for old, new in zip(recorded, sent, strict=True):
            if old.kind == "id":
                is_one_to_one = (
                    pairs.setdefault(old.text, new.text) == new.text
                    and reverse.setdefault(new.text, old.text) == old.text
                )
                if not is_one_to_one or not self._id_fits(old.text, new.text, number):
                    return False
            elif old.kind == "copied":
                if not self._copy_fits(old.text, new.text, number):
                    return False
            elif old.text != new.text and not self._may_differ(old, new):
                return False
        return True

    def tells_apart(self, recorded: Sequence[Volatile], sent: Sequence[Volatile]) -> bool:
        """For a write whose values fit: whether its placeholders show it to be about something else."""
        pairs = zip(recorded, sent, strict=True)
        return any(
            self._is_another(old.text, new.text) for old, new in pairs if old.kind == "any" and old != new
        )

    def _is_another(self, old: str, new: str) -> bool:
        was_issued = old in self.recorded.issuers
        # Unless both depend on their values, nothing is known. A second recording was issued its own.
        if not all(each.startswith((VALUE_STEM, TOKEN_STEM)) for each in (old, new)) or (
            was_issued and not self._issuers
        ):
            return False
        if old.rpartition("-")[2] == new.rpartition("-")[2]:
            return False
        return old.startswith(VALUE_STEM) or (was_issued and new not in self._issuers)

    def bind(self, recorded: Sequence[Volatile], sent: Sequence[Volatile]) -> None:
        for old, new in zip(recorded, sent, strict=True):
            if old.kind == "id" and old.text in self.recorded.made_in:
                self.renamed[old.text], self._taken[new.text] = new.text, old.text
            elif old.kind == "copied" and old.text != new.text:
                self._copies[old.text] = new.text
                self._copied.add((old.text, new.text))

    def renaming(self, gives: Iterable[Volatile]) -> dict[str, str]:
        """What to replace in a recorded response that gives these values."""
        names = {old: new for old, new in self._copies.items() if len(old) >= SHORTEST_UNIQUE}
        for value in gives:
            known = self._copies if value.kind == "copied" else self.renamed
            names[value.text] = known.get(value.text, names.get(value.text, value.text))
        return {old: new for old, new in names.items() if old != new}

    def _copy_fits(self, old: str, new: str, number: int) -> bool:
        return old == new or (old, new) in self._copied or self.recorded.shown_in.get(old) == number

    def _may_differ(self, old: Volatile, new: Volatile) -> bool:
        if old.is_learned:
            return old.kind == "noise"
        if self.is_spoiled and self.is_spoiled(old, new):
            return False
        if old.kind == "time":
            # Not one to one: whether two readings of a clock are equal is chance.
            return self.recorded.is_own_time(old.text) and self.run.is_own_time(new.text)
        if old.text in self._issuers and new.text in self._issuers:
            return self._issuers[old.text] == self._issuers[new.text]
        return True

    def _id_fits(self, old: str, new: str, number: int) -> bool:
        if old == new or self._taken.get(new) == old:
            return True
        if old in self.recorded.given or new in self._taken:
            return False
        if new in self.run.given or new in self.recorded.given or new in self.recorded.made_in:
            return False
        # A retry may make the id afresh, unless it has already turned out to be a constant.
        bound = self.renamed.get(old)
        return bound is None or (bound != old and self.recorded.made_in.get(old) == number)


def parties(effect: Effect) -> list[str]:
    """The ids by which a write names a customer or an account that it does not create.

    The agent may have read them from a file or a database, but it cannot have made them up.
    """
    creates = f"{effect.tool} {effect.url}".lower()
    named = ((_PARTY.fullmatch(str(path[-1])), value) for path, value in leaves(effect.body) if path)
    return [
        value
        for party, value in named
        if party and party[1].lower() not in creates and isinstance(value, str)
    ]


def response_values(decoded: Decoded, masks: Masks) -> tuple[Volatile, ...]:
    """The ids and times that a response gives the agent. A model's envelope gives it none."""
    if decoded.is_model:
        calls = ({"arguments": call.arguments} for call in decoded.turn.calls)
        return masks.of_value([{"assistant": decoded.turn.text}, *calls]).values
    texts = [value for _, value in decoded.response.headers.without(*_CLOCK_HEADERS)]
    bodies = [
        decoded.response.body,
        *(each.data for each in decoded.exchange.messages if not each.from_client),
    ]
    texts += [body[:_LONGEST_SCANNED].decode("utf-8", "replace") for body in bodies]
    return masks.of_text("\n".join(texts)).values
