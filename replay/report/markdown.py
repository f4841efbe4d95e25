"""A report that fits in a pull-request comment.

Recorded text only ever stands in a code span or a fenced block, where no mention, link or tag is live.
"""

import re
from collections.abc import Iterator, Sequence

from replay.report.campaign_summary import summary_points
from replay.report.coverage_lines import coverage_text, trend_text
from replay.report.review import Review, Story, outcome_text, verdict_counts
from replay.report.side_by_side import Field, Fold, Mark
from replay.report.state import BRIEF, StateDiff
from replay.report.steps import GONE, NEW, fold_text, marked_text
from replay.traffic.text import counted, one_line, printable, tally

# GitHub refuses a comment of more than 65,536 characters.
MOST_BYTES = 60_000
_MOST_IN_FULL = 10
_MOST_STEP_LINES = 60
_LONGEST_LINE = 600


def markdown_report(reviews: Sequence[Review]) -> str:
    stories = sorted((story for review in reviews for story in review.stories), key=Story.rank)
    failing = [story for story in stories if story.finding.fails]
    parts = [f"## Replay: {outcome_text([review.campaign for review in reviews])}\n"]
    room = MOST_BYTES - 200
    totals = [_totals(review) for review in reviews]
    parts += _fitting(totals, room // 4, "cassette")
    room -= _size(parts)
    lines = [_headline(story, among=len(reviews)) for story in failing]
    for at, story in enumerate(failing[:_MOST_IN_FULL]):
        # The details of the first must not push out the headlines of the rest.
        if _size([*lines[: at + _MOST_IN_FULL], details := _details(story)]) < room:
            lines[at] += f"\n{details}"
    parts += _fitting(lines, room, "failing finding")
    if listed := len(stories) - len(failing):
        parts.append(f"{counted(listed, 'finding')} listed without failing: see `replay report`.\n")
    return "\n".join(parts)


def _fitting(parts: Sequence[str], room: int, noun: str) -> Iterator[str]:
    for at, part in enumerate(parts):
        room -= _size([part])
        if room < 0:
            yield f"And {counted(len(parts) - at, f'more {noun}')}.\n"
            return
        yield part


def _size(parts: Sequence[str]) -> int:
    return sum(len(part.encode()) + 1 for part in parts)


def _totals(review: Review) -> str:
    campaign = review.campaign
    counts = tally(verdict_counts(campaign).items()) or "none"
    lines = [f"{_code(campaign.setup.cassette)}, {counted(len(campaign.trials), 'mutant')}: {counts}"]
    lines += ["", *(f"- {name.capitalize()}: {_code(text)}" for name, text in summary_points(campaign))]
    lines += [f"- Coverage {coverage_text(review.coverage)}"]
    lines += [f"- Trend: {trend}"] if (trend := trend_text(review.trend)) else []
    lines += [f"- Note: {_code(note)}" for note in campaign.notes[:3]]
    return "\n".join(lines) + "\n"


def _headline(story: Story, among: int) -> str:
    finding, where = story.finding, f" in {_code(story.campaign.setup.cassette)}" * (among > 1)
    return f"**{finding.verdict.upper()}** {_code(story.headline)}{where} ({_code(finding.id)})\n"


def _details(story: Story) -> str:
    trail = [(hop.role.value, hop.text) for hop in story.finding.trail]
    trail += [(each.name, f"{each.before} -> {each.after}") for each in story.measures if each.changed]
    trail += [("seen", story.extent)]
    steps = list(_step_lines(story))
    steps[_MOST_STEP_LINES:] = ["  ..."] * (len(steps) > _MOST_STEP_LINES)
    state = StateDiff.of(story.finding.run.state, BRIEF).unified()
    blocks = [
        "<details><summary>Cause, steps and how to repeat it</summary>",
        _block("text", [f"{name:<8} {one_line(text, _LONGEST_LINE)}" for name, text in trail]),
        _block("diff", state) if state else "",
        _block("diff", steps),
        story.advice,
        _block("sh", [story.repeat]),
        "</details>\n",
    ]
    return "\n\n".join(filter(None, blocks))


def _step_lines(story: Story) -> Iterator[str]:
    for entry in story.steps.entries:
        if isinstance(entry, Fold):
            yield f"  {one_line(fold_text(entry))}"
        elif entry.mark is Mark.SAME:
            yield f"  {entry.title} the same"
        else:
            notes = ", ".join([entry.mark, *entry.tags])
            yield f"@@ {one_line(entry.title)} ({notes}) @@"
            yield from (line for field in entry.fields if field.changed for line in _field_lines(field))
    if story.steps.left_out:
        yield f"  and {counted(story.steps.left_out, 'more differing step')}"


def _field_lines(field: Field) -> Iterator[str]:
    for sign, spans, marks in (("-", field.before, GONE), ("+", field.after, NEW)):
        if spans:
            yield f"{sign} {field.label:<7} {marked_text(spans, marks)[:_LONGEST_LINE]}"


def _code(text: str) -> str:
    line = one_line(printable(text), 300)
    fence = "`" * (_longest_backticks(line) + 1)
    space = " " * ("`" in line or not line)
    return f"{fence}{space}{line}{space}{fence}"


def _block(language: str, lines: Sequence[str]) -> str:
    text = printable("\n".join(lines))
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
