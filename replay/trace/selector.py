"""The one language that names calls: in fault targets, settings, policies, pins and live rules."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from http import HTTPMethod
from typing import Protocol

from replay.trace.nature import Nature
from replay.traffic.http import Request

KEYWORDS = {
    "all": frozenset(Nature) - {Nature.TELEMETRY},
    "model": frozenset({Nature.MODEL}),
    "tool": frozenset({Nature.READ, Nature.EFFECT}),
    "read": frozenset({Nature.READ}),
    "effect": frozenset({Nature.EFFECT}),
}
_PREFIXES = ("model", "tool", "branch")
_METHODS = (*HTTPMethod, "QUERY", "PURGE", "PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK")
_POSITION = re.compile(r"(?:(.+):)?(\d{1,9})|(.+):(last)", re.ASCII | re.IGNORECASE)


class Selectable(Protocol):
    """A call of any kind: a step, an effect, or what a model asked for."""

    @property
    def tool(self) -> str: ...
    @property
    def request(self) -> Request | None: ...
    @property
    def nature(self) -> Nature: ...
    @property
    def operation(self) -> str: ...
    @property
    def branch(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Selector:
    kind: str
    """`keyword`, `name`, `url`, or the prefix: `model`, `tool` or `branch`."""
    glob: str
    method: str = ""

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(typed: str) -> "Selector":
        """Any text is read, so that stored settings open. `problem` says whether it could match."""
        text = " ".join(typed.split())
        prefix, colon, rest = text.partition(":")
        if colon and prefix.lower() in _PREFIXES:
            return Selector(prefix.lower(), rest.strip())
        if "/" in text or " " in text:
            method, _, glob = text.rpartition(" ")
            return Selector("url", glob, method.upper())
        return Selector("keyword" if text in KEYWORDS else "name", text)

    def matches(self, call: Selectable, model: str = "") -> bool:
        match self.kind:
            case "url":
                return call.request is not None and self.matches_request(call.request)
            case "model":
                return call.nature is Nature.MODEL and self.matches_name(model)
            case "branch":
                return call.nature is not Nature.TELEMETRY and self.matches_name(call.branch or "main")
            case "keyword":
                return call.nature in KEYWORDS[self.glob]
        return self.matches_name(call.tool) or self.matches_name(call.operation)

    def matches_name(self, name: str) -> bool:
        name, glob = " ".join(name.lower().split()), self.glob.lower()
        return bool(name) and (name == glob or fnmatchcase(name, glob))

    def matches_request(self, request: Request) -> bool:
        url, path = request.url, request.path
        forms = (url, url.partition("?")[0], path, request.address.netloc + path)
        return self.method in ("", request.method) and any(fnmatchcase(form, self.glob) for form in forms)

    @property
    def is_for_models(self) -> bool:
        return self.kind == "model" or self == Selector.of("model")

    @property
    def aims_at_urls(self) -> bool:
        """A fault's target tries `*refunds*` on URLs too. In the settings that would allow too much."""
        return self.kind == "url" or (self.kind == "name" and "*" in self.glob)

    @property
    def position(self) -> "tuple[Selector, int] | None":
        """The group and the place in it, from 1, or -1 for the last: `model:2`, `get_order:last`, `4`."""
        text = f"{self.kind}:{self.glob}" if self.kind in _PREFIXES else self.glob
        if self.kind == "url" or not (found := _POSITION.fullmatch(text)):
            return None
        return Selector.of(found[1] or found[3] or "all"), -1 if found[4] else int(found[2])

    @property
    def problem(self) -> str:
        """Why no call could ever match, and what to write. Empty if one could."""
        glob = self.glob
        if not glob:
            return "The name is missing. Give a tool's name, or a URL glob such as 'POST */refunds'."
        if self.kind == "url":
            if self.method not in ("", *_METHODS):
                meant = misspelt(self.method, _METHODS)
                hint = f" Did you mean '{meant}'?" if meant else " A name with spaces goes after `tool:`."
                return f"{self.method!r} is no HTTP method.{hint}"
            if "/" not in glob and "*" not in glob:
                return f"A path starts with a slash. Did you mean '{self.method} */{glob}'?"
            if (starred := re.sub(r"\{\w*\}|<[\w:]*>", "*", glob)) != glob:
                return f"Only `*` stands for a part of a path. Did you mean {starred!r}?"
        elif self.kind == "name":
            if re.search(r"[|^$,\\]|[_-]\.[*+]", glob):
                return "It is no regular expression or list. Give each name by itself, with `*` for any text."
            prefix, colon, rest = glob.partition(":")
            if meant := misspelt(prefix, _PREFIXES if colon else KEYWORDS.keys() - {"all"}):
                return f"Did you mean {meant + colon + rest!r}? For a tool of that name, write 'tool:{glob}'."
        return ""


def naming(tool: str) -> str:
    """The selector for a tool, whose name may look like any other kind."""
    selector = Selector.of(tool)
    return (
        tool if selector.kind == "name" and not selector.position and not selector.problem else f"tool:{tool}"
    )


def selects(selectors: Iterable[str], call: Selectable) -> bool:
    return any(Selector.of(text).matches(call) for text in selectors)


def misspelt(typed: str, names: Iterable[str]) -> str:
    """The name that this is a slip of. Another letter makes another word: `set_mode` is not `get_mode`."""
    if len(typed) > 200:
        return ""
    mine = _letters(typed)
    for name in sorted(names):
        theirs = _letters(name)
        if typed.lower() == name.lower() or abs(len(mine) - len(theirs)) > 1:
            continue
        slips = {theirs, f"{theirs}s"}
        for at, letter in enumerate(theirs):
            before, after = theirs[:at], theirs[at + 1 :]
            if not letter.isdigit():
                slips |= {
                    before + after,
                    before + letter * 2 + after,
                    before + after[:1] + letter + after[1:],
                }
        if mine in slips:
            return name
    return ""


def _letters(name: str) -> str:
    return re.sub(r"[-_. ]", "", name.lower())
