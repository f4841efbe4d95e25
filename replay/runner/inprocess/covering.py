"""Brings the lines that a fork ran to coverage.py in the real process. The fork saves no data file."""

import sys
from collections.abc import Mapping
from typing import Any


def measured() -> dict[str, list[Any]]:
    return {file: list(lines) for file, lines in list(_data().items()) if lines}


def add_measured(more: Mapping[str, list[Any]]) -> None:
    data = _data()
    for file, lines in more.items():
        data.setdefault(file, set()).update(tuple(each) if isinstance(each, list) else each for each in lines)


def _data() -> dict[str, set[Any]]:
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    return getattr(getattr(coverage and coverage.current(), "_collector", None), "data", {})
