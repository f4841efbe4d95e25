"""Why a command cannot be started, in words that say what to do."""

import errno
import os
from collections.abc import Mapping
from pathlib import Path

from replay.errors import ReplayError


def check_command(command: list[str], env: Mapping[str, str], cwd: str | None) -> None:
    if not command or not command[0]:
        raise ReplayError("There is no command to run. Put it after `--`, as in `-- python agent.py`.")
    if any("\0" in text for text in (*command, *env, *env.values(), cwd or "")):
        raise ReplayError("The agent's command, folder or environment holds a NUL character. Remove it.")
    for name in env:
        if not name or "=" in name:
            raise ReplayError(
                f"{name.partition('=')[0]!r} in the agent's environment needs a name without `=`."
            )


def why_not_started(program: str, cwd: str | None, step: str, number: int) -> str:
    cause = os.strerror(number)
    if step == "cwd":
        return f"Cannot run the agent in {cwd!r}: {cause}. Name a folder that exists and that you may enter."
    path = Path(cwd or "", program)
    interpreter = (
        "node" if path.suffix in (".js", ".mjs", ".cjs") else "sh" if path.suffix == ".sh" else "python"
    )
    by_interpreter = f"name its interpreter, as in `-- {interpreter} {program}`"
    if number == errno.ENOENT:
        if not os.path.isfile(path):
            if len(program.split()) > 1:
                word = program.split()[0]
                return (
                    f"Command not found: {word!r} and its arguments came as one word. "
                    "Remove the quotes around them."
                )
            return f"Command not found: {program!r}. Check the spelling and PATH, or give its full path."
        if os.sep not in program:
            return f"Command not found: {program!r}. To run the file of that name, {by_interpreter}."
        return (
            f"Cannot run {program!r}: the interpreter on its #! line was not found. "
            f"Correct that line (a CRLF line ending breaks it too), or {by_interpreter}."
        )
    if os.path.isdir(path):
        return f"Cannot run {program!r}: it is a folder. Name the program in it."
    if number == errno.EACCES:
        return f"Cannot run {program!r}: it is not executable. Use `chmod +x`, or {by_interpreter}."
    if number == errno.ENOEXEC:
        return (
            f"Cannot run {program!r}: it is no program for this system. "
            f"Start it with a #! line, or {by_interpreter}."
        )
    return f"Cannot run {program!r}: {cause}. Check the command."
