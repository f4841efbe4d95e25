"""A command line without its secrets."""

from collections.abc import Mapping, Sequence

from replay.model.cassette import Outcome
from replay.redact.names import is_secret_variable
from replay.redact.redactor import Redactor


def redacted_command(command: Sequence[str], env: Mapping[str, str]) -> tuple[str, ...]:
    """The value of an option such as `--api-key` is as secret as that of a variable of that name."""
    known = dict(env)
    for at, word in enumerate(command):
        name, equals, value = word.partition("=")
        variable = name.lstrip("-").replace("-", "_").upper()
        if (equals or name.startswith("-")) and is_secret_variable(variable):
            known[f"ARGUMENT_{at}_{variable}"] = value if equals else "".join(command[at + 1 : at + 2])
    redactor = Redactor(known)
    outputs = (Outcome(0, word.encode("utf-8", "backslashreplace")) for word in command)
    return tuple(redactor.outcome(output).stdout.decode("utf-8", "replace") for output in outputs)
