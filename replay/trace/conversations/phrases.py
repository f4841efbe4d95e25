"""Values as plain words, so that one is found again however it was quoted or escaped on the way."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import parse_qsl, unquote

from replay.trace.volatile import TIME
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, leaves, parse

_WORD = re.compile(r"\w+")
_TIME = re.compile(TIME)
_MOST_BYTES = 1_000_000
_MOST_VALUES = 256


def phrase(value: object) -> str:
    return " ".join(_WORD.findall(str(value)[:_MOST_BYTES]))


def phrases_in(value: Json) -> list[str]:
    """Of each text and number, also inside a text that is JSON."""
    found: list[str] = []
    for _, leaf in leaves(value):
        inner = parse(leaf) if isinstance(leaf, str) and leaf[:1] in ("{", "[") else None
        for each in (each for _, each in leaves(inner)) if inner else [leaf]:
            if type(each) in (str, int, float) and not _TIME.fullmatch(str(each)):
                found.append(phrase(int(each) if isinstance(each, float) and each.is_integer() else each))
    return list(dict.fromkeys(filter(None, found)))


def is_telling(words: str) -> bool:
    """Whether it is more than a common word or a small number, which any conversation might hold."""
    if words.replace(" ", "").isdecimal():
        return len(words) >= 6
    has_digit = any(map(str.isdigit, words))
    return words.count(" ") >= 2 or len(words) >= (3 if has_digit else 40 if words.isascii() else 8)


def fields_of(request: Request) -> Iterator[tuple[str, Json]]:
    """Each value of the query and the body, with its name."""
    yield from parse_qsl(request.address.query)
    if (document := request.json()) is not None:
        for path, leaf in leaves(document):
            yield next((step for step in reversed(path) if isinstance(step, str)), ""), leaf
    elif text := request.body[:_MOST_BYTES].decode("utf-8", "replace"):
        is_form = request.headers.media_type == "application/x-www-form-urlencoded"
        yield from parse_qsl(text) if is_form else [("", text)]


def sent_phrases(request: Request) -> list[str]:
    return phrases_in([value for _, value in fields_of(request)])


def path_parts(request: Request) -> list[str]:
    return [unquote(part) for part in request.path.split("/") if part]


def latest(phrases: Iterable[str]) -> list[str]:
    return list(phrases)[-_MOST_VALUES:]


def handle(words: str) -> str:
    """The word by which a phrase is looked up: its least common, as far as looks tell."""
    return max(words.split(), key=lambda word: (any(map(str.isdigit, word)), len(word)))


class Text:
    """What a request says."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = set(phrases)
        self._joined = f" {' | '.join(self.phrases)} "
        self.words = set(self._joined.split())

    def __contains__(self, words: str) -> bool:
        return words in self.phrases or f" {words} " in self._joined


def strongest[C](found: Mapping[C, set[str]]) -> list[C]:
    """Those whose phrases leave nothing of the others' unexplained. If there are none, all are in doubt."""
    everything = set[str]().union(*found.values())
    texts = {each: Text(phrases) for each, phrases in found.items() if phrases}
    best = [each for each, text in texts.items() if all(words in text for words in everything)]
    return best or list(texts)
