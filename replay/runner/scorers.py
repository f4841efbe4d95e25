"""A user's own scorer: a function, or a command that reads the run on stdin."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from copy import deepcopy
from importlib import import_module
from typing import Any

from replay.errors import ReplayError
from replay.judge.checks.rubrics import PASS_MARK
from replay.judge.result import Check
from replay.traffic.jsonvalue import Json, dump, is_number, parse
from replay.traffic.text import one_line

type Scorer = str | Callable[[dict[str, Any]], Any]

_FUNCTION = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)")
_TIMEOUT = 120


def ensure_runnable(scorer: Scorer) -> None:
    """So that a misspelt scorer is refused before any run is made."""
    if callable(scorer):
        return
    if not isinstance(scorer, str):
        raise ReplayError(f"a scorer must be a function or a command, not {scorer!r}.")
    if _FUNCTION.fullmatch(scorer):
        _function(scorer)
    elif not shutil.which((_words(scorer) or [""])[0]):
        raise ReplayError(
            f"the scorer {scorer!r} is neither MODULE:FUNCTION nor a command that can be found."
        )


def run_scorer(scorer: Scorer, transcript: dict[str, Json]) -> Check:
    if isinstance(scorer, str) and not _FUNCTION.fullmatch(scorer):
        return _run_command(scorer, transcript)
    name = scorer if isinstance(scorer, str) else getattr(scorer, "__name__", type(scorer).__name__)
    function = _function(scorer) if isinstance(scorer, str) else scorer
    try:
        with redirect_stdout(sys.stderr):
            return _as_check(name, function(deepcopy(transcript)))
    except AssertionError as error:
        return Check(name, False, one_line(str(error), 300) or "an assertion failed")
    except (Exception, SystemExit) as error:  # noqa: BLE001
        # The user's code may raise anything, and that says nothing about the agent.
        return Check(name, None, one_line(f"the scorer raised {error!r}", 300))


def _function(name: str) -> Callable[[dict[str, Any]], Any]:
    module, _, attribute = name.partition(":")
    sys.path.insert(0, folder := os.getcwd())
    try:
        with redirect_stdout(sys.stderr):
            function: Callable[[dict[str, Any]], Any] = getattr(
                import_module(module.removesuffix(".py")), attribute
            )
    except Exception as error:
        raise ReplayError(f"cannot load the scorer {name}: {error}.") from error
    finally:
        sys.path.remove(folder)
    if not callable(function):
        raise ReplayError(f"the scorer {name} is not a function.")
    return function


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command, posix=os.name != "nt")
    except ValueError as error:
        raise ReplayError(f"cannot read the scorer {command!r}: {str(error).lower()}.") from error


def _run_command(command: str, transcript: dict[str, Json]) -> Check:
    try:
        line = f"{dump(transcript)}\n".encode()
        done = subprocess.run(_words(command), input=line, capture_output=True, timeout=_TIMEOUT, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Check(command, None, one_line(f"the scorer did not run to its end: {error}", 300))
    if done.returncode:
        last = done.stderr.decode("utf-8", "replace").strip().rpartition("\n")[2]
        return Check(command, None, one_line(f"the scorer exited with {done.returncode}: {last}", 300))
    printed = done.stdout.decode("utf-8", "replace").strip()
    # Python prints True, and JSON wants true.
    return _as_check(command, parse(printed, parse(printed.rpartition("\n")[2].lower(), printed)))


def _as_check(name: str, value: Any) -> Check:
    fields = (
        value if isinstance(value, Mapping) else {"passed" if isinstance(value, bool) else "score": value}
    )
    passed, score, detail = fields.get("passed"), fields.get("score"), str(fields.get("detail", ""))
    score = float(score) if score is not None and is_number(score) and 0 <= score <= 1 else None
    if "passed" not in fields and score is not None:
        passed = score > PASS_MARK
    if not isinstance(passed, bool):
        passed, detail = (
            None,
            detail or f"the scorer gave neither true, false nor a score from 0 to 1: {value!r}",
        )
    return Check(name, passed, one_line(detail, 300), score)
