"""What `replay report` and `replay test` share: report files, and the gate on coverage."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from replay.cli.options import together
from replay.errors import ReplayError

if TYPE_CHECKING:
    from replay.campaign.findings.values import Campaign
    from replay.report.review import Review
    from replay.store.files import AnyPath

STDOUT = "-"


def _percent(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 100:
        raise click.BadParameter(f"{text!r} is not a percentage from 0 to 100.")
    if 0 < value < 1 and "%" not in text:
        raise click.BadParameter(f"{text} could mean two things. Write {value * 100:g} or {value:g}%.")
    return value


_with_options = together(
    click.option("--html", metavar="OUT", help="Write one self-contained page."),
    click.option("--junit", metavar="OUT", help="Write JUnit XML."),
    click.option("--markdown", metavar="OUT", help="Write Markdown that fits in a pull-request comment."),
    click.option(
        "--min-coverage", metavar="PERCENT", callback=_percent, help="Exit 1 if coverage is lower than this."
    ),
)


@dataclass(frozen=True)
class Reports:
    html: str | None = None
    junit: str | None = None
    markdown: str | None = None
    min_coverage: float | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.html, self.junit, self.markdown) if path is not None]

    def check(self, prints: bool, db: "AnyPath", *inputs: "AnyPath") -> None:
        """Refuses outputs that would land on another file or on each other. `prints`: stdout is taken."""
        from replay.store.files import refuse_overwrite
        from replay.store.kinds import HTML, JUNIT, MARKDOWN

        if "" in self.paths:
            raise ReplayError("the name of a report file is empty. Give a path.")
        if len({os.path.realpath(path) for path in self.paths}) < len(self.paths):
            raise ReplayError("two reports would be written to the same place. Give each a name of its own.")
        if prints and STDOUT in self.paths:
            raise ReplayError("`-` stands for stdout, which holds other output here. Name a file.")
        for path, kind in ((self.html, HTML), (self.junit, JUNIT), (self.markdown, MARKDOWN)):
            if path and path != STDOUT:
                refuse_overwrite(path, kind, db, *inputs)
                if os.path.realpath(path) == os.path.realpath(db):
                    raise ReplayError(f"{path} is to hold the results. Give the report a name of its own.")

    def deliver(self, reviews: Sequence["Review"]) -> bool:
        """Writes the files, and returns whether coverage is high enough."""
        from replay.cli.output import tell
        from replay.report.coverage import percent_text
        from replay.report.junit import junit_report
        from replay.report.markdown import markdown_report
        from replay.report.page.render import html_report
        from replay.store.files import write_atomically

        formats = ((self.html, html_report), (self.junit, junit_report), (self.markdown, markdown_report))
        for path, render in formats:
            if path == STDOUT:
                sys.stdout.buffer.write(render(reviews).encode())
            elif path:
                write_atomically(path, [render(reviews).encode()])
                tell(f"Wrote {path}.")
        short = [review for review in reviews if review.coverage.percent < (self.min_coverage or 0)]
        for review in short:
            tell(
                f"Coverage of {review.campaign.setup.cassette} is {percent_text(review.coverage.percent)}, "
                f"below the minimum of {self.min_coverage:g}%. `replay report --coverage` shows the gaps."
            )
        return not short

    def deliver_from(self, db: "AnyPath", campaigns: Sequence["Campaign"]) -> bool:
        """The same for campaigns that have just run. It costs nothing if nothing was asked for."""
        from replay.campaign.results.database import read_results
        from replay.report.review import review_of

        if self == Reports():
            return True
        with read_results(db) as results:
            return self.deliver([review_of(results, campaign) for campaign in campaigns])


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, which reach the command as one argument, `wanted`."""

    @wraps(command)
    def gathered(**given: Any) -> None:
        wanted = Reports(**{field.name: given.pop(field.name) for field in fields(Reports)})
        command(wanted=wanted, **given)

    return _with_options(gathered)
