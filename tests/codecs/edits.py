"""Every edit that an answer offers, with the turn that it should give."""

from dataclasses import replace

from replay.traffic.codecs.location import Kind
from replay.traffic.conversation import Stop, ToolCall

TEXT = 'Är det "klart"?\n☃'
EXTRA = ToolCall("refund", {"amount": 49, "note": "naïve\n"}, "call_added")


def said(turn):
    return turn.text, [(call.name, call.arguments) for call in turn.calls]


def edits(answer, takes_calls=True):
    """(name, edited answer, intended turn) for each edit that applies."""
    turn = answer.turn
    yield "text", answer.with_text(TEXT), replace(turn, text=TEXT)
    yield "no text", answer.with_text(""), replace(turn, text="")
    yield (
        "more text",
        answer.with_body(answer.codec.add_text(answer.body, TEXT)),
        replace(turn, text=turn.text + TEXT),
    )
    if takes_calls:
        yield "add call", answer.with_call(EXTRA), replace(turn, calls=(*turn.calls, EXTRA))
    for slot, call in enumerate(turn.calls):
        before, after = turn.calls[:slot], turn.calls[slot + 1 :]
        yield f"remove {slot}", answer.without_call(slot), replace(turn, calls=before + after)
        changes = {
            Kind.ARGUMENTS: "arguments",
            Kind.CALL_NAME: "name",
            **({Kind.CALL_ID: "id"} if call.id else {}),
        }
        for kind, field in changes.items():
            value = getattr(EXTRA, field)
            edited = answer.with_joined(kind, value, slot).with_copies_agreeing()
            yield (
                f"{field} {slot}",
                edited,
                replace(turn, calls=(*before, replace(call, **{field: value}), *after)),
            )
    if turn.stop:
        yield "length", answer.with_stop(Stop.LENGTH), replace(turn, stop=Stop.LENGTH)
