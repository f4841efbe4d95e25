"""What an experiment leaves behind: a runbook entry, and a row of history in which drift shows."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError
from rich.text import Text

from replay.errors import ReplayError
from replay.report.terminal import label, plain, wrapped
from replay.staging.experiments.conditions import parse_condition
from replay.staging.experiments.judging import Report, figure
from replay.staging.runs import file_stem
from replay.store.files import append_lines, explained, write_atomically
from replay.traffic.jsonvalue import get, parse
from replay.traffic.text import printable

_VERSION = 1
_HISTORY = "history.jsonl"
_NOTABLE_SHIFT = 0.2


class Row(BaseModel):
    """Keys may be added within a version, and a reader passes over those that it does not know."""

    version: int = _VERSION
    id: str
    date: str
    mode: str
    result: str
    owner: str
    digest: str
    models: list[str]
    values: dict[str, FiniteFloat]
    drift: list[str]
    """How it differs from the row before it of the same experiment and mode."""
    runbook: str

    def lines(self) -> Iterator[Text]:
        yield from wrapped(plain(f"{self.date}  "), f"{self.result:<7}  {self.mode:<7}  {self.id}")
        yield from wrapped(label("file"), self.digest[:12])
        if self.models:
            yield from wrapped(label("models"), ", ".join(self.models))
        for drift in self.drift:
            yield from wrapped(label("drift"), drift)


def history(folder: Path) -> list[Row]:
    """Oldest first. A line that was cut short, as by a full disk, is passed over."""
    path, rows = folder / _HISTORY, []
    if not path.exists():
        return []
    with explained("read", path), path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            row = parse(line.removeprefix(b"\xef\xbb\xbf"))
            if type(version := get(row, "version")) is int and version > _VERSION:
                raise ReplayError(
                    f"{path}, line {number}: this row has version {version} of its format, "
                    f"and this Replay reads version {_VERSION}. Upgrade Replay."
                )
            try:
                rows.append(Row.model_validate(row))
            except ValidationError:
                continue
    return rows


def prepare(folder: Path) -> None:
    """Fails now if the records could not be kept afterwards."""
    with explained("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _HISTORY).open("ab").close()
    history(folder)


def keep(report: Report, folder: Path) -> Row:
    experiment, now = report.plan.experiment, datetime.now(UTC)
    measured = (each for each in report.checks if each.value is not None)
    row = Row(
        id=experiment.id,
        date=now.isoformat(timespec="seconds"),
        mode=report.mode,
        result=report.result,
        owner=experiment.owner,
        digest=report.plan.digest,
        models=list(report.models),
        values={parse_condition(each.expression).name: float(each.value or 0) for each in measured},
        drift=[],
        runbook=f"runbook/{now:%Y%m%d-%H%M%S-%f}-{file_stem(experiment.id)}.md",
    )
    earlier = [each for each in history(folder) if (each.id, each.mode) == (row.id, row.mode)]
    row.drift = list(_drift(earlier[-1], row)) if earlier else []
    write_atomically(folder / row.runbook, [_entry(report, row).encode("utf-8", "replace")])
    append_lines(folder / _HISTORY, f"{row.model_dump_json()}\n".encode())
    return row


def _drift(before: Row, after: Row) -> Iterator[str]:
    if before.result != after.result:
        yield f"result: {before.result} -> {after.result}"
    if before.digest != after.digest:
        yield f"file: {before.digest[:12]} -> {after.digest[:12]}"
    if before.models and after.models and before.models != after.models:
        yield f"models: {', '.join(before.models)} -> {', '.join(after.models)}"
    for name, value in after.values.items():
        if abs(value - (old := before.values.get(name, value))) > _NOTABLE_SHIFT * abs(old):
            yield f"{name}: {figure(old)} -> {figure(value)}"


def _entry(report: Report, row: Row) -> str:
    experiment = report.plan.experiment
    stages = (
        f"{each.type} at {each.target or 'its usual target'} for {each.duration:g} s"
        for each in experiment.fault
    )
    facts = {
        "Hypothesis": experiment.hypothesis,
        "Result": row.result + (f": {report.aborted}" if report.aborted else ""),
        "Date": row.date,
        "Owner": row.owner or "not named",
        "Fault": ", then ".join(stages),
        "Runs": f"{report.runs}, {row.mode}",
        "Models": ", ".join(row.models) or "none",
        "File": f"{Path(report.plan.path).name}, SHA-256 {row.digest}",
    }
    follow_ups = [
        *(f"Find out why this check failed: {each.expression}" for each in report.checks if each.is_refuted),
        *(f"Close the gap in observability at {gap}" for gap in report.gaps),
        *(f"Run it again: {problem}" for problem in report.problems),
        *experiment.follow_ups,
    ]
    lines = [f"# Experiment {_text(row.id)}", "", *(f"- **{k}:** {_text(v)}" for k, v in facts.items())]
    lines += ["", "| part | condition | result | value |", "|---|---|---|---|"]
    lines += [
        f"| {c.part} | {_text(c.expression)} | {'pass' if c.passed else 'fail'} | {_text(c.reading)} |"
        for c in report.checks
    ]
    return "\n".join(
        [*lines, *_section("Drift", "-", row.drift), *_section("Follow-ups", "- [ ]", follow_ups), ""]
    )


def _section(title: str, bullet: str, items: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *([f"{bullet} {_text(item)}" for item in items] or ["None."])]


def _text(text: str) -> str:
    """Model names come from traffic, and must not become links, tags or table cells."""
    return re.sub(r"[\\`|\[\]]|<(?=[^ =])", r"\\\g<0>", printable(" ".join(text.split())))
