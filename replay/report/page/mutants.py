"""A campaign's mutants, as the page's script reads them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from replay.campaign.findings.values import Mutant, Role, Trial
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.faults.registry import catalogue
from replay.judge.verdict import WORST_FIRST
from replay.report.repeat import repeat_command
from replay.report.review import Review, Story
from replay.traffic.jsonvalue import Json
from replay.traffic.overlap import shared_ends
from replay.traffic.text import one_line, printable

_MOST_EDITS, _LONGEST_EDIT = 4, 300


def mutants_json(review: Review, anchors: Mapping[str, str]) -> Json:
    """Each row is a number and then indexes into `texts`, since thousands of mutants share a few hundred."""
    campaign, reader = review.campaign, _Reader(review, anchors)
    setup, mutants = campaign.setup, {mutant.number: mutant for mutant in campaign.mutants}
    trials = sorted(
        (trial for trial in campaign.trials if trial.mutant in mutants),
        key=lambda trial: (not trial.fails_under(setup.fail_on), WORST_FIRST.index(trial.verdict)),
    )
    commands = [repeat_command(setup, mutants[trial.mutant]) for trial in trials]
    opening = _shared_start(commands)
    closing = _shared_start([each.removeprefix(opening)[::-1] for each in commands])[::-1]
    texts: dict[str, int] = {}
    columns: list[str] = []
    rows = []
    for trial, command in zip(trials, commands, strict=True):
        cells = reader.cells(mutants[trial.mutant], trial)
        cells["command"] = command.removeprefix(opening).removesuffix(closing)
        columns = columns or list(cells)
        rows.append([trial.mutant, *(texts.setdefault(text, len(texts)) for text in cells.values())])
    return {
        "columns": columns,
        "texts": [printable(text) for text in texts],
        "rows": rows,
        "around": [opening, closing],
        # An address is left out: whoever types one also wants the damage that ended there.
        "named": [printable(place) for place in review.coverage.places if place in reader.named_places],
    }


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts, default=""), max(texts, default="")
    return first[: shared_ends(first, last)[0]]


class _Reader:
    def __init__(self, review: Review, anchors: Mapping[str, str]) -> None:
        self._anchors, self._place_of = anchors, review.coverage.place_of
        self._mutator = Mutator(review.trace)
        self._stories = {cause: story for story in review.stories for cause in story.finding.causes}
        self._harmed = {story.finding.id: list(_harmed_tools(story)) for story in review.stories}
        self._asked = {
            step.name: [call.name for call in step.decoded.turn.calls] for step in review.trace.model_steps
        }
        self.named_places = {
            place for site, place in self._place_of.items() if site.startswith(("model:", "tool:"))
        }

    def cells(self, mutant: Mutant, trial: Trial) -> dict[str, str]:
        sites = mutant.site.split("+") if "+" in mutant.fault else [mutant.site]
        finding = story.finding if (story := self._stories.get(trial.cause)) else None
        tools = [name for site in sites for name in self._asked.get(site, ())]
        tools += self._harmed[finding.id] if finding else ()
        fault = catalogue().get(mutant.fault)
        return {
            "verdict": trial.verdict.value,
            "fault": mutant.fault,
            "places": "\n".join(self._place_of.get(site, site) for site in sites),
            "tools": "\n".join(dict.fromkeys(tools)),
            "spec": " ".join(mutant.faults),
            "summary": trial.summary,
            "damage": self._damage(mutant),
            "incident": fault.incident if fault else "",
            "excused": "yes" * trial.excused,
            "finding": self._anchors[finding.id] if finding else "",
        }

    def _damage(self, mutant: Mutant) -> str:
        # A fault that has since been uninstalled or changed is told by its spec.
        with suppress(ReplayError):
            edits = self._mutator.edits(mutant.faults, mutant.seed)
            told = "; ".join(one_line(edit.account, _LONGEST_EDIT) for edit in edits[:_MOST_EDITS])
            return told + f"; and {len(edits) - _MOST_EDITS:,} more" * (len(edits) > _MOST_EDITS)
        return " ".join(mutant.faults)


def _harmed_tools(story: Story) -> Iterator[str]:
    """A summary names a write by its address, and the reader knows it as a tool."""
    traces = story.baseline.trace, story.result.alignment.run
    for hop in story.finding.trail:
        for trace, number in zip(traces, (hop.baseline_step, hop.step), strict=True):
            if hop.role is Role.EFFECT and number and number <= len(trace.steps):
                yield trace.step(number).tool
