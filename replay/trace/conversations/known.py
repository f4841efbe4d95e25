"""What each open conversation has been told, and the way back from a value to its conversations."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from replay.trace.conversations.phrases import Text, handle, is_telling, latest, phrases_in
from replay.trace.verbs import words
from replay.traffic.conversation import ToolCall

_MOST_KEYS = 4096


@dataclass(frozen=True)
class Asked:
    """A tool call whose result the model has not been sent yet."""

    name: str
    values: tuple[str, ...]

    @classmethod
    def of(cls, call: ToolCall) -> "Asked":
        return cls(call.name, tuple(latest(phrases_in(call.arguments))))

    @property
    def stems(self) -> set[str]:
        return stems(self.name)

    @property
    def sentences(self) -> list[str]:
        return [each for each in self.values if each.count(" ") >= 4]

    def found_in(self, text: Text, route: set[str]) -> set[str]:
        """Its values that a request carries, if they are enough to say that it made the request."""
        found = {each for each in self.values if each in text}
        is_all = len(found) == len(self.values) and (route & self.stems or sum(map(len, found)) >= 4)
        return found if is_all or any(map(is_telling, found)) else set()


def stems(name: str) -> set[str]:
    return {word.removesuffix("s") for word in words(name)}


@dataclass(eq=False)
class Known[C]:
    owner: C
    told: dict[str, None] = field(default_factory=dict)
    """Telling phrases of its client, model and tools. Never the service's own, which all share."""
    fresh: set[str] = field(default_factory=set)
    """What its client has said since the model last heard from it."""
    waiting: list[Asked] = field(default_factory=list)
    clients: set[int] = field(default_factory=set)
    """A digest of each client that it may have. Those with the same one sent the very same."""
    login: str = ""
    visits: int = 0
    """Inbound requests that are under way."""
    visited: int = 0
    """When the latest one came, in requests seen. 0 if none has."""
    is_active: bool = False
    """Whether it is more than reads, such as a health check, that set nothing going."""
    prompted: int = 0
    """When the model was last given new words of a user's."""
    question: int = 0
    is_unheard: bool = False
    """Whether those words came from no request that is known to be its own."""
    answer: str = ""
    keys: dict[Hashable, None] = field(default_factory=dict)

    def accepts(self, login: str) -> bool:
        return not (login and self.login) or login == self.login


class Index[C]:
    def __init__(self) -> None:
        self._holders: dict[Hashable, dict[Known[C], None]] = {}

    def holders(self, *keys: Hashable) -> list[Known[C]]:
        return list(dict.fromkeys(each for key in keys for each in self._holders.get(key, ())))

    def with_words_of(self, text: Text) -> list[Known[C]]:
        return self.holders(*(("word", word) for word in text.words))

    def add(self, known: Known[C], keys: Iterable[Hashable]) -> None:
        for key in keys:
            known.keys.pop(key, None)
            known.keys[key] = None
            self._holders.setdefault(key, {})[known] = None
        while len(known.keys) > _MOST_KEYS:
            self.remove(known, next(iter(known.keys)))

    def add_words(self, known: Known[C], phrases: Iterable[str]) -> None:
        self.add(known, (("word", handle(each)) for each in phrases))

    def tell(self, known: Known[C], phrases: Iterable[str]) -> None:
        telling = latest(filter(is_telling, phrases))
        known.told = dict.fromkeys(latest({**known.told, **dict.fromkeys(telling)}))
        self.add_words(known, telling)

    def remove(self, known: Known[C], *keys: Hashable) -> None:
        for key in keys:
            if key in known.keys:
                del known.keys[key], self._holders[key][known]
                if not self._holders[key]:
                    del self._holders[key]
