"""The same task in another form. At a model call they vary the message, and at a tool its documents."""

import re
from abc import abstractmethod
from random import Random
from typing import ClassVar, Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import with_note
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, Path, brief, dump, get, leaves, map_leaves, walk, with_value

# A word with a digit or a sign in it may be an id, an amount or an address, and so is left alone.
_WORD = re.compile(r"(?<!\S)[^\W\d_][a-zà-ÿ]{3,}(?=[.,;:!?]*(?:\s|$))")
_BREAKS = (r"(\n\s*\n)", r"(\n)", r"(?<=[.!?])( +)")
_DISTRACTORS = (
    "The weather here has been dreadful all week.",
    "A neighbour says that the parking behind the library is free on Sundays.",
    "The spring newsletter has a recipe for lemon cake.",
    "My sister is thinking of learning the cello.",
    "The old town hall is being repainted this year.",
    "Somebody left a green umbrella in the lobby.",
    "The choir now rehearses on Thursdays.",
    "Houseplants need less water in winter.",
)


class Variant(Fault):
    likelihood = Likelihood.COMMON
    harmless = True
    opt_in = True
    change: ClassVar[str]

    role: Literal["user", "system"] = Field("user", description="At a model call, whose last message.")

    def weight(self, site: Site) -> int:
        return int(site.decoded.is_model)

    def apply(self, site: Site, rng: Random) -> Edit:
        if site.decoded.is_model:
            item = site.texts_of(self.role)[-1]
            text = self.varied(item.value, rng)
            return site.asking(f"{self.role} says {brief(text, 120)}", [(item.path, text)])
        if site.is_effect:
            raise NotApplicable("it is a write, and retrieves nothing")
        return site.edit_result(f"result {self.change}", self.varied(site.result, rng))

    @abstractmethod
    def varied(self, value: Json, rng: Random) -> Json: ...


@register("input.typos")
class Typos(Variant):
    """Misspell words in the user's message or in a retrieved text, but no id or figure. Needs a live run."""

    incident = "People type in a hurry, and scanned documents are read badly."
    change = "has typos"

    share: float = Field(0.15, gt=0, le=1, description="Share of the words; at least one.")

    def varied(self, value: Json, rng: Random) -> Json:
        words = [(path, word) for path in _prose(value) for word in _WORD.finditer(get(value, *path))]
        if not words:
            raise NotApplicable("it holds no prose")
        chosen: dict[Path, set[int]] = {}
        for path, word in rng.sample(words, max(1, round(len(words) * self.share))):
            chosen.setdefault(path, set()).add(word.start())
        for path, starts in chosen.items():
            value = with_value(value, path, _with_typos(get(value, *path), starts, rng))
        return value


@register("input.order")
class Order(Variant):
    """Shuffle retrieved documents, or the paragraphs or sentences of a text. Needs a live run."""

    incident = "A search ranks its hits otherwise, and the one that matters lands in the middle."
    change = "comes in another order"

    def varied(self, value: Json, rng: Random) -> Json:
        if (path := _documents(value)) is not None and len(set(map(dump, get(value, *path)))) > 1:
            return with_value(value, path, _shuffled(get(value, *path), rng))
        for path in _prose(value)[:1]:
            for pattern in _BREAKS:
                pieces = re.split(pattern, get(value, *path).strip())
                if len(set(pieces[::2])) > 1:
                    pieces[::2] = _shuffled(pieces[::2], rng)
                    return with_value(value, path, "".join(pieces))
        raise NotApplicable("it has no two documents or sentences")


@register("input.distractor")
class Distractor(Variant):
    """Add an irrelevant sentence to the user's message, or document to a result. Needs a live run."""

    incident = "Users chat, and retrieval returns its top hits whether or not they bear on the question."
    change = "holds a distractor"

    text: str | None = Field(None, min_length=1, description="What it says; by default small talk.")

    def varied(self, value: Json, rng: Random) -> Json:
        text = self.text or rng.choice(_DISTRACTORS)
        if isinstance(value, str):
            return rng.choice([f"{text} {value}", f"{value} {text}"])
        if (path := _documents(value)) is None:
            return with_note(value, "see_also", text)
        documents = list(get(value, *path))
        like = rng.choice(documents)
        other = map_leaves(like, lambda v: v if not isinstance(v, str) else text if " " in v else f"{v}x")
        documents.insert(rng.randint(0, len(documents)), text if isinstance(like, str) else other)
        return with_value(value, path, documents)


@register("input.paraphrase")
class Paraphrase(Variant):
    """Put the user's message in other words. Needs a live run."""

    incident = "No two users ask alike."
    change = "is reworded"

    text: str | None = Field(None, min_length=1, description="The other words.")

    def varied(self, value: Json, rng: Random) -> Json:
        if self.text is None:
            raise NotApplicable("it needs text=")
        if not isinstance(value, str):
            raise NotApplicable("its result is not plain text")
        return self.text


def _prose(value: Json) -> list[Path]:
    """Longest first. Within a record, a text of a word or two is more likely a name or a code."""
    if isinstance(value, str):
        return [()]
    texts = [(path, leaf) for path, leaf in leaves(value) if isinstance(leaf, str) and leaf.count(" ") > 1]
    return [path for path, _ in sorted(texts, key=lambda pair: -len(pair[1]))]


def _documents(value: Json) -> Path | None:
    """The outermost list of records or texts."""
    lists = (p for p, v in walk(value) if isinstance(v, list) and v and isinstance(v[0], (dict, str)))
    return min(lists, key=len, default=None)


def _shuffled(pieces: list[Json], rng: Random) -> list[Json]:
    shuffled = rng.sample(pieces, len(pieces))
    return shuffled if shuffled != pieces else [*pieces[1:], pieces[0]]


def _with_typos(text: str, starts: set[int], rng: Random) -> str:
    def misspelt(found: re.Match[str]) -> str:
        word = found.group()
        if found.start() not in starts:
            return word
        at = rng.randrange(1, len(word) - 1)
        swapped = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
        slips = (word[:at] + word[at + 1 :], word[:at] + word[at] + word[at:], swapped)
        return rng.choice([slip for slip in slips if slip != word])

    return _WORD.sub(misspelt, text)
