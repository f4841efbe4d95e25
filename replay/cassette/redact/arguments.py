"""The secrets that a command line names."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from replay.cassette.redact.names import Role, field_role, is_secret_variable

# These take no value, so the next word is not theirs.
_SWITCH = re.compile(r"-+(?:no|use|skip|show|hide|ask|with|without|enable|disable)[-_]")
_NAME = re.compile(r"[\w.-]+")


def secret_arguments(command: Sequence[str]) -> Iterator[str]:
    """The value of an option such as `--api-key` is as secret as that of a variable of that name."""
    for word, following in zip(command, [*command[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        is_secret = _NAME.fullmatch(name) and is_secret_variable(name.lstrip("-"))
        if is_secret and (equals or _is_value_of(name, following)):
            yield value if equals else following
        yield from _in_script(word)


def _is_value_of(option: str, word: str) -> bool:
    if not option.startswith("-") or _SWITCH.match(option) or word.startswith("--"):
        return False
    # After a name as vague as `--key`, a sentence is more likely the agent's task.
    return " " not in word or field_role(option) is Role.SECRET


def _in_script(word: str) -> Iterator[str]:
    """As `sh -c` takes it."""
    with suppress(ValueError):
        if len(words := shlex.split(word)) > 1:
            yield from secret_arguments(words)
