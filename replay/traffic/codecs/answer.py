"""A model's response, read and edited through its locations, whatever the protocol."""

from dataclasses import dataclass
from functools import cached_property

from replay.traffic import jsonvalue
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.location import CALL_PARTS, Kind, Location
from replay.traffic.conversation import Stop, ToolCall, Turn, Usage, parse_arguments
from replay.traffic.http import Headers, Request, Response
from replay.traffic.jsonvalue import Json
from replay.traffic.wire.body import Body


@dataclass(frozen=True)
class Answer:
    codec: ModelCodec
    body: Body

    @cached_property
    def locations(self) -> tuple[Location, ...]:
        return tuple(self.codec.locate(self.body))

    def find(self, kind: Kind, slot: int | None = None) -> list[Location]:
        """Where values of this kind are first said; see `copies` for the repeats."""
        return [p for p in self.locations if p.kind is kind and not p.is_copy and slot in (None, p.slot)]

    def copies(self, kind: Kind, slot: int | None = None) -> list[Location]:
        return [p for p in self.locations if p.kind is kind and p.is_copy and slot in (None, p.slot)]

    def value(self, place: Location) -> Json:
        return self.body.get(place.frame, place.path)

    def joined(self, kind: Kind, slot: int | None = None) -> Json:
        """The fragments put together, or the last value where they are not text."""
        values = [self.value(place) for place in self.find(kind, slot)]
        return "".join(values) if all(isinstance(value, str) for value in values) else values[-1]

    @cached_property
    def call_slots(self) -> list[int]:
        return sorted({place.slot for place in self.locations if place.kind in CALL_PARTS})

    @cached_property
    def turn(self) -> Turn:
        calls = tuple(map(self._call, self.call_slots))
        word = self._last(Kind.STOP)
        stop = None if word is None else self.codec.stop(word)
        failure = word if isinstance(word, str) and word in self.codec.failure_words else ""
        text = self.joined(Kind.TEXT)
        return Turn(
            text=text if isinstance(text, str) else "",
            calls=calls,
            stop=Stop.TOOLS if calls and stop is Stop.END else stop,
            usage=Usage(self._count(Kind.INPUT_TOKENS), self._count(Kind.OUTPUT_TOKENS)),
            error=str(self._last(Kind.ERROR) or failure),
            complete=self.codec.is_complete(self.body, self.locations),
        )

    def with_body(self, body: Body) -> "Answer":
        return Answer(self.codec, body)

    def with_value(self, place: Location, value: Json) -> "Answer":
        return self.with_body(self.body.with_value(place.frame, place.path, value))

    def with_joined(self, kind: Kind, value: Json, slot: int | None = None) -> "Answer":
        """Another whole value, spread over the same fragments. Copies are left as they were."""
        places = self.find(kind, slot)
        if not all(isinstance(self.value(place), str) for place in places):
            return self.with_value(places[-1], parse_arguments(value) if kind is Kind.ARGUMENTS else value)
        text = value if isinstance(value, str) else jsonvalue.dump(value)
        changes, start = [], 0
        for place in places:
            old = self.value(place)
            end = len(text) if place is places[-1] else start + len(old)
            if text[start:end] != old:
                changes.append((place.frame, place.path, text[start:end]))
            start = end
        return self.with_body(self.body.with_values(changes))

    def with_copies_agreeing(self) -> "Answer":
        """Every repeat of a value made to say what its fragments now say."""
        copies = [place for place in self.locations if place.is_copy]
        wholes = {key: self.joined(*key) for key in {(place.kind, place.slot) for place in copies}}
        changes = []
        for place in copies:
            old, new = self.value(place), wholes[place.kind, place.slot]
            # Fragments are text, and their copy may be an object.
            new = parse_arguments(new) if place.kind is Kind.ARGUMENTS and isinstance(old, dict) else new
            changes += [(place.frame, place.path, new)] * (new != old)
        return self.with_body(self.codec.with_previews_agreeing(self.body.with_values(changes)))

    def with_text(self, text: str) -> "Answer":
        if self.find(Kind.TEXT):
            return self.with_joined(Kind.TEXT, text).with_copies_agreeing()
        return self.with_body(self.codec.add_text(self.body, text)) if text else self

    def with_call(self, call: ToolCall) -> "Answer":
        return self.with_body(self.codec.add_call(self.body, call))

    def without_call(self, slot: int) -> "Answer":
        return self.with_body(self.codec.remove_call(self.body, slot))

    def with_stop(self, stop: Stop) -> "Answer":
        places = [place for place in self.locations if place.kind is Kind.STOP]
        return self.with_body(self.codec.with_stop(self.body, places, stop))

    def _call(self, slot: int) -> ToolCall:
        call = ToolCall(
            name=str(self.joined(Kind.CALL_NAME, slot) or ""),
            arguments=parse_arguments(self.joined(Kind.ARGUMENTS, slot)),
            id=str(self._last(Kind.CALL_ID, slot) or ""),
        )
        places = [place for place in self.locations if place.slot == slot and place.kind in CALL_PARTS]
        return self.codec.whole_call(self.body, places, call)

    def _last(self, kind: Kind, slot: int | None = None) -> Json:
        places = self.find(kind, slot)
        return self.value(places[-1]) if places else None

    def _count(self, kind: Kind) -> int:
        latest = {place.slot: self.value(place) for place in self.find(kind)}
        return sum(count for count in latest.values() if type(count) is int and count > 0)


def compose(codec: ModelCodec, request: Request, turn: Turn) -> Response:
    """A turn said in the protocol and the form, streamed or not, that the request asks for."""
    answer = Answer(codec, codec.blank(request)).with_text(turn.text)
    for call in turn.calls:
        answer = answer.with_call(call)
    answer = answer.with_stop(turn.stop or (Stop.TOOLS if turn.calls else Stop.END))
    counts = {Kind.INPUT_TOKENS: turn.usage.input_tokens, Kind.OUTPUT_TOKENS: turn.usage.output_tokens}
    counts[Kind.TOTAL_TOKENS] = sum(counts.values())
    for place in answer.locations:
        if place.kind in counts:
            answer = answer.with_value(place, counts[place.kind])
    return answer.body.into(Response(200, Headers.of([("content-type", answer.body.framing.media_type)])))
