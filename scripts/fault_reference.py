"""Writes docs/faults.md from the registry."""

from pathlib import Path

from replay.faults.registry import catalogue
from replay.report.catalogue import reference_markdown

if __name__ == "__main__":
    built_in = (fault for fault in catalogue().values() if fault.__module__.startswith("replay."))
    page = Path(__file__).resolve().parents[1] / "docs" / "faults.md"
    page.write_text(reference_markdown(built_in), encoding="utf-8", newline="\n")
