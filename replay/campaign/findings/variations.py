"""What a sweep over variants of the input finds."""

from dataclasses import dataclass

from replay.judge.spread import Rate
from replay.judge.verdict import Verdict


@dataclass(frozen=True)
class Cell:
    """The runs of one kind of variant with one fault."""

    variant: str
    fault: str
    """Empty for none."""
    rate: Rate
    fails: bool


@dataclass(frozen=True)
class BadRun:
    verdict: Verdict
    summary: str
    faults: tuple[str, ...]
    seed: int


@dataclass(frozen=True)
class Variation:
    cassette: str
    usual: Rate
    """That of the unchanged input, with every answer from the model."""
    overall: Rate
    cells: tuple[Cell, ...]
    tail: tuple[BadRun, ...]
    """The worst runs, worst first."""
    notes: tuple[str, ...]

    @property
    def fails(self) -> bool:
        return any(cell.fails for cell in self.cells)
