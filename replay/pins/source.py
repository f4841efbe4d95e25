"""The source of a pinned test. It holds a checked name and the user's command, and nothing recorded."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from replay.store.files import AnyPath
from replay.store.pins import PinFiles, relative_path

_TEMPLATE = '''\
"""Written by `replay pin`. The pin file says what went wrong. Edit the command if the agent moves."""

{imports}from pathlib import Path

import replay

HERE = Path(__file__).resolve().parent


def test_{name}():
    command = [{command}]
    replay.check_pin(HERE / {pin}, command, cwd=HERE / {project}{services})
'''


def source_of_test(files: PinFiles, command: Sequence[str], services: AnyPath | None = None) -> str:
    """The command is to run in the current folder, wherever pytest is started. `services` are settings."""
    words = [_literal(_within_project(word)) for word in command]
    is_our_python = _is_our_python(command[0])
    return _TEMPLATE.format(
        imports="import sys\n" * is_our_python,
        name=files.name,
        command=", ".join(["sys.executable", *words[1:]] if is_our_python else words),
        pin=_literal(files.pin.name),
        project=_literal(relative_path(".", files.folder)),
        services=f", services=HERE / {_literal(relative_path(services, files.folder))}" if services else "",
    )


def _literal(word: str) -> str:
    return json.dumps(word) if word.isascii() else repr(word)


def _within_project(word: str) -> str:
    path = Path(word)
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        return f"./{path.relative_to(Path.cwd()).as_posix()}"
    return word


def _is_our_python(program: str) -> bool:
    """Links are not followed, since two virtual environments lead to the same interpreter."""
    found = shutil.which(program)
    if found is None or not os.path.basename(found).startswith("python"):
        return False
    is_beside = os.path.dirname(os.path.abspath(found)) == os.path.dirname(sys.executable)
    return is_beside and os.path.samefile(found, sys.executable)
