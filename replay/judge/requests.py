"""Decisions other than effects: what was asked, asked again, answered otherwise, or left out."""

from collections import Counter
from collections.abc import Iterator

from replay.judge.alignment import Alignment, Pair
from replay.judge.change import Change, Kind, difference_text
from replay.playback.canonical import options_meaning
from replay.playback.differences import differences
from replay.playback.reads import DONE
from replay.trace.nature import Nature
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.conversation import Turn
from replay.traffic.exchange import Difference, Label
from replay.traffic.jsonvalue import Json, dump

_MOST_NOTED = 3


def request_changes(alignment: Alignment) -> Iterator[Change]:
    repeats = Counter(pair.recorded.number for pair in alignment.pairs if pair.recorded and pair.repeats)
    shown: set[Difference] = set()
    is_continued = False
    for pair in alignment.pairs:
        served = pair.step.served
        if pair.step.missed:
            continue
        if served and (served.label is Label.CONTINUED or pair.is_played_on or served.assumed):
            is_continued |= not pair.is_played_on
            how = "given the recorded answer regardless" if pair.is_played_on else "answered by a live model"
            how = "answered by the stand-in" if served.assumed else how
            news = tuple(each for each in served.differences if each not in shown)
            shown.update(news)
            yield Change(Kind.REQUEST_CHANGED, pair.step.title, how, news, pair.step.number, served.source)
        elif pair.step.nature is not Nature.PROTOCOL:
            yield from _answered(alignment, pair, repeats)
    yield from _unanswered_calls(alignment)
    outcome = alignment.run.cassette.outcome
    if not (outcome and outcome.stopped):
        asked = {pair.recorded.number for pair in alignment.pairs if pair.recorded}
        asked |= alignment.baseline.trace.inside_tools
        # A real model takes as many turns as it likes.
        expected = (Nature.READ,) if is_continued else (Nature.MODEL, Nature.READ)
        for step in alignment.baseline.trace.compared_steps:
            if step.number not in asked and step.nature in expected:
                yield Change(Kind.REQUEST_MISSING, step.title, "never made", baseline_step=step.number)


def missed_requests(alignment: Alignment) -> Iterator[Change]:
    for pair in alignment.pairs:
        if (step := pair.step).missed and step.served:
            detail = "asks the model something new" if step.decoded.is_model else "is not in the recording"
            found, nearest = step.served.differences, step.served.source or None
            if step.nature is Nature.READ and pair.recorded and found:
                when = "after" if found[0].after == dump(DONE) else "before"
                detail = f"was sent {when} {found[0].path} was done, and no reply was recorded for that case"
            yield Change(Kind.REQUEST_UNRECORDED, step.title, detail, found, step.number, nearest)


def ignored_changes(alignment: Alignment) -> Iterator[str]:
    """A note for each option, such as the temperature, that changed and got the recorded answer anyway."""
    baseline, seen = alignment.baseline, set[tuple[str, str]]()
    noted: set[str] = set()
    for pair in alignment.pairs:
        recorded, codec = pair.recorded, pair.step.decoded.codec
        if not (recorded and isinstance(codec, ModelCodec) and recorded.decoded.codec is codec):
            continue
        texts = baseline.forms[recorded.number].options, pair.match.form.options
        if texts[0] == texts[1] or texts in seen or pair.step.label not in (Label.EXACT, Label.ALIGNED, None):
            continue
        seen.add(texts)
        before, after = (options_meaning(codec, s.request, baseline.masks) for s in (recorded, pair.step))
        for found in differences(before, after, alignment.matcher.same):
            if found.path not in noted and len(noted) < _MOST_NOTED:
                noted.add(found.path)
                given = ". It got the recorded answer, which a model might not give" * bool(pair.step.served)
                yield f"{pair.step.title} changed {difference_text(found)}{given}."


def _answered(alignment: Alignment, pair: Pair, repeats: Counter[int]) -> Iterator[Change]:
    step, recorded = pair.step, pair.recorded
    if recorded is None:
        if step.nature is not Nature.EFFECT and not pair.repeats:
            status = step.decoded.response.status
            detail = "a request that the baseline lacks" + (
                f", answered {status}" if step.decoded.refused else ""
            )
            yield Change(Kind.REQUEST_ADDED, step.title, detail, pair.match.differences, step.number)
        return
    numbers = (step.number, recorded.number)
    # The echo of a changed answer is shown where that answer was given.
    news = tuple(each for each in pair.match.differences if not each.path.startswith("messages"))
    if pair.repeats:
        if count := repeats.pop(recorded.number, 0):
            is_retry = not pair.repeats.decoded.succeeded or pair.repeats.was_edited
            verb = "retried" if is_retry else "sent again beyond the recording"
            yield Change(
                Kind.REQUEST_REPEATED, recorded.title, verb + f" {count} times" * (count > 1), (), *numbers
            )
    elif news and step.nature is not Nature.EFFECT:
        yield Change(Kind.REQUEST_CHANGED, recorded.title, "", news, *numbers)
    if step.decoded.answer and recorded.decoded.answer:
        before, after = _decision(recorded.decoded.turn), _decision(step.decoded.turn)
        if found := differences(before, after, alignment.matcher.same):
            yield Change(Kind.ANSWER_CHANGED, recorded.title, "", found, *numbers)


def _decision(turn: Turn) -> Json:
    seen: Counter[str] = Counter()
    decision: dict[str, Json] = {"text": turn.text}
    for call in turn.calls:
        seen[name := call.full_name] += 1
        decision[name if seen[name] == 1 else f"{name}_{seen[name]}"] = call.arguments
    return decision


def _unanswered_calls(alignment: Alignment) -> Iterator[Change]:
    """Calls that the agent passed over although it went on with the conversation."""
    usual = {tie.call.name for tie in alignment.baseline.trace.ties if not tie.result}
    went_on = {tie.asked_in: tie.answered_in for tie in alignment.run.ties if tie.result}
    for tie in alignment.run.ties:
        number = tie.skipped_in or went_on.get(tie.asked_in)
        if number and not tie.result and tie.call.name not in usual:
            asking = alignment.run.step(number).title
            detail = (
                f"has no result in {asking}, which a provider would reject" if tie.skipped_in else "not run"
            )
            yield Change(Kind.CALL_UNANSWERED, f"tool {tie.call.name}", detail, (), number)
