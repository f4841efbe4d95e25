"""Recorded inbound requests, fitted to this run: the ids that the service makes up, and the secrets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import quote, urlunsplit

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.trace.inbound import request_text
from replay.trace.responses import names_id, values_in
from replay.trace.verbs import words
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Difference
from replay.traffic.http import Headers, Request, Response
from replay.traffic.jsonvalue import dump, leaves, parse, with_value
from replay.traffic.text import whole_words

SECRET_VARIABLE = "REPLAY_SECRET_{}"
_SHORTEST_UNIQUE = 8
_LONGEST_ID = 8192
_TOKEN = re.compile(r"[^\s/?&=;,\"'<>]+")


class Following:
    """One client through one run. Where it used what it was told then, it uses what it is told now."""

    def __init__(self, recording: Cassette, env: Mapping[str, str]) -> None:
        """`env` gives back the secrets that the recording lacks."""
        self._recording = recording
        self._texts = [request_text(each.request) for each in recording.inbound]
        self._anywhere = dict(_secrets(recording, "\n".join(self._texts), env))
        self._short: dict[str, str] = {}
        """Ids such as 7, which are replaced only where an id stands."""
        self._made_up: dict[str, Difference] = {}

    def request(self, recorded: Request) -> Request:
        address = recorded.address
        path = "/".join(self._short.get(part, part) for part in address.path.split("/"))
        fields = (each.partition("=") for each in address.query.split("&"))
        query = "&".join(name + sign + self._as_id(name, value) for name, sign, value in fields)
        quoted = {
            quote(old, safe): quote(new, "") for old, new in self._anywhere.items() for safe in ("", ":")
        }
        url = urlunsplit(address._replace(path=_renamed(path, quoted), query=_renamed(query, quoted)))
        headers = ((n, _renamed(self._as_id(n, v), self._anywhere)) for n, v in recorded.headers)
        is_form = recorded.headers.media_type == "application/x-www-form-urlencoded"
        return replace(
            recorded, url=url, headers=Headers.of(headers), body=self._body(recorded.body, is_form, quoted)
        )

    def note(self, number: int, response: Response) -> tuple[Difference, ...]:
        """Takes this run's response to a recorded request, and gives the service's own ids that it holds."""
        earlier, later = "\n".join(self._texts[:number]), "\n".join(self._texts[number:])
        now = values_in(response)
        for place, (name, value) in values_in(self._recording.inbound[number - 1].response).items():
            for old, new in _pairs(value, now[place][1]) if place in now else ():
                is_named = names_id(name)
                if not (old in later or quote(old, "") in later) or not _TOKEN.search(new):
                    continue
                if len(old) < _SHORTEST_UNIQUE:
                    self._note_short(name, old, new, is_named)
                elif (is_named or re.search(r"\d", old)) and (old in self._anywhere or old not in earlier):
                    self._note_unique(old, new)
        body = response.body.decode("utf-8", "replace")
        return tuple(each for new, each in self._made_up.items() if new in body)

    def _note_short(self, name: str, old: str, new: str, is_named: bool) -> None:
        if is_named and (old != new or old in self._short) and (old.isdecimal() or "id" in words(name)):
            self._short[old] = new
            if old.isdecimal():
                self._made_up[new] = Difference(name, *(f"{dump(name)}: {each}" for each in (old, new)))

    def _note_unique(self, old: str, new: str) -> None:
        if old == new:
            return
        self._anywhere[old] = new
        # One that an upstream gave is data, and the judge must see it change.
        told = (each.response.body for each in self._recording.exchanges)
        if not PLACEHOLDER.search(old) and not any(old.encode("utf-8", "replace") in each for each in told):
            self._made_up[new] = Difference("", old, new)

    def _as_id(self, name: str, value: str) -> str:
        return self._short.get(value, value) if "id" in words(name)[-1:] else value

    def _body(self, body: bytes, is_form: bool, quoted: Mapping[str, str]) -> bytes:
        if self._short and isinstance(sent := parse(body), (dict, list)):
            value = sent
            for path, leaf in leaves(sent):
                if type(leaf) in (int, str) and (new := self._as_id(str(path[-1]), str(leaf))) != str(leaf):
                    value = with_value(value, path, parse(new, new) if type(leaf) is int else new)
            body = body if value is sent else dump(value).encode()
        in_json = {old: dump(new)[1:-1] for old, new in self._anywhere.items()}
        text = _renamed(body.decode("utf-8", "surrogateescape"), quoted if is_form else in_json)
        return text.encode("utf-8", "surrogateescape")


def lacking_secrets(request: Request) -> list[str]:
    """The variables that would give back the secrets of a request which still lacks them."""
    found = dict.fromkeys(PLACEHOLDER.findall(request_text(request)))
    return [SECRET_VARIABLE.format(each.rpartition("-")[2]) for each in found]


def _secrets(recording: Cassette, text: str, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    named = recording.outcome.variables if recording.outcome else ()
    variables = {placeholder: name for placeholder, _, name in (each.partition("=") for each in named)}
    for placeholder in PLACEHOLDER.findall(text):
        own = SECRET_VARIABLE.format(placeholder.rpartition("-")[2])
        if value := env.get(own) or env.get(variables.get(placeholder, own)):
            yield placeholder, value


def _renamed(text: str, names: Mapping[str, str]) -> str:
    return whole_words(names).sub(lambda found: names[found[0]], text) if names else text


def _pairs(old: str, new: str) -> Iterator[tuple[str, str]]:
    """A value as a whole, and the parts of an address or a sentence."""
    if 0 < len(old) <= _LONGEST_ID and len(old.split()) == 1:
        yield old, new
    if len(before := _TOKEN.findall(old[:_LONGEST_ID])) > 1 or before != [old]:
        after = _TOKEN.findall(new[:_LONGEST_ID])
        yield from zip(before, after, strict=True) if len(before) == len(after) else ()
