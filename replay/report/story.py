"""One finding in a terminal: in a line, in brief, or in full."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from replay.campaign.findings.values import Hop, Role
from replay.report.checks import check_lines
from replay.report.review import Story
from replay.report.state import BRIEF, state_lines
from replay.report.steps import fields_lines, measures_lines, steps_lines
from replay.report.terminal import filled, label, labelled, plain, verdict_text, width, wrapped
from replay.traffic.state import State
from replay.traffic.text import one_line, printable

_MOST_HOPS = 5
_LABELS = {Role.REACHED: "then", Role.EFFECT: "then"}


def headline(story: Story) -> Iterator[Text]:
    finding = story.finding
    lead = Text.assemble(verdict_text(finding.verdict), "  ")
    room = width() - len(lead) - len(finding.id) - 2
    first, *rest = filled(Text(one_line(printable(story.headline), 400), "bold"), room)
    yield Text.assemble(lead, first, " " * (room + 2 - first.cell_len), plain(finding.id, "dim"))
    yield from (Text.assemble(" " * len(lead), line) for line in rest)


def mention_lines(story: Story) -> Iterator[Text]:
    finding = story.finding
    yield from headline(story)
    faults = "; ".join(hop.text for hop in finding.trail if hop.role is Role.FAULT) or " ".join(
        finding.faults
    )
    yield from wrapped(label("fault"), one_line("no client could notice: " * finding.excused + faults, 200))
    yield from state_lines(State(left_out=finding.run.state.left_out))


def brief_lines(story: Story) -> Iterator[Text]:
    *hops, output = story.finding.trail
    # Once the effect is told, its echo in later requests is no news.
    end = max((at for at, hop in enumerate(hops) if hop.role is not Role.REACHED), default=0)
    if any(hop.role is Role.EFFECT for hop in hops):
        del hops[end + 1 :]
    hops = _beside_state(story, hops)
    telling = sorted(hops, key=lambda hop: hop.role is Role.REACHED)[:_MOST_HOPS]
    yield from headline(story)
    yield from _trail([*(hop for hop in hops if hop in telling), output], 2 * width() - 30)
    yield from state_lines(replace(story.finding.run.state, bookkeeping=()), BRIEF)
    yield from _closing(story)


def full_lines(story: Story) -> Iterator[Text]:
    yield from headline(story)
    yield from _trail(_beside_state(story, story.finding.trail), 400)
    yield from state_lines(story.finding.run.state)
    yield from check_lines(story.result.checks)
    for edit in story.edits:
        yield Text()
        yield from wrapped(label("edit"), edit.summary, "bold")
        yield from fields_lines(edit.meaning)
        yield from labelled("raw", "as it was sent" * bool(edit.meaning and edit.events))
        yield from fields_lines(edit.events)
    yield Text()
    yield from steps_lines(story.steps)
    yield Text()
    yield from measures_lines(story.measures)
    yield Text()
    yield from _closing(story)


def _beside_state(story: Story, hops: Sequence[Hop]) -> list[Hop]:
    """Without those that the lines on the state tell again."""
    places = tuple(f"{each.place}: " for each in story.finding.run.state.changes)
    return [hop for hop in hops if not (hop.role is Role.EFFECT and hop.text.startswith(places))]


def _trail(hops: Sequence[Hop], longest: int) -> Iterator[Text]:
    previous = ""
    for hop in hops:
        name = _LABELS.get(hop.role, hop.role.value)
        text = one_line(f"[{hop.branch}] {hop.text}" if hop.branch else hop.text, longest)
        yield from wrapped(label("" if name == previous else name), text, "red" * (hop.role is Role.EFFECT))
        previous = name


def _closing(story: Story) -> Iterator[Text]:
    yield from wrapped(label("seen"), story.extent)
    yield from labelled("advice", story.advice)
    yield Text.assemble(label("repeat"), plain(story.repeat))
