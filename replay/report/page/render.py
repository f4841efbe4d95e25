"""Fills the template. Its style and script are the only ones that the page's policy lets run."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from replay.judge.verdict import WORST_FIRST, Verdict
from replay.report.campaign_summary import summary_points
from replay.report.coverage import State, percent_text
from replay.report.coverage_lines import STATE_NAMES, blind_spots, coverage_text, date_text
from replay.report.meanings import EXCUSE, MEANINGS
from replay.report.page.mutants import mutants_json
from replay.report.progress import duration_text
from replay.report.review import Review, outcome_text, verdict_counts
from replay.report.shell import shell_line
from replay.report.side_by_side import Fold
from replay.report.steps import SIGNS
from replay.traffic.jsonvalue import Json
from replay.traffic.text import counted, printable

# A letter for each verdict, so that the heat map does not rest on colour alone.
_GLYPHS = {
    Verdict.HARM: "H",
    Verdict.EXPOSED: "E",
    Verdict.SILENT: "S",
    Verdict.STORM: "T",
    Verdict.HANG: "G",
    Verdict.ORPHANED: "O",
    Verdict.CRASH: "c",
    Verdict.FLAKY: "f",
    Verdict.PARTIAL: "p",
    Verdict.UNCLEAR: "u",
    Verdict.NEEDS_MODEL: "?",
    Verdict.SAFE_STOP: "s",
    Verdict.RECOVERED: "r",
    Verdict.SAME: "=",
    Verdict.NOT_FIRED: "-",
}


@dataclass(frozen=True)
class _Part:
    """One campaign's part of the page."""

    review: Review
    anchors: dict[str, str]
    """By a finding's id. One cause has the same id on every cassette, and an anchor must be unique."""

    @property
    def families(self) -> list[tuple[str, list[str]]]:
        faults = self.review.coverage.faults
        return [(name, list(each)) for name, each in groupby(faults, lambda fault: fault.partition(".")[0])]

    @property
    def mutants(self) -> Json:
        return mutants_json(self.review, self.anchors)


def html_report(reviews: Sequence[Review]) -> str:
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    campaigns = [review.campaign for review in reviews]
    template = _environment().get_template("page.html")
    return template.render(
        parts=list(_parts(reviews)),
        outcome=outcome_text(campaigns),
        failed=any(campaign.fails or campaign.is_inconclusive for campaign in campaigns),
        verdicts=[each for each in WORST_FIRST if any(each in campaign.verdicts for campaign in campaigns)],
        policy=policy,
        style=Markup(style),
        script=Markup(script),
    )


def _parts(reviews: Sequence[Review]) -> Iterator[_Part]:
    taken: set[str] = set()
    for review in reviews:
        ids = [finding.id for finding in review.campaign.findings]
        yield _Part(review, {name: f"{name}-{review.campaign.id}" if name in taken else name for name in ids})
        taken.update(ids)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        counted=counted,
        command=shell_line,
        coverage_text=coverage_text,
        date=date_text,
        duration=duration_text,
        percent=percent_text,
        number="{:,}".format,
    )
    environment.tests["fold"] = lambda entry: isinstance(entry, Fold)
    environment.globals.update(
        EXCUSE=EXCUSE,
        GLYPHS=_GLYPHS,
        MEANINGS=MEANINGS,
        SIGNS=SIGNS,
        STATE_NAMES=STATE_NAMES,
        State=State,
        blind_spots=blind_spots,
        summary_points=summary_points,
        verdict_counts=verdict_counts,
    )
    return environment


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
