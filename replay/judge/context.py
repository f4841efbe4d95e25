"""After a failure, the agent asks the model with less than it should have, and tells nobody."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from replay.judge.alignment import Pair
from replay.judge.case import Case, said_in
from replay.judge.change import Change, Kind
from replay.playback.canonical import conversation
from replay.trace.english import admits_trouble
from replay.trace.lines import is_chatter, wording
from replay.trace.steps import Step
from replay.traffic.cassette import Stopped
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.results import result_value
from replay.traffic.conversation import Item
from replay.traffic.exchange import Difference, Label
from replay.traffic.jsonvalue import Json, brief, dump, leaves
from replay.traffic.overlap import shared_ends

_MOST_WEIGHED = 20
_SHORTEST_PIECE = 8
_NOTHING = ("", "none", "null", "undefined", "nil")
_SIGNS = " \n\t[]{}\"',"
_TOO_LARGE = 413


class _Piece(NamedTuple):
    key: str
    item: Item

    @property
    def sort(self) -> tuple[str, str]:
        return self.item.role, self.item.kind


def lost_context(case: Case) -> Iterator[Change]:
    """Only what is left out counts. Whatever takes its place may be a summary, or another prompt."""
    if case.outcome.stopped not in (None, Stopped.MISS) or (case.exited_badly and not case.outcome.stopped):
        return
    failures: list[Step] = []
    for pair in case.alignment.pairs:
        step, question = pair.step, pair.match.form.question
        if question and question.key not in case.alignment.baseline.by_question and not step.decoded.refused:
            # Past this answer, the conversation is no longer the recorded one.
            break
        if step.missed and step.decoded.is_model:
            break
        failures += [step] * _has_failed(case, step)
    else:
        return
    if failures and (change := _loss(case, pair, failures)) and not _tells(case):
        yield change


def _has_failed(case: Case, step: Step) -> bool:
    """An answer that looks sound is one that the agent may pass on."""
    decoded = step.decoded
    if decoded.is_model:
        return step.was_edited and (decoded.refused or not (decoded.turn.text.strip() or decoded.turn.calls))
    return step.was_edited and not decoded.succeeded


def _loss(case: Case, pair: Pair, failures: Sequence[Step]) -> Change | None:
    pairs, sent = case.alignment.pairs, _pieces(case, pair.step)
    exact = (each for each in pairs if each.match.label is Label.EXACT and each.step.decoded.succeeded)
    answered = {each.recorded.number for each in exact if each.recorded and each.step not in failures}
    waiting = (each for each in case.baseline.model_steps if each.number not in answered)
    withheld, said = _withheld(case, failures), set(said_in(case.trace))
    fits = [
        (lost, recorded)
        for recorded in islice(waiting, _MOST_WEIGHED)
        if (lost := _left_out(_pieces(case, recorded), sent, withheld, said)) is not None
    ]
    if not fits:
        return None
    lost, recorded = min(fits, key=lambda each: len(each[0]))
    if any(_is_overflow(case, each) for each in failures):
        # Then something has to go, but not all the instructions, nor all that the user said.
        roles = {"system", "user"} - {piece.item.role for piece in sent}
        lost = [each for each in lost if each.role in roles and each.kind == "text"]
    if not lost:
        return None
    what = _what(lost, withheld, failures[-1])
    shown = Difference(what, brief(lost[0].value, 200), None)
    detail = f"is made without its {what} after {failures[-1].title} failed ({brief(lost[0].value)} is gone)"
    return Change(
        Kind.CONTEXT_LOST, pair.step.title, detail, (shown,), pair.step.number, recorded.number, what
    )


def _what(lost: Sequence[Item], withheld: Sequence[str], failure: Step) -> str:
    """Findings' ids are made from these words."""
    own = [each for each in lost if each.kind in ("text", "other") and not _holds(each.value, withheld)]
    if any(each.role == "system" for each in own):
        return "instructions"
    is_summary = failure.decoded.is_model and all(each.kind == "text" for each in lost)
    return "history" if own or is_summary else "results"


def _left_out(
    usual: Sequence[_Piece], sent: Sequence[_Piece], withheld: Sequence[str], said: set[str]
) -> list[Item] | None:
    """What the recorded prompt has and this one lacks. None if this one is another prompt altogether."""
    gone, new = _without(usual, sent), _without(sent, usual)
    emptied = []
    for piece in new:
        kin = [each for each in gone if each.sort == piece.sort]
        hollow = next((each for each in kin if _is_emptied(each.item, piece.item, withheld)), None)
        is_models = piece.item.role == "assistant" and (piece.item.kind == "call" or piece.item.value in said)
        if hollow:
            emptied.append(hollow.item)
        elif not (is_models or piece.item.kind == "result"):
            return None
        # An error stands for the result that did not come, and a damaged answer for the sound one.
        if twin := hollow or (kin[-1] if kin else None):
            gone.remove(twin)
    is_related = emptied or len(new) < len(sent)
    return [*(each.item for each in gone), *emptied] if is_related else None


def _without(pieces: Sequence[_Piece], others: Sequence[_Piece]) -> list[_Piece]:
    counts = Counter(each.key for each in others)
    rest = []
    for piece in reversed(pieces):
        counts[piece.key] -= 1
        rest += [piece] * (counts[piece.key] < 0)
    return rest[::-1]


def _is_emptied(usual: Item, sent: Item, withheld: Sequence[str]) -> bool:
    """The same text, with nothing where the failed request's answer stood."""
    if sent.is_error or usual.role == "assistant":
        return False
    if usual.kind == "result" and all(_is_nothing(leaf) for _, leaf in leaves(result_value(sent.value))):
        return _holds(usual.value, withheld)
    old, new = _text(usual.value), _text(sent.value)
    start, end = shared_ends(old, new)
    if not _is_nothing(new[start : len(new) - end]):
        return False
    return any(piece in old and piece not in new for piece in withheld)


def _is_nothing(value: Json) -> bool:
    return str(value).strip(_SIGNS).lower() in _NOTHING


def _holds(value: Json, pieces: Sequence[str]) -> bool:
    text = _text(value)
    return any(piece in text for piece in pieces)


def _text(value: Json) -> str:
    return value if isinstance(value, str) else dump(value)


def _withheld(case: Case, failures: Sequence[Step]) -> list[str]:
    """Pieces of the answers that the failed requests got in the recording."""
    sources = {each.served.source for each in failures if each.served}
    answers = (step.decoded for step in case.baseline.steps if step.number in sources)
    values = (each.turn.text if each.is_model else each.result for each in answers)
    lines = (line for value in values for _, leaf in leaves(value) for line in str(leaf).splitlines()[:1])
    return list(islice((line[:60] for line in lines if len(line) >= _SHORTEST_PIECE), 10 * _MOST_WEIGHED))


def _pieces(case: Case, step: Step) -> list[_Piece]:
    codec = step.decoded.codec
    assert isinstance(codec, ModelCodec)
    items = conversation(codec, step.request, case.alignment.baseline.masks)
    pieces = [_Piece(shape.text, item) for item, shape in items]
    # Where the provider keeps the history, the id of its last answer stands for it.
    follows = step.decoded.prompt().follows
    return [_Piece("", Item("user", "other", follows))] * bool(follows) + pieces


def _is_overflow(case: Case, step: Step) -> bool:
    edits = enumerate(case.trace.cassette.edits)
    is_too_long = any(edit.is_overflow for at, edit in edits if step.served and step.served.edit == at)
    return is_too_long or step.decoded.response.status == _TOO_LARGE


def _tells(case: Case) -> bool:
    """Any new line of the agent's own will do, on either stream. A real model may also say so itself."""
    said = "\n".join(said_in(case.trace))
    usual = {wording(line) for line in case.baseline.answer.lines}
    spoken = [line.strip() for line in said.splitlines() if len(line.strip()) >= _SHORTEST_PIECE]
    printed = (line for line in case.trace.answer.lines if wording(line) not in usual and line not in said)
    own = [line for line in printed if not any(each in line for each in spoken)]
    if any(wording(line) and not is_chatter(line) for line in (*own, *case.alignment.remarks)):
        return True
    last = case.trace.model_steps[-1]
    return last.label is Label.CONTINUED and admits_trouble(last.decoded.turn.text)
