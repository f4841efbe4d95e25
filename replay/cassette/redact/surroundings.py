"""The secrets in an agent's environment and command, which are known before any traffic."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from replay.cassette.redact.credentials import secrets_in
from replay.cassette.redact.names import Role, is_secret_variable, secret_arguments
from replay.cassette.redact.scanning import Form, scan
from replay.cassette.redact.spans import Finding, Kind, to_bytes
from replay.cassette.redact.values import is_opaque, is_random
from replay.cassette.redact.variables import secrets_by_looks

_FILE_PATH = re.compile(r"(?:~?/|\.\.?/|[A-Za-z]:\\)(?:.*\.\w{1,5}|[a-z0-9_./-]*)")
_SHORT_OPTION = re.compile(r"-[A-Za-z]")
_CARD_TOKEN = re.compile(rb"(?:[bc]?tok|pm|card|src)_|cnon:|ccof:")
_COMMIT = re.compile(rb"[0-9a-f]{40}")


@lru_cache(4)
def given_secrets(environment: tuple[tuple[str, str], ...], command: tuple[str, ...]) -> tuple[Finding, ...]:
    return tuple(_given(environment, command))


def _given(environment: Sequence[tuple[str, str]], command: Sequence[str]) -> Iterator[Finding]:
    named = [(name, value) for name, value in environment if is_secret_variable(name)]
    for name, value in (*named, *(("", value) for value in secret_arguments(command))):
        for found in () if _FILE_PATH.fullmatch(value) else secrets_in(to_bytes(value), Role.SECRET):
            is_card = is_random(found.secret) and ("CARD" in name or _CARD_TOKEN.match(found.secret))
            yield found._replace(kind=Kind.VALUE) if is_card else found
    for name, value in environment:
        yield from secrets_by_looks(name, to_bytes(value))
    yield from _in_options(command)
    # A database's URL, say, is no secret, but the password in it is.
    for value in (*(value for _, value in environment), *command, " ".join(command)):
        yield from scan(to_bytes(value), Form.TEXT)


def _in_options(command: Sequence[str]) -> Iterator[Finding]:
    """A letter says nothing about its value, which so has to look like a key."""
    for word, following in zip(command, [*command[1:], ""], strict=False):
        name, _, value = word.partition("=")
        if _SHORT_OPTION.match(word):
            key = to_bytes(following if len(word) == 2 else word[2:].removeprefix("="))
            if is_opaque(key, 16) and not _COMMIT.fullmatch(key):
                yield Finding(0, 0, key, kind=Kind.VALUE)
        if name.startswith("--") and "://" in (url := value or following):
            yield from secrets_by_looks(name, to_bytes(url)) if "hook" in name else ()
        with suppress(ValueError):
            if len(words := shlex.split(word)) > 1:
                yield from _in_options(words)
