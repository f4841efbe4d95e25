"""Writes the catalogue at the end of docs/faults.md from the registry."""

from itertools import groupby
from pathlib import Path

from replay.faults.registry import catalogue
from replay.report.catalogue import area_of

PAGE = Path(__file__).resolve().parents[2] / "docs" / "faults.md"
MARK = "<!-- scripts/generators/fault_reference.py writes the rest. -->\n"


def reference() -> str:
    """The whole page: its text as far as the mark, and then a line for each fault."""
    faults = (fault for fault in catalogue().values() if fault.__module__.startswith("replay."))
    text = PAGE.read_text(encoding="utf-8")
    lines = [text[: text.index(MARK)] + MARK]
    for area, family in groupby(faults, area_of):
        lines += [f"### {area}", "", *(f"- `{fault.name}`: {fault.summary()}" for fault in family), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
