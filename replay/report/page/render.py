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
    Verdict.RECOVERED: "\u00b7",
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
        """As indexes into a table of texts, since thousands of mutants share a few hundred."""
        campaign, place_of = self.review.campaign, self.review.coverage.place_of
        mutants = {mutant.number: mutant for mutant in campaign.mutants}
        homes = {cause: self.anchors[each.id] for each in campaign.findings for cause in each.causes}
        fail_on = campaign.setup.fail_on
        texts: dict[str, int] = {}
        rows = []
        for trial in sorted(
            campaign.trials, key=lambda t: (not t.fails_under(fail_on), WORST_FIRST.index(t.verdict))
        ):
            if mutant := mutants.get(trial.mutant):
                where = mutant.fault, place_of.get(mutant.site, mutant.site), " ".join(mutant.faults)
                cells = (trial.verdict.value, *where, trial.summary, homes.get(trial.cause, ""))
                rows.append([mutant.number, *(texts.setdefault(text, len(texts)) for text in cells)])
        return {"texts": [printable(text) for text in texts], "rows": rows}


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
        GLYPHS=_GLYPHS,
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
