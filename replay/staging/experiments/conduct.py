"""Experiments from start to records. All of them are checked before the first fault starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.text import Text

from replay.report.terminal import plain, wrapped
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.settings.schema import Settings
from replay.staging.control.client import ControlClient
from replay.staging.experiments import records
from replay.staging.experiments.judging import Report
from replay.staging.experiments.live import LiveExperiment
from replay.staging.experiments.offline import OfflineExperiment
from replay.staging.experiments.plan import Plan
from replay.staging.experiments.webhook import Webhook
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import Json
from replay.traffic.text import counted


@dataclass(frozen=True)
class Conducted:
    report: Report
    drift: tuple[str, ...]
    runbook: Path

    def to_json(self) -> dict[str, Json]:
        return {**self.report.to_json(), "drift": list(self.drift), "runbook": str(self.runbook)}

    def lines(self) -> Iterator[Text]:
        report, experiment = self.report, self.report.plan.experiment
        result = Text(f"{report.result.upper()}  ", "bold green" if report.passed else "bold red")
        yield from wrapped(result, f"{experiment.id}: {experiment.hypothesis}")
        for each in report.checks:
            mark = Text("  ok    ") if each.passed else Text("  FAIL  ", "red")
            reading = "not measured" if each.gap else each.reading
            yield from wrapped(mark + Text(f"{each.part:<14}"), f"{each.expression}  ({reading})")
        said = {
            "Aborted": [report.aborted] if report.aborted else [],
            "Problem": report.problems,
            "Gap in observability": report.gaps,
            "Drift": self.drift,
            "Note": report.notes,
        }
        for title, texts in said.items():
            for text in texts:
                yield from wrapped(Text(f"  {title}: "), text)
        yield Text(f"  {counted(report.runs, 'run')}, {report.mode}. Runbook entry:")
        # Never broken, so that it can be copied.
        yield plain(f"  {self.runbook}")


def conduct_offline(
    plans: Sequence[Plan], cassette: Cassette, settings: Settings, agent: Agent, folder: Path
) -> Iterator[Conducted]:
    experiments = [OfflineExperiment(plan, cassette, settings) for plan in plans]
    records.prepare(folder)
    for experiment in experiments:
        webhook = Webhook(experiment.plan.experiment)
        report = wait_for(experiment.run(agent, webhook))
        if report.aborted:
            webhook.send("abort", report.aborted)
        yield _concluded(report, webhook, folder)


def conduct_live(
    plans: Sequence[Plan], control: str | None, command: Sequence[str], folder: Path
) -> Iterator[Conducted]:
    """After an abort, the system is left alone: no later experiment starts."""
    for plan in plans:
        plan.check_for_live_traffic()
    client = ControlClient.find(control)
    records.prepare(folder)
    for left, plan in zip(range(len(plans) - 1, -1, -1), plans, strict=True):
        webhook = Webhook(plan.experiment)
        report = LiveExperiment(plan, client, command, webhook).run()
        if report.aborted and left:
            note = f"The suite ends here, with {counted(left, 'experiment')} not run."
            report = replace(report, notes=(*report.notes, note))
        yield _concluded(report, webhook, folder)
        if report.aborted:
            return


def _concluded(report: Report, webhook: Webhook, folder: Path) -> Conducted:
    row = records.keep(report, folder)
    webhook.send("end", report.result, report.to_json())
    report = replace(report, notes=(*report.notes, *webhook.troubles))
    return Conducted(report, tuple(row.drift), folder / row.runbook)
