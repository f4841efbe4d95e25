"""Whether the baseline's answer is still there, whole, in what the run printed."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from replay.comparison.alignment import Alignment
from replay.comparison.change import Change, Kind
from replay.model.cassette import Outcome
from replay.model.exchange import Difference
from replay.model.jsonvalue import brief
from replay.model.text import counted
from replay.playback.masks import Shape
from replay.trace.steps import Trace

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_DURATION = re.compile(r"(?<![\w.])(\d{1,9}\.\d{1,20} ?(s|secs?|seconds)|\d{1,9}(\.\d{1,20})? ?ms)\b")
_LOG_LINE = re.compile(
    r"\W{0,3}([\d:,.TZ /+-]{8,40}\W{0,4})?(?i:trace|debug|info|notice|warn|warning)\b\s?[]:| -]"
)
_MOST_SOUGHT = 200
_LONGEST_SHOWN = 400


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    shape: Shape


def output_lines(data: bytes) -> list[str]:
    text = _ESCAPES.sub("", data.decode("utf-8", "replace"))
    return [line for line in map(str.strip, text.splitlines()) if line]


def output_changes(alignment: Alignment, before: Outcome, after: Outcome) -> Iterator[Change]:
    if before.stdout == after.stdout:
        return
    masks, baseline = alignment.baseline.masks, alignment.baseline.trace
    old, new = (
        [_Line(text, masks.of_text(_DURATION.sub("*", text))) for text in output_lines(each.stdout)]
        for each in (before, after)
    )
    answer = [old[index] for index in _answer_indexes([line.text for line in old], baseline)]
    lost, _ = _unpaired(alignment, answer, new)
    gone, gained = _unpaired(alignment, old, new)
    if any(pair.repeats and pair.step.decoded.is_model for pair in alignment.pairs):
        # An agent that prints as it streams leaves the start of the failed attempt on the same line.
        lost = [
            line for line in lost if not any(other.shape.text.endswith(line.shape.text) for other in gained)
        ]
    elif not lost and not any(step.branch for step in baseline.steps) and _spoken_lines(baseline):
        lost = _out_of_order(answer, new)
    if lost:
        nearest = max(
            gained[-_MOST_SOUGHT:], key=lambda line: _likeness(line.text, lost[0].text), default=None
        )
        is_cut = nearest is not None and lost[0].text.startswith(nearest.text)
        how = (
            "is cut"
            if is_cut or (not nearest and len(lost) < len(answer))
            else "is changed"
            if nearest
            else "is missing"
        )
        shown = Difference(
            "", brief(lost[0].text, _LONGEST_SHOWN), brief(nearest.text, _LONGEST_SHOWN) if nearest else None
        )
        yield Change(Kind.OUTPUT_CHANGED, "the answer", how, (shown,))
    elif others := max(len(gone), len(gained)):
        yield Change(Kind.OUTPUT_OTHER, "output", f"{counted(others, 'line')} beside the answer changed")


def _spoken_lines(trace: Trace) -> list[list[str]]:
    """The lines of each model turn that was meant for the user, rather than for a tool."""
    turns = (step.decoded.turn for step in trace.model_steps if step.decoded.succeeded)
    return [
        lines
        for turn in turns
        if not turn.calls and (lines := output_lines(turn.text.encode("utf-8", "replace")))
    ]


def _answer_indexes(lines: Sequence[str], trace: Trace) -> list[int]:
    """What the model told the user, and whatever follows its last answer; all of it if that is not found.

    What comes before is progress, which may well differ in a run that recovers.
    """
    spoken = _spoken_lines(trace)
    everything = {line for turn in spoken for line in turn}
    sought = [line for line in everything if len(line) > 8][:_MOST_SOUGHT]
    said = {
        index
        for index, line in enumerate(lines)
        if line in everything or any(each in line for each in sought)
    }
    start = 0
    if spoken and any(max(spoken[-1], key=len) in line for line in lines):
        start = next((index for index, line in enumerate(lines) if spoken[-1][0] in line), 0)
    kept = [i for i, line in enumerate(lines) if i in said or (i >= start and not _LOG_LINE.match(line))]
    return kept or list(range(len(lines)))


def _unpaired(
    alignment: Alignment, old: Sequence[_Line], new: Sequence[_Line]
) -> tuple[list[_Line], list[_Line]]:
    """The lines on each side that have no equal on the other."""
    fit = alignment.matcher.bindings.fit
    unused: dict[str, deque[int]] = defaultdict(deque)
    for index, line in enumerate(new):
        unused[line.shape.text].append(index)
    gone = []
    for line in old:
        candidates = unused[line.shape.text]
        fitting = (
            at for at in islice(candidates, _MOST_SOUGHT) if fit(line.shape.values, new[at].shape.values)
        )
        if (twin := next(fitting, None)) is None:
            gone.append(line)
        else:
            candidates.remove(twin)
    return gone, [new[index] for index in sorted(index for indexes in unused.values() for index in indexes)]


def _out_of_order(answer: Sequence[_Line], lines: Sequence[_Line]) -> list[_Line]:
    rest = (line.shape.text for line in lines)
    return [line for line in answer if line.shape.text not in rest][:1]


def _likeness(line: str, wanted: str) -> tuple[bool, int]:
    return wanted.startswith(line), len(set(line.split()) & set(wanted.split()))
