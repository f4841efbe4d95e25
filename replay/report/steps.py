"""The side-by-side model in a terminal. Without colour, `[-gone-]` and `{+new+}` mark the words."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.text import Text

from replay.report.side_by_side import Field, Fold, Mark, Row, SideBySide
from replay.report.spending import Measure
from replay.report.terminal import LABEL_WIDTH, filled, label, plain, width
from replay.report.word_differences import Spans
from replay.traffic.text import counted, one_line, printable

SIGNS = {Mark.SAME: "=", Mark.CHANGED: "~", Mark.ADDED: "+", Mark.MISSING: "-"}
GONE, NEW = ("[-", "-]"), ("{+", "+}")
_RULE = " | "


def steps_lines(steps: SideBySide) -> Iterator[Text]:
    yield from _columns(label("steps"), Text("baseline", "dim"), Text("run", "dim"))
    for entry in steps.entries:
        yield from _fold(entry) if isinstance(entry, Fold) else _row(entry)
    if steps.left_out:
        yield Text.assemble(label(""), f"and {counted(steps.left_out, 'more differing step')}")


def fields_lines(fields: Sequence[Field]) -> Iterator[Text]:
    for field in fields:
        sides = _marked(field.before, GONE, "red"), _marked(field.after, NEW, "green")
        yield from _columns(Text(f"{field.label} ".rjust(LABEL_WIDTH), "dim"), *sides)


def was_and_now(field: Field) -> Iterator[Text]:
    """One above the other, which gives prose the whole width."""
    sides = {"was  ": _marked(field.before, GONE, "red"), "now  ": _marked(field.after, NEW, "green")}
    for name, text in sides.items():
        for at, line in enumerate(filled(text or Text("(nothing)"), width() - LABEL_WIDTH - len(name))):
            yield Text.assemble(label(""), (" " * len(name) if at else name, "dim"), line)


def measures_lines(measures: Sequence[Measure]) -> Iterator[Text]:
    for each in measures:
        style = "bold" * each.changed
        yield from _columns(label(each.name), Text(each.before, style), Text(each.after, style))


def marked_text(spans: Spans, marks: tuple[str, str]) -> str:
    return _marked(spans, marks, "").plain


def fold_text(fold: Fold) -> str:
    titles = ", ".join(row.title for row in fold.rows)
    return f"{counted(fold.count, 'step')} the same: {titles}"


def _marked(spans: Spans, marks: tuple[str, str], style: str) -> Text:
    text = Text()
    for span in spans:
        shown = printable(span.text).replace("\n", "\\n").replace("\t", " ")
        text.append(shown.join(marks) if span.changed else shown, style * span.changed)
    return text


def _fold(fold: Fold) -> Iterator[Text]:
    yield Text.assemble(label("="), plain(one_line(printable(fold_text(fold)), width() - LABEL_WIDTH), "dim"))


def _row(row: Row) -> Iterator[Text]:
    if row.mark is Mark.SAME:
        yield Text.assemble(label("="), plain(f"{row.title} the same", "dim"))
        return
    style = "bold red" if row.harmful else "bold"
    sides = (row.before, row.title), (row.after, row.own_title or row.title)
    left, right = (one_line(f"{number or ''} {title}", 120) for number, title in sides)
    right += f" ({', '.join(row.tags)})" * bool(row.tags)
    yield from _columns(
        Text(f"  {SIGNS[row.mark]}".ljust(LABEL_WIDTH), style),
        plain(left * (row.mark is not Mark.ADDED), "bold"),
        plain("(never made)", "dim") if row.mark is Mark.MISSING else plain(right, style),
    )
    yield from fields_lines([field for field in row.fields if field.changed])


def _columns(lead: Text, left: Text, right: Text) -> Iterator[Text]:
    room = (width() - LABEL_WIDTH - len(_RULE)) // 2
    pairs = zip_longest(filled(left, room), filled(right, room), fillvalue=Text())
    for at, (one, other) in enumerate(pairs):
        line = Text.assemble(
            label("") if at else lead, one, " " * (room - one.cell_len), (_RULE, "dim"), other
        )
        line.rstrip()
        yield line
