"""A command line without its secrets."""

from collections.abc import Mapping, Sequence

from replay.cassette.redact.redactor import Redactor
from replay.traffic.cassette import Outcome


def redacted_command(command: Sequence[str], env: Mapping[str, str]) -> tuple[str, ...]:
    redactor = Redactor(env, command=command)
    outputs = (Outcome(0, word.encode("utf-8", "backslashreplace")) for word in command)
    return tuple(redactor.outcome(output).stdout.decode("utf-8", "replace") for output in outputs)
