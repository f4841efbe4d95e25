"""Lines for a terminal or a pipe. Colour only ever repeats what the words say."""

import shutil
import sys
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from replay.judge.verdict import FAILING, Verdict
from replay.traffic.text import printable

LABEL_WIDTH = 11
_NARROWEST, _WIDEST = 60, 120
_GOOD = (Verdict.SAME, Verdict.RECOVERED, Verdict.SAFE_STOP)
_MEASURER = Console(width=_WIDEST, color_system=None)


def width() -> int:
    columns = shutil.get_terminal_size((80, 24)).columns
    return max(_NARROWEST, min(columns, _WIDEST))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def verdict_text(verdict: Verdict) -> Text:
    colour = "red" if verdict in FAILING else "green" if verdict in _GOOD else "yellow"
    return Text(verdict.upper(), f"bold {colour}")


def wrapped(lead: Text, text: str, style: str = "") -> Iterator[Text]:
    """The text after the lead, going on under its own start."""
    indent = min(len(lead), 30)
    # A recorded line break must not start a line that passes for one of ours.
    flat = printable(text).replace("\n", " ").replace("\t", " ")
    for index, line in enumerate(filled(Text(flat, style), width() - indent)):
        yield Text.assemble(Text(" " * indent) if index else lead, line)


def filled(text: Text, room: int) -> list[Text]:
    """Lines of so many columns, with a wide character counted as two."""
    lines = list(text.wrap(_MEASURER, room, overflow="fold"))
    for line in lines:
        line.rstrip()
    return lines


def label(name: str) -> Text:
    return Text(f"  {name}".ljust(LABEL_WIDTH), "dim")


def labelled(name: str, *texts: str) -> Iterator[Text]:
    """Each text after the label. An empty one is left out."""
    return (line for text in texts if text for line in wrapped(label(name), text))


def spaced(blocks: Iterable[Iterable[Text]]) -> Iterator[Text]:
    """With an empty line between each two."""
    for at, block in enumerate(blocks):
        yield from [Text()] * bool(at)
        yield from block


def show(lines: Iterable[Text]) -> None:
    # Soft wrapping leaves a long command on one line, so that it can be pasted.
    console = Console(file=sys.stdout, soft_wrap=True, highlight=False)
    for line in lines:
        console.print(line)
