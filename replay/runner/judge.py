"""Asking a model to grade a run. The key is read when it is needed, and kept nowhere."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from replay.errors import ReplayError
from replay.judge.checks.rubrics import INSTRUCTIONS, case_text, read_reply, unjudged
from replay.judge.result import Check
from replay.runner.http_client import NoAnswer, check_base_url, post
from replay.runner.proxy.authority import replay_home
from replay.store.files import read_bytes, write_atomically
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange
from replay.traffic.http import Headers, Request
from replay.traffic.jsonvalue import Json, dump
from replay.traffic.limits import MIB
from replay.traffic.text import one_line

KEY_VARIABLE = "REPLAY_JUDGE_API_KEY"
MAX_CASE_CHARACTERS = 400_000
_TIMEOUT = 120


@dataclass(frozen=True, slots=True)
class _Api:
    url: str
    path: str
    key_variable: str
    headers: Callable[[str], dict[str, str]]
    body: Callable[[str], dict[str, Json]]


_APIS = {
    "openai": _Api(
        "https://api.openai.com/v1",
        "/chat/completions",
        "OPENAI_API_KEY",
        lambda key: {"authorization": f"Bearer {key}"},
        lambda case: {
            "messages": [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": case}]
        },
    ),
    "anthropic": _Api(
        "https://api.anthropic.com",
        "/v1/messages",
        "ANTHROPIC_API_KEY",
        lambda key: {"x-api-key": key, "anthropic-version": "2023-06-01"},
        lambda case: {
            "max_tokens": 2048,
            "system": INSTRUCTIONS,
            "messages": [{"role": "user", "content": case}],
        },
    ),
}


@dataclass(frozen=True, slots=True)
class Judge:
    api: str
    model: str
    url: str = ""
    """The base URL, as that API's SDK takes it; empty for the provider's own."""

    @classmethod
    def named(cls, name: str, url: str | None) -> Self:
        api, _, model = name.partition(":")
        if api.lower() not in _APIS or not model:
            raise ReplayError(f"the judge {name!r} must be given as openai:MODEL or anthropic:MODEL.")
        if url:
            check_base_url(url, "judge", KEY_VARIABLE)
        judge = cls(api.lower(), model, (url or "").rstrip("/"))
        if not judge.url and not judge._key():
            raise ReplayError(
                f"the judge needs a key. Set {_APIS[judge.api].key_variable} or {KEY_VARIABLE}."
            )
        return judge

    def grade(self, transcript: Mapping[str, Json]) -> list[Check]:
        api, case = _APIS[self.api], case_text(transcript)
        if len(case) > MAX_CASE_CHARACTERS:
            return unjudged(f"the transcript is over the limit of {MAX_CASE_CHARACTERS:,} characters")
        body = dump({"model": self.model, **api.body(case)}).encode()
        request = Request("POST", (self.url or api.url) + api.path, body=body)
        cached = replay_home() / "judgements" / hashlib.sha256(request.url.encode() + body).hexdigest()
        with suppress(ReplayError):
            if _is_whole(checks := read_reply(read_bytes(cached, MIB).decode("utf-8", "replace"))):
                return checks
        try:
            reply = self._ask(request)
        except NoAnswer as trouble:
            return unjudged(f"the judge {trouble}")
        if _is_whole(checks := read_reply(reply)):
            # A cache that cannot be written costs only a second request.
            with suppress(ReplayError):
                write_atomically(cached, [reply.encode("utf-8", "replace")], 0o600)
        return checks

    def _key(self) -> str:
        """A provider's key goes to that provider alone."""
        api = _APIS[self.api]
        own = os.environ.get(api.key_variable, "") if self.url in ("", api.url) else ""
        return (os.environ.get(KEY_VARIABLE) or own).strip()

    def _ask(self, request: Request) -> str:
        key = self._key()
        if not (key.isascii() and key.isprintable()):
            raise NoAnswer("has a key with characters that no header can hold")
        fields = {"content-type": "application/json", "user-agent": "replay"}
        headers = Headers.of((fields | _APIS[self.api].headers(key or "none")).items())
        try:
            response = post(replace(request, headers=headers), os.environ, _TIMEOUT, MIB)
        except NoAnswer as error:
            raise NoAnswer(f"could not be reached: {one_line(str(error))}") from error
        if 300 <= response.status < 400:
            raise NoAnswer(f"redirects (HTTP {response.status}); give the URL that it leads to")
        answer = decode(Exchange(request, response))
        if not answer.succeeded:
            raise NoAnswer(f"gave no whole answer (HTTP {answer.response.status})")
        return answer.turn.text.replace(key, "[key]") if len(key) >= 8 else answer.turn.text


def _is_whole(checks: list[Check]) -> bool:
    return all(check.passed is not None for check in checks)
