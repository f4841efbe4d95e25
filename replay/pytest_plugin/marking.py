"""What a test's `replay` marker asks for."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from replay.errors import ReplayError, did_you_mean
from replay.judge.verdict import Verdict, parse_verdicts
from replay.pytest_plugin import RECORD_MODES
from replay.settings.section import as_tuple
from replay.traffic.text import printable

KEYS = (
    *("cassette", "faults", "checks", "fail_on", "record_mode"),
    *("seed", "timeout", "config", "upstream_ca", "contain"),
)
_LONGEST_NAME = 120


@dataclass(frozen=True)
class Marking:
    cassette: Path
    faults: tuple[str, ...]
    """Those of this one case."""
    checks: Any
    fail_on: frozenset[Verdict] | None
    record_mode: str
    seed: int
    timeout: float | None
    config: Path | None
    upstream_ca: Path | None
    contain: bool


@contextmanager
def explained() -> Iterator[None]:
    """Bad input fails the test with its message, and no traceback."""
    try:
        yield
    except ReplayError as error:
        raise pytest.fail.Exception(f"Error: {printable(str(error))}", pytrace=False) from None


def fault_cases(faults: Any) -> list[Any]:
    """A case is None, a spec, a list of specs that act together, or a `pytest.param` of one of these."""
    if isinstance(faults, (set, frozenset)):
        faults = sorted(faults, key=str)  # Each xdist worker must collect the same order.
    cases = []
    for each in faults if isinstance(faults, (list, tuple)) else [faults]:
        case = each if isinstance(each, type(pytest.param())) else pytest.param(each)
        name = case.id or "+".join(map(str, as_tuple(case.values[0]))) or "no_fault"
        cases.append(pytest.param(case.values[0], marks=case.marks, id=name))
    return cases


def marking_of(item: pytest.Item, case: Any, fault_parameter: str) -> Marking:
    marker = item.get_closest_marker("replay")
    arguments, given = (marker.args, marker.kwargs) if marker else ((), {})
    for key in given:
        if key not in KEYS:
            raise ReplayError(f"the replay marker takes no {key!r}.{did_you_mean(key, KEYS)}")
    if len(arguments) + ("cassette" in given) > 1:
        raise ReplayError("the replay marker takes one cassette. Give faults as faults=[...].")
    mode = item.config.getoption("replay_record") or given.get("record_mode", "none")
    if mode not in RECORD_MODES:
        raise ReplayError(f"{mode!r} is no record mode. They are: {', '.join(RECORD_MODES)}.")
    timeout, seed, faults = given.get("timeout"), given.get("seed", 0), as_tuple(case)
    if timeout is not None and not (isinstance(timeout, (int, float)) and timeout > 0):
        raise ReplayError(f"the timeout must be a number of seconds above 0, not {timeout!r}.")
    if not isinstance(seed, int) or not 0 <= seed < 2**63:
        raise ReplayError(f"the seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    if not all(isinstance(fault, str) for fault in faults):
        raise ReplayError(f"{case!r} is no fault. Write a spec, such as 'http.reset@tool:issue_refund'.")
    if not isinstance(contain := given.get("contain", True), bool):
        raise ReplayError(f"contain must be True or False, not {contain!r}.")

    def beside(path: Any) -> Path | None:
        if path is not None and not isinstance(path, (str, Path)):
            raise ReplayError(f"the replay marker takes a path, not {type(path).__name__}.")
        return None if path is None else item.path.parent / path

    return Marking(
        beside(arguments[0] if arguments else given.get("cassette")) or _own_cassette(item, fault_parameter),
        faults,
        given.get("checks"),
        parse_verdicts(map(str, as_tuple(given.get("fail_on")))),
        mode,
        seed,
        timeout,
        beside(given.get("config")),
        beside(given.get("upstream_ca")),
        contain,
    )


def _own_cassette(item: pytest.Item, fault_parameter: str) -> Path:
    """The cases of one test share it if they differ only in their fault."""
    case, owner = getattr(item, "callspec", None), item.getparent(pytest.Class)
    parts = [*([owner.name] if owner else []), getattr(item, "originalname", item.name)]
    for key, value in case.params.items() if case else ():
        if case and key != fault_parameter:
            parts.append(str(value) if isinstance(value, (str, int, float)) else f"{key}{case.indices[key]}")
    name = ".".join(parts)
    plain = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if plain != name:
        plain += f"-{hashlib.sha256(name.encode('utf-8', 'replace')).hexdigest()[:8]}"
    return item.path.parent / "cassettes" / item.path.stem / f"{plain}.cassette"
