"""A run's end state as a diff against a clean run's, worded once for every report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from replay.report.terminal import LABEL_WIDTH, filled, label, width, wrapped
from replay.traffic.overlap import shared_start
from replay.traffic.state import How, State, StateChange
from replay.traffic.text import counted, printable

_LONGEST_LINE = 200
_CONTEXT = 40
_MOST_NAMED = 3
_HOW = {
    How.WRONG: "changed wrongly",
    How.EXTRA: "an extra change",
    How.REPEATED: "a repeated change",
    How.LOST: "a lost change",
}
_COLOURS = {"-": "red", "+": "green", " ": "dim"}


@dataclass(frozen=True, slots=True)
class Room:
    places: int
    lines: int
    """For each side of a place."""


BRIEF, FULL = Room(3, 4), Room(12, 20)


@dataclass(frozen=True, slots=True)
class Line:
    sign: str
    """`-` for what a clean run leaves, `+` for what this one left, and a space for a remark."""
    text: str


@dataclass(frozen=True, slots=True)
class PlaceDiff:
    place: str
    story: str
    lines: tuple[Line, ...]


@dataclass(frozen=True, slots=True)
class StateDiff:
    """Each text is one printable line of bounded length."""

    places: tuple[PlaceDiff, ...]
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, state: State, room: Room = FULL) -> "StateDiff":
        hidden = len(state.changes) - room.places
        remarks = (
            f"and {counted(hidden, 'more place')}; see --json" if hidden > 0 else "",
            _listed("not judged, as bookkeeping", state.bookkeeping, ", "),
            _listed("not compared", state.left_out, "; "),
        )
        places = tuple(_place_diff(change, room.lines) for change in state.changes[: room.places])
        return cls(places, tuple(filter(None, remarks)))

    def unified(self) -> list[str]:
        """In the notation of `diff -u`."""
        lines = []
        for each in self.places:
            lines.append(f"@@ {each.place}: {each.story} @@")
            lines += [f"{line.sign} {line.text}" for line in each.lines]
        return [*lines, *(f"  {remark}" for remark in self.remarks)]


def state_lines(state: State, room: Room = FULL) -> Iterator[Text]:
    diff = StateDiff.of(state, room)
    name = "state"
    for each in diff.places:
        yield from wrapped(label(name), f"{each.place}   {each.story}", "bold")
        name = ""
        for line in each.lines:
            colour = _COLOURS[line.sign]
            for at, part in enumerate(filled(Text(line.text, colour), width() - LABEL_WIDTH - 2)):
                yield Text.assemble(label(""), (" " if at else line.sign, colour), " ", part)
    for remark in diff.remarks:
        yield from wrapped(label(name), remark)
        name = ""


def _place_diff(change: StateChange, most: int) -> PlaceDiff:
    expected, got = _split(change.expected), _split(change.got)
    lines = [*_side("-", expected, got, most), *_side("+", got, expected, most)]
    if change.expected is None:
        lines.insert(0, Line(" ", "(absent after a clean run)"))
    if change.got is None:
        lines.append(Line(" ", "(absent after this run)"))
    return PlaceDiff(_shortened(change.place), _story(change), tuple(lines))


def _story(change: StateChange) -> str:
    if change.how is How.LOST and change.baseline_step is not None:
        return f"{_HOW[change.how]}, which a clean run makes {_when(change.baseline_step)}"
    return _HOW[change.how] + ("" if change.step is None else f", {_when(change.step)}")


def _when(step: int) -> str:
    return f"after model call {step}" if step else "before the first model call"


def _split(text: str | None) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _side(sign: str, lines: Sequence[str], others: Sequence[str], most: int) -> Iterator[Line]:
    for at, line in enumerate(lines[:most]):
        other = others[at] if at < len(others) else ""
        # Two long lines are shown where they part.
        start = shared_start(line, other) - _CONTEXT if max(len(line), len(other)) > _LONGEST_LINE else 0
        text = _shortened(line if start <= 0 else f"...{line[start:]}")
        bare = text.rstrip(" ")
        yield Line(sign, bare + "\\x20" * min(len(text) - len(bare), 8))
    if len(lines) > most:
        yield Line(" ", f"(and {counted(len(lines) - most, 'more line')})")


def _shortened(text: str) -> str:
    """Unlike `one_line` it keeps white space, which may be all that differs."""
    cut = text if len(text) <= _LONGEST_LINE else f"{text[: _LONGEST_LINE - 3]}..."
    return printable(cut).replace("\n", "\\n").replace("\t", "\\t")


def _listed(lead: str, names: Sequence[str], separator: str) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"{lead}: {separator.join(map(_shortened, names[:_MOST_NAMED]))}{more}" if names else ""
