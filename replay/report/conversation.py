"""A cassette as `replay show` prints it."""

from collections.abc import Iterator

from rich.text import Text

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.judge.result import inbound_json, outcome_json, state_json
from replay.report.state import state_lines
from replay.report.terminal import label, labelled, plain, width, wrapped
from replay.trace.inbound import answers_in
from replay.trace.lines import output_lines
from replay.trace.nature import UNKNOWN_MODEL, Nature
from replay.trace.responses import response_lines
from replay.trace.steps import Step, Trace
from replay.traffic.cassette import Cassette
from replay.traffic.http import Ending
from replay.traffic.jsonvalue import Json, Path, brief, dump
from replay.traffic.text import counted, listed, one_line

_LONGEST_TEXT = 400
_OUTPUT_LINES = 10


def conversation_json(trace: Trace) -> dict[str, Json]:
    cassette = trace.cassette
    return {
        "exchanges": [_exchange_json(step) for step in trace.steps],
        "outcome": outcome_json(cassette.outcome),
        **inbound_json(cassette),
        **state_json(cassette.state),
        "tools": [
            {"name": use.name, "class": use.classed.nature, "intercepted": use.intercepted}
            for use in trace.tools.values()
        ],
        "faults": list(dict.fromkeys(spec for edit in cassette.edits for spec in edit.specs)),
        "parent": cassette.parent or None,
        "cut": cassette.cut,
    }


def _exchange_json(step: Step) -> dict[str, Json]:
    decoded = step.decoded
    return {
        "method": step.request.method,
        "url": step.request.url,
        "status": decoded.response.status,
        "protocol": "unknown" if step.classed == UNKNOWN_MODEL else decoded.codec.protocol,
        "streamed": decoded.body.streamed,
        "text": decoded.turn.text or None,
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in decoded.turn.calls],
        "target": step.name,
        "class": step.nature,
        "branch": step.branch or None,
        "label": decoded.exchange.served.label if decoded.exchange.served else None,
    }


def conversation_lines(trace: Trace, with_events: bool) -> Iterator[Text]:
    yield from _provenance(trace.cassette)
    said: set[str] = set()
    shown = {(tie.result.path, tie.result.call_id) for tie in trace.ties if tie.result and tie.exchanges}
    for step in trace.steps:
        yield from _heading(step)
        yield from _model_turn(step, shown, said) if step.nature is Nature.MODEL else _tool_call(step)
        if with_events and step.decoded.body.streamed:
            for number, frame in enumerate(step.decoded.body.frames, 1):
                yield Text.assemble(label(f"#{number}"), plain(_event_text(step, number - 1, frame.raw)))
    yield from _inbound(trace)
    if trace.tools:
        yield Text()
        yield Text("Tools", "bold")
    for use in trace.tools.values():
        seen = "intercepted" if use.intercepted else "only observed: it really runs during replay"
        yield from wrapped(Text("  "), f"{use.name}: {use.classed.nature} ({use.classed.why}), {seen}")
    yield Text()
    yield from _ending(trace.cassette)
    yield from state_lines(trace.cassette.state)


def _inbound(trace: Trace) -> Iterator[Text]:
    cassette = trace.cassette
    if cassette.inbound:
        yield from (Text(), Text("Inbound requests", "bold"))
    sent = set(map(id, answers_in(cassette)))
    for number, each in enumerate(cassette.inbound, 1):
        request, status = each.request, each.response.status or "no response"
        poll = "" if id(each) in sent else ", a poll that is not replayed"
        heading = f" {request.method} {one_line(request.url, 200)}  {status}{poll}"
        yield from wrapped(Text(f"{number:<2}", "dim"), heading, "bold")
        if not poll:
            secrets = (f"{name}: {value}" for name, value in request.headers if PLACEHOLDER.search(value))
            gets = filter(None, [*secrets, request.body.decode("utf-8", "replace")])
            yield from labelled("gets", *(one_line(text, _LONGEST_TEXT) for text in gets))
            yield from labelled("answers", one_line(", ".join(response_lines(each)), _LONGEST_TEXT))
    if apart := [trace.step(number).title for number in sorted(trace.answer.background)]:
        yield from labelled("note", f"In the background, and no answer: {listed(apart)}.")


def _provenance(cassette: Cassette) -> Iterator[Text]:
    kind = "A replayed run" if cassette.is_run else "A mutant" if cassette.edits else "A recording"
    origin = f" from recording {cassette.parent[:12]}" if cassette.parent else ""
    yield plain(f"{kind}{origin}, {counted(len(cassette.exchanges), 'exchange')}", "bold")
    yield from labelled("fault", *(f"{edit.summary} ({' '.join(edit.specs)})" for edit in cassette.edits))
    yield Text()


def _heading(step: Step) -> Iterator[Text]:
    decoded, served = step.decoded, step.decoded.exchange.served
    response = decoded.response
    what = (
        f"{decoded.model} ({decoded.codec.protocol})"
        if step.nature is Nature.MODEL
        else f"{step.request.method} {step.request.url}"
    )
    facts = [str(response.status or "no response")]
    facts += [counted(len(decoded.body.frames), "event")] if decoded.body.streamed else []
    facts += [response.ending.value] if response.ending is not Ending.COMPLETE else []
    facts += ["incomplete"] if not decoded.turn.complete else []
    facts += [] if step.nature is Nature.MODEL else [f"{step.nature} ({step.classed.why})"]
    facts += [f"branch {step.branch}"] if step.branch else []
    facts += [served.label.value + ", edited" * (served.edit is not None)] if served else []
    name = "" if step.name.isdigit() else f"{step.name}  "
    yield from wrapped(
        Text(f"{step.number:<2}", "dim"), f" {name}{one_line(what, 200)}  {', '.join(facts)}", "bold"
    )


def _model_turn(step: Step, shown: set[tuple[Path, str]], said: set[str]) -> Iterator[Text]:
    for item in step.decoded.prompt().since_last_answer():
        text = one_line(item.value if isinstance(item.value, str) else dump(item.value), _LONGEST_TEXT)
        # Results of intercepted tools are shown at their own exchange.
        is_shown = item.kind == "result" and (item.path, item.call_id) in shown
        if not is_shown and (item.role != "system" or text not in said):
            yield from wrapped(label("result" if item.kind == "result" else item.role), text)
        said.add(text)
    turn = step.decoded.turn
    if turn.text:
        yield from wrapped(label("says"), one_line(turn.text, _LONGEST_TEXT))
    for call in turn.calls:
        yield from wrapped(label("calls"), f"{call.name} {brief(call.arguments, _LONGEST_TEXT)}")
    if step.decoded.refused and (
        problem := turn.error or step.decoded.response.body.decode("utf-8", "replace")
    ):
        yield from wrapped(label("error"), one_line(problem, _LONGEST_TEXT))


def _tool_call(step: Step) -> Iterator[Text]:
    if step.nature in (Nature.TELEMETRY, Nature.PROTOCOL):
        return
    sent = step.call.arguments if step.call else step.payload
    for name, value in (("sends", sent), ("gets", step.decoded.result)):
        if value is not None:
            yield from wrapped(label(name), brief(value, 200))
    if messages := step.decoded.exchange.messages:
        yield from wrapped(label("socket"), counted(len(messages), "message"))


def _event_text(step: Step, index: int, raw: bytes) -> str:
    answer = step.decoded.answer
    places = [place for place in answer.locations if place.frame == index] if answer else []
    told = [f"{place.kind} {dump(answer.value(place)) if place.path else ''}" for place in places if answer]
    return one_line(", ".join(told) or raw.decode("utf-8", "replace"), width() - 12)


def _ending(cassette: Cassette) -> Iterator[Text]:
    if cassette.cut:
        yield Text("The recording was cut short. Every exchange that had finished is here.", "yellow")
    if (outcome := cassette.outcome) is None:
        yield Text("No outcome: a clean run supplies one.", "bold")
        return
    ended = f"Ended by Replay ({outcome.stopped})" if outcome.stopped else f"Exit {outcome.exit_code}"
    yield Text(f"{ended} after {outcome.duration:.1f} s", "bold")
    for name, data in (("stdin", outcome.stdin), ("stdout", outcome.stdout), ("stderr", outcome.stderr)):
        lines = output_lines(data)
        if len(lines) > _OUTPUT_LINES:
            lines = [f"({len(lines) - _OUTPUT_LINES} earlier lines)", *lines[-_OUTPUT_LINES:]]
        for index, line in enumerate(lines):
            yield from wrapped(label("" if index else name), one_line(line, _LONGEST_TEXT))
