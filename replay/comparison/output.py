"""Whether the baseline's answer is still there, whole, in what the run printed."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from replay.comparison.alignment import Alignment
from replay.comparison.change import Change, Kind
from replay.comparison.lines import is_log_line, output_lines, steady_output, without_measurements, wording
from replay.model.cassette import Outcome
from replay.model.exchange import Difference
from replay.model.jsonvalue import brief
from replay.model.text import counted
from replay.playback.masks import Shape
from replay.trace.steps import Trace

_MOST_SOUGHT = 200
_LONGEST_SHOWN = 400


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    shape: Shape
    tail: str
    """The shape from where the model's words begin."""
    is_spoken: bool


def output_changes(alignment: Alignment, before: Outcome, after: Outcome) -> Iterator[Change]:
    if before.stdout == after.stdout:
        return
    baseline, masks = alignment.baseline.trace, alignment.baseline.masks
    spoken = _spoken_lines(baseline)
    sought = sorted({line for turn in spoken for line in turn if len(line) > 8}, key=len)[-_MOST_SOUGHT:][
        ::-1
    ]

    def read(text: str) -> _Line:
        # The model's own words compare exactly, figures and all.
        words = next((each for each in sought if each in text), "")
        lead, _, rest = text.partition(words) if words else ("", "", text)
        tail = words + without_measurements(rest)
        return _Line(
            text, masks.of_text(without_measurements(lead) + tail), masks.of_text(tail).text, bool(words)
        )

    old, new = ([read(text) for text in output_lines(each.stdout)] for each in (before, after))
    if progress := masks.noise.progress:
        old, new = (
            [x for x in each if x.is_spoken or wording(x.text) not in progress] for each in (old, new)
        )
    answer = _answer_among(old, spoken)
    lost, _ = _unpaired(alignment, answer, new)
    gone, gained = _unpaired(alignment, old, new)
    if any(pair.repeats and pair.step.decoded.is_model for pair in alignment.pairs):
        # An agent that prints as it streams leaves the start of the failed attempt on the same line.
        lost = [line for line in lost if not any(other.shape.text.endswith(line.tail) for other in gained)]
    elif not lost and spoken and not any(step.branch for step in baseline.steps):
        is_shuffled = masks.marker.has_any_order(masks.plain(steady_output(before.stdout)))
        lost = _out_of_order([line for line in answer if line.is_spoken or not is_shuffled], new)
    if lost:
        yield _loss(lost[0], gained, is_all=len(lost) == len(answer))
    elif others := max(len(gone), len(gained)):
        yield Change(Kind.OUTPUT_OTHER, "output", f"{counted(others, 'line')} beside the answer changed")


def _loss(lost: _Line, gained: Sequence[_Line], is_all: bool) -> Change:
    # A new log line does not stand in for the answer, unless the answer itself reads like one.
    rivals = [line.text for line in gained if is_log_line(lost.text) or not is_log_line(line.text)]
    nearest = max(rivals[-_MOST_SOUGHT:], key=partial(_likeness, lost.text), default="")
    if nearest:
        how = "is cut" if lost.text.startswith(nearest) else "is changed"
    else:
        how = "is missing" if is_all else "is cut"
    shown = Difference(
        "", brief(lost.text, _LONGEST_SHOWN), brief(nearest, _LONGEST_SHOWN) if nearest else None
    )
    return Change(Kind.OUTPUT_CHANGED, "the answer", how, (shown,))


def _spoken_lines(trace: Trace) -> list[list[str]]:
    """The lines of each model turn that was meant for the user, rather than for a tool."""
    turns = (step.decoded.turn for step in trace.model_steps if step.decoded.succeeded)
    return [
        lines
        for turn in turns
        if not turn.calls and (lines := output_lines(turn.text.encode("utf-8", "replace")))
    ]


def _answer_among(lines: Sequence[_Line], spoken: Sequence[Sequence[str]]) -> Sequence[_Line]:
    """What the model told the user, and whatever follows its last answer; all of it if that is not found.

    What comes before is progress, which may well differ in a run that recovers.
    """
    everything = {line for turn in spoken for line in turn}
    start = 0
    if spoken and any(max(spoken[-1], key=len) in line.text for line in lines):
        start = next((index for index, line in enumerate(lines) if spoken[-1][0] in line.text), 0)
    kept = [
        line
        for index, line in enumerate(lines)
        if line.is_spoken or line.text in everything or (index >= start and not is_log_line(line.text))
    ]
    return kept or lines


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


def _likeness(wanted: str, line: str) -> tuple[bool, int]:
    return wanted.startswith(line), len(set(line.split()) & set(wanted.split()))
