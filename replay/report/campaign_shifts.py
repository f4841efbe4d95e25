"""The difference between two agents, and its JSON."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from replay.campaign.findings.shifts import Shift
from replay.campaign.findings.values import Campaign, Finding
from replay.report.campaign import campaigns_json, finding_json
from replay.report.review import Story, stories_of
from replay.report.story import brief_lines, headline
from replay.report.terminal import label, labelled, wrapped
from replay.traffic.jsonvalue import Json
from replay.traffic.text import counted

_MOST_LISTED = 6


def shifts_json(shifts: Sequence[Shift]) -> dict[str, Json]:
    return {
        "fails": any(shift.is_worse for shift in shifts),
        "new": [finding_json(each) for s in shifts for each in _stories(s, s.after, s.new)],
        "fixed": [finding_json(each) for s in shifts for each in _stories(s, s.before, s.fixed)],
        "kept": [finding_json(each) for s in shifts for each in _stories(s, s.after, s.kept)],
        "changed": [change for shift in shifts for change in _changed(shift)],
        "before": campaigns_json([shift.before for shift in shifts]),
        "after": campaigns_json([shift.after for shift in shifts]),
    }


def shifts_lines(shifts: Sequence[Shift]) -> Iterator[Text]:
    for at, shift in enumerate(shifts):
        yield from [Text()] * bool(at)
        yield from [Text("New", "bold")] * bool(shift.new)
        for story in _stories(shift, shift.after, shift.new):
            yield from brief_lines(story)
            yield Text()
        kept, fixed = _stories(shift, shift.after, shift.kept), _stories(shift, shift.before, shift.fixed)
        for heading, stories in (("Still there", kept), ("Fixed", fixed)):
            if stories:
                yield Text(heading, "bold")
                yield from (line for story in stories for line in headline(story))
                yield Text()
        yield from _totals(shift)


def _changed(shift: Shift) -> Iterator[dict[str, Json]]:
    faults = {mutant.number: mutant.faults for mutant in shift.after.mutants}
    for old, new in shift.pairs:
        if old.verdict != new.verdict:
            yield {
                "cassette": shift.after.setup.cassette,
                "faults": list(faults[new.mutant]),
                "before": old.verdict.value,
                "after": new.verdict.value,
            }


def _totals(shift: Shift) -> Iterator[Text]:
    before, after = shift.failing
    total = counted(len(shift.pairs), "mutant")
    summary = (
        f"{shift.after.setup.cassette}: of {total}, {len(before):,} failed before and {len(after):,} after"
    )
    yield from wrapped(Text(), summary, "bold")
    yield from labelled("findings", f"{len(shift.new)} new, {len(shift.fixed)} fixed, {len(shift.kept)} kept")
    worse = after - before
    yield from wrapped(label("mutants"), f"{len(worse):,} now fail, {len(before - after):,} no longer do")
    for at, (old, new, count) in enumerate(shift.moves[:_MOST_LISTED]):
        yield from wrapped(label("" if at else "moved"), f"{count:,} from {old} to {new}")
    failing = [mutant for mutant in shift.after.mutants if mutant.number in worse]
    for at, mutant in enumerate(failing[:_MOST_LISTED]):
        yield from wrapped(label("" if at else "now fail"), " ".join(mutant.faults), "red")
    yield from labelled("note", *dict.fromkeys((*shift.before.notes, *shift.after.notes)))


def _stories(shift: Shift, campaign: Campaign, findings: Sequence[Finding]) -> list[Story]:
    stories = {
        story.finding.id: story for story in stories_of(campaign, [*shift.fixed, *shift.after.findings])
    }
    return [stories[each.id] for each in findings]
