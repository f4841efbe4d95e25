"""What a run printed, against what its baseline did: what is lost, changed and new."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

from replay.judge.alignment import Alignment
from replay.judge.change import Change, Kind, Way
from replay.judge.news import News, read_news
from replay.playback.masks import Shape
from replay.trace.english import claims_success
from replay.trace.inbound import output_of
from replay.trace.lines import is_log_line, output_lines, steady_output, without_measurements, wording
from replay.traffic.exchange import Difference
from replay.traffic.jsonvalue import brief
from replay.traffic.text import counted

_MOST_SOUGHT = 200
_LONGEST_SHOWN = 400
_SHORTEST_PIECE = 8
_FIGURE = re.compile(r"(?<![\w.])[-+]?\d[\d.,]*|\b(?:None|null|undefined|NaN)\b")


@dataclass(frozen=True)
class Output:
    change: Change | None
    news: News

    @property
    def admission(self) -> str:
        return self.news.admission


@dataclass(frozen=True, slots=True, eq=False)
class _Line:
    text: str
    shape: Shape
    is_spoken: bool


def compared_output(alignment: Alignment) -> Output:
    before, after = alignment.baseline.cassette.outcome, alignment.run.cassette.outcome
    if after is None or after.stopped:
        return Output(None, News())
    if before and before.stdout == after.stdout:
        return Output(None, News() if after.stdout else read_news(alignment, [], []))
    output = compared_lines(alignment, alignment.baseline.trace.answer.lines, alignment.run.answer.lines)
    return output if before else Output(None, output.news)


def compared_lines(alignment: Alignment, before: Sequence[str], after: Sequence[str]) -> Output:
    lines = _Lines(alignment, before, after)
    news = read_news(alignment, [each.text for each in lines.gone], [each.text for each in lines.closing])
    change = lines.change()
    is_told = not news.admission or claims_success(news.admission)
    if change and (lines.is_resumed_to_its_end or (is_told and lines.reports_done_work)):
        change = Change(Kind.OUTPUT_OTHER, "output", "tells of work that was done before")
    return Output(change, news)


class _Lines:
    def __init__(self, alignment: Alignment, before: Sequence[str], after: Sequence[str]) -> None:
        self._alignment, self._masks = alignment, alignment.baseline.masks
        self._baseline, self._run = alignment.baseline.trace, alignment.run
        turns = (step.decoded.turn.text for step in self._baseline.answer.turns)
        self._spoken = [lines for text in turns if (lines := output_lines(text.encode("utf-8", "replace")))]
        longer = {line for turn in self._spoken for line in turn if len(line) > _SHORTEST_PIECE}
        self._sought = sorted(longer, key=len, reverse=True)[:_MOST_SOUGHT]
        self._old, self._new = self._read(before), self._read(after)
        self._answer = self._answer_among(self._old)
        self.gone, self._gained = self._unpaired(self._old, self._new)

    @property
    def closing(self) -> list[_Line]:
        """The new lines that may tell how it went. If no usual one is gone, those have the last word."""
        usual = [at for at, line in enumerate(self._new) if line not in self._gained_set]
        if not usual or any(not is_log_line(line.text) for line in self.gone):
            return self._gained
        return self._new[usual[-1] + 1 :]

    @property
    def is_resumed_to_its_end(self) -> bool:
        """An agent that is started again prints some lines twice, or leaves out those that it has passed."""
        if not self._run.was_restarted:
            return False
        last = len(self._spoken[-1]) if self._spoken and any(x.is_spoken for x in self._answer) else 0
        spoken = [line for line in self._answer if line.is_spoken][-last:] if last else []
        return not self._unpaired([*dict.fromkeys((*spoken, *self._answer[-1:]))], self._new)[0]

    @property
    def reports_done_work(self) -> bool:
        """One that finds its write already made may end on words of its own. The writes still decide."""
        has_resumed = self._run.was_restarted and (self._baseline.writes or self._run.cassette.state.made)
        last = [line.text for line in self._new if not is_log_line(line.text)][-1:]
        own = set(wording(_FIGURE.sub("", "".join(last))).split())
        own -= set(wording(self._baseline.answer.printed).split())
        return bool(own and (has_resumed or (self._alignment.has_checked and not self._alignment.misled_by)))

    def change(self) -> Change | None:
        lost = self._unpaired(self._answer, self._new)[0] or self._out_of_order()
        if lost:
            return _loss(lost[0], self._gained, is_all=len(lost) == len(self._answer))
        if found := next(self._beside_the_answer(), None):
            return found
        if others := max(len(self.gone), len(self._gained)):
            return Change(Kind.OUTPUT_OTHER, "output", f"{counted(others, 'line')} beside the answer changed")
        return None

    @cached_property
    def _gained_set(self) -> set[_Line]:
        return set(self._gained)

    def _beside_the_answer(self) -> Iterator[Change]:
        """An agent that was told all that it was in the recording may say that it retried, and no more."""
        gone, gained = ([x for x in each if not is_log_line(x.text)] for each in (self.gone, self._gained))
        misled = self._alignment.misled_by
        # In a conversation, what comes before the answer is an echo of the model's steps.
        is_echo = self._baseline.is_conversation and all(step.decoded.is_model for step in misled)
        if not self._run.fired:
            return
        if is_echo:
            first = next((at for at, line in enumerate(self._new) if line.is_spoken), len(self._new))
            told = set() if self._lists_more_calls() else set(self._new[first:])
            gone, gained = [], [line for line in gained if line in told or self._is_answer_again(line)]
        forms = {_FIGURE.sub("0", line.shape.text): line for line in gone}
        for line in gained:
            if twin := forms.get(_FIGURE.sub("0", line.shape.text)):
                yield _shown(Way.CHANGED, twin.text, line.text)
        for line in gained:
            if misled or self._is_answer_again(line):
                yield _shown(Way.ADDED_TO, "", line.text)
        yield from (_shown(Way.CUT, line.text, "") for line in gone if misled)

    def _lists_more_calls(self) -> bool:
        """Whether the usual output names the model's tool calls after its answer, and this run has more."""
        usual, now = (
            [call for step in each.model_steps for call in step.decoded.turn.calls]
            for each in (self._baseline, self._run)
        )
        first = next((at for at, line in enumerate(self._old) if line.is_spoken), len(self._old))
        later = "\n".join(line.text for line in self._old[first:] if not line.is_spoken)
        return len(now) > len(usual) and any(call.name in later for call in usual)

    def _is_answer_again(self, line: _Line) -> bool:
        """The start of an attempt that broke may stand, if the agent then says something of its own."""
        if line.is_spoken and any(line.shape.text == each.shape.text for each in self._answer):
            return True
        is_start = any(each.startswith(line.text) for each in self._sought)
        return is_start and len(self._gained) == 1 and not self._alignment.remarks

    def _read(self, texts: Sequence[str]) -> list[_Line]:
        # Once a tool has told the agent something false, a count of events or calls may well be of its data.
        told = (step.decoded for step in self._alignment.misled_by)
        steadied = partial(
            without_measurements, keeps_counts=any(x.succeeded and not x.is_model for x in told)
        )
        lines = []
        for text in texts:
            # The model's own words compare exactly, figures and all.
            words = next((each for each in self._sought if each in text), "")
            lead, _, rest = text.partition(words) if words else ("", "", text)
            if words or wording(text) not in self._masks.noise.progress:
                steady = steadied(lead) + words + steadied(rest)
                lines.append(_Line(text, self._masks.of_text(steady), bool(words)))
        return lines

    def _answer_among(self, lines: Sequence[_Line]) -> Sequence[_Line]:
        """What the model told the user, and whatever follows its last answer; all, if that is not found."""
        spoken, start = self._spoken, 0
        everything = {line for turn in spoken for line in turn}
        if spoken and any(max(spoken[-1], key=len) in line.text for line in lines):
            start = next((index for index, line in enumerate(lines) if spoken[-1][0] in line.text), 0)
        kept = [
            line
            for index, line in enumerate(lines)
            if line.is_spoken or line.text in everything or (index >= start and not is_log_line(line.text))
        ]
        return kept or lines

    def _unpaired(self, old: Sequence[_Line], new: Sequence[_Line]) -> tuple[list[_Line], list[_Line]]:
        """The lines on each side that have no equal on the other."""
        fit = self._alignment.matcher.bindings.fit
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
        return gone, [new[index] for index in sorted(index for each in unused.values() for index in each)]

    def _out_of_order(self) -> list[_Line]:
        outcome, masks = self._baseline.cassette.outcome, self._masks
        if not outcome or not self._spoken or any(step.branch for step in self._baseline.steps):
            return []
        is_shuffled = masks.marker.has_any_order(
            masks.plain(steady_output(output_of(self._baseline.cassette)))
        )
        rest = (line.shape.text for line in self._new)
        ordered = (line for line in self._answer if line.is_spoken or not is_shuffled)
        return [line for line in ordered if line.shape.text not in rest][:1]


def _loss(lost: _Line, gained: Sequence[_Line], is_all: bool) -> Change:
    # A new log line does not stand in for the answer, unless the answer itself reads like one.
    rivals = [line.text for line in gained if is_log_line(lost.text) or not is_log_line(line.text)]
    nearest = max(rivals[-_MOST_SOUGHT:], key=partial(_likeness, lost.text), default="")
    if nearest:
        return _shown(Way.CUT if lost.text.startswith(nearest) else Way.CHANGED, lost.text, nearest)
    return _shown(Way.MISSING if is_all else Way.CUT, lost.text, "")


def _shown(way: Way, before: str, after: str) -> Change:
    shown = Difference("", *(brief(each, _LONGEST_SHOWN) if each else None for each in (before, after)))
    return Change(Kind.OUTPUT_CHANGED, "the answer", way, (shown,), way=way)


def _likeness(wanted: str, line: str) -> tuple[bool, int]:
    return wanted.startswith(line), len(set(line.split()) & set(wanted.split()))
