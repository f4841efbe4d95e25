"""The distribution of outcomes over variants of the input, and its worst tail."""

from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from replay.campaign.variants import BadRun, Variation
from replay.judge.spread import Rate
from replay.report.terminal import label, labelled, plain, verdict_text, wrapped
from replay.traffic.jsonvalue import Json
from replay.traffic.text import tally

type Repeat = Callable[[str, BadRun], str]
"""The command that repeats a run of a cassette."""


def variations_json(variations: Sequence[Variation], repeat: Repeat) -> dict[str, Json]:
    return {"variations": [_variation_json(each, repeat) for each in variations]}


def variations_lines(variations: Sequence[Variation], repeat: Repeat) -> Iterator[Text]:
    for variation in variations:
        yield plain(variation.cassette, "bold")
        yield from _row("the unchanged input", variation.usual, "dim")
        for cell in variation.cells:
            title = " + ".join(filter(None, [cell.variant, cell.fault]))
            yield from _row(f"FAILS  {title}" if cell.fails else title, cell.rate, "red" * cell.fails)
        yield from _row("all variants", variation.overall, "bold")
        yield from [Text(), Text("The worst runs", "bold")] if variation.tail else ()
        for run in variation.tail:
            yield from wrapped(Text.assemble(verdict_text(run.verdict), "  "), run.summary)
            yield Text.assemble(label("repeat"), plain(repeat(variation.cassette, run)))
        yield Text()
        yield from labelled("note", *variation.notes)
    yield from wrapped(Text(), "In brackets: the share that fails, and its 95% interval.", "dim")


def _row(title: str, rate: Rate, style: str) -> Iterator[Text]:
    yield from wrapped(Text("  "), f"{title}: {rate}", style)
    yield from wrapped(label(""), tally(rate.verdicts.items()), "dim")


def _variation_json(variation: Variation, repeat: Repeat) -> dict[str, Json]:
    return {
        "cassette": variation.cassette,
        "baseline": variation.usual.to_json(),
        "overall": variation.overall.to_json(),
        "cells": [
            {"variant": cell.variant, "fault": cell.fault or None, **cell.rate.to_json(), "fails": cell.fails}
            for cell in variation.cells
        ],
        "tail": [{**vars(run), "repeat": repeat(variation.cassette, run)} for run in variation.tail],
        "notes": list(variation.notes),
    }
