"""What commands share in printing and in ending."""

import json
import math
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn

import click

from replay.judge.result import Result
from replay.judge.verdict import Verdict
from replay.store.cassettes import load
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import Json, map_leaves
from replay.traffic.text import counted, printable

if TYPE_CHECKING:
    from rich.text import Text

FINDINGS = 1
BROKEN_BASELINE = 3


def print_json(document: Json) -> None:
    # Python reads NaN and Infinity in traffic, but they are not JSON.
    finite = map_leaves(document, lambda v: str(v) if isinstance(v, float) and not math.isfinite(v) else v)
    click.echo(json.dumps(finite, indent=2))


def present(as_json: bool, document: Callable[[], Json], lines: Iterable["Text"]) -> None:
    """Only the form that is printed is worked out."""
    if as_json:
        print_json(document())
    else:
        from replay.report.terminal import show

        show(lines)


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def open_cassette(path: str) -> Cassette:
    cassette = load(path)
    if cassette.cut:
        kept = counted(len(cassette.exchanges), "exchange")
        tell(f"Warning: {path} was cut short. It holds what had finished: {kept}.")
    return cassette


def conclude(
    result: Result, as_json: bool, failing: frozenset[Verdict] | None, lines: Iterable["Text"]
) -> NoReturn:
    present(as_json, result.to_json, lines)
    if result.is_unproven or result.strayed:
        sys.exit(BROKEN_BASELINE)
    sys.exit(FINDINGS if result.fails_under(failing) else BROKEN_BASELINE if result.baseline_is_broken else 0)
