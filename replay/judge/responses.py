"""A service's responses against the recorded ones. Their status is what an exit status is elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay.judge.alignment import Alignment
from replay.judge.change import MISSING, Change, Kind, Weight
from replay.judge.ending import Crash, last_exception
from replay.judge.news import News
from replay.judge.output import Output, compared_lines
from replay.judge.state.words import WORD
from replay.trace.inbound import Visit, visits_in
from replay.trace.nature import Nature
from replay.trace.responses import response_lines
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Act
from replay.traffic.exchange import Exchange
from replay.traffic.failure import status_phrase
from replay.traffic.http import Ending, Response
from replay.traffic.jsonvalue import parse
from replay.traffic.text import one_line

_UNHANDLED = 500
_UNSEEN = Crash("unhandled error", "an unhandled error, which the service's own log will show")


def has_failed(recorded: Response, response: Response) -> bool:
    """Whether any client could tell, without reading the body, that it did not get what it got then."""
    if response.ending is Ending.RESET and recorded.ending is not Ending.RESET:
        return True
    return response.status >= 400 and response.status != recorded.status


def compared_responses(alignment: Alignment) -> Output:
    """The first response that is not as recorded decides, so a later apology acquits no earlier loss."""
    outcome, least = alignment.run.cassette.outcome, Output(None, News())
    if outcome and outcome.stopped:
        return least
    for visit, sent in _paired(alignment):
        # Of a request that came twice, either copy may get the answer.
        output = min((_compared(alignment, visit, each) for each in sent), key=_is_telling, default=None)
        output = output or _lost(visit, "was never sent, since the service had ended", "")
        if _is_telling(output):
            return output
        if _hides_lost_write(alignment, visit):
            break
        least = least if least.change else output
    return least


def crash_in(alignment: Alignment) -> Crash | None:
    """The exception that no handler caught, so that the web framework answered or dropped the request."""
    outcome, change = alignment.run.cassette.outcome, compared_responses(alignment).change
    if not (outcome and change and change.kind is Kind.EXIT_CHANGED):
        return None
    answered = (
        (visit.exchange.response, each.response) for visit, sent in _paired(alignment) for each in sent
    )
    response = next((new for old, new in answered if has_failed(old, new)), None)
    if response is None:
        return None
    is_stock = parse(response.body) is None or status_phrase(_UNHANDLED).encode() in response.body
    if response.ending is Ending.RESET or (response.status == _UNHANDLED and is_stock):
        # Without its log, as of an agent in staging, only the framework's own answer shows it.
        is_unseen = not (outcome.stdout or outcome.stderr) and (
            response.ending is Ending.RESET or status_phrase(_UNHANDLED).encode() in response.body
        )
        return _UNSEEN if is_unseen else last_exception(outcome.stderr) or last_exception(outcome.stdout)
    return None


def asked_for(alignment: Alignment, changes: Iterable[Change]) -> Iterator[Change]:
    """Without the work of requests that the client gave up on, or what another order alone explains."""
    run = alignment.run
    unasked = {n for visit, sent in _paired(alignment) if not sent for n in visit.calls} if run.fired else ()
    is_swapped = any(edit.client and edit.client.act is Act.SWAP for edit in run.fired)
    reordered = {
        each.place
        for each in (run.cassette.state.changes if is_swapped else ())
        if Counter(WORD.findall(each.expected or "")) == Counter(WORD.findall(each.got or ""))
    }
    for change in changes:
        is_unasked = change.kind in MISSING and change.baseline_step in unasked
        is_excused = is_unasked or (change.kind is Kind.STATE_CHANGED and change.subject in reordered)
        yield replace(change, weighs=Weight.NONE) if is_excused else change


def with_ending(output: str, run: Cassette, changes: Iterable[Change]) -> str:
    """Words for a run's output, with its exit status. A service has one only if it ended by itself."""
    status = run.outcome.exit_code if run.outcome else 0
    if not run.inbound:
        return f"{output}, exit {status}"
    failed = (each for each in changes if each.kind is Kind.EXIT_CHANGED and not each.differences)
    return next((f"{each.subject} {each.detail}" for each in failed), output) + f", exit {status}" * bool(
        status
    )


def _paired(alignment: Alignment) -> list[tuple[Visit, list[Exchange]]]:
    """Each recorded request, with its copies in the run. Another recording's go by their order."""
    visits, run = visits_in(alignment.baseline.cassette), alignment.run.cassette
    copies: dict[int | None, list[Exchange]] = defaultdict(list)
    for each in run.inbound:
        copies[each.served.source if each.served else None].append(each)
    if None in copies:
        copies.update({old.number: [new.exchange] for old, new in zip(visits, visits_in(run), strict=False)})
    return [(visit, copies[visit.number]) for visit in visits]


def _hides_lost_write(alignment: Alignment, visit: Visit) -> bool:
    """Whether a write failed for good that the recorded response had waited for."""
    failed = (step.served for step in alignment.misled_by if step.nature is Nature.EFFECT)
    numbers = (each.source for each in failed if each and each.source and not each.committed)
    recorded = alignment.baseline.cassette
    return any(n in visit.calls and recorded.exchange(n).ended <= visit.exchange.ended for n in numbers)


def _is_telling(output: Output) -> bool:
    return bool(output.admission or (output.change and output.change.weight is not Weight.NONE))


def _compared(alignment: Alignment, visit: Visit, sent: Exchange) -> Output:
    recorded, response, edits = visit.exchange.response, sent.response, alignment.run.cassette.edits
    index = sent.served.edit if sent.served else None
    client = edits[index].client if index is not None and index < len(edits) else None
    if client and client.act is Act.HANG_UP:
        left = Change(Kind.OUTPUT_OTHER, "output", "as far as its client waited")
        return Output(left, News(f"the client of {visit.title} hung up"))
    lines = response_lines(sent)
    if has_failed(recorded, response):
        what = f"was answered {response.status}" if response.status >= 400 else "broke off"
        words = f": {one_line(', '.join(lines), 200)}" if lines and response.status >= 400 else ""
        return _lost(visit, f"{what}, baseline {recorded.status}", f"{visit.title} {what}{words}")
    if client and client.act is Act.SWAP:
        return Output(None, News())  # In another order, another answer may be the right one.
    before = response_lines(visit.exchange)
    if response.status != recorded.status and lines == before:
        return _lost(visit, f"was answered {response.status}, baseline {recorded.status}", "")
    return Output(None, News()) if lines == before else compared_lines(alignment, before, lines)


def _lost(visit: Visit, what: str, admission: str) -> Output:
    return Output(Change(Kind.EXIT_CHANGED, visit.title, what), News(admission))
