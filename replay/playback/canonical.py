"""What a request means, with nothing in it that differs between equal requests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from replay.playback.masks import LOOPBACK_HOST, Masks, Shape, Volatile
from replay.trace.idempotency import IDEMPOTENCY_NAME
from replay.traffic.codecs.base import Codec, ModelCodec, ToolCodec
from replay.traffic.codecs.http import form_fields
from replay.traffic.codecs.results import result_value
from replay.traffic.conversation import Item, Prompt
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, dump, map_leaves
from replay.traffic.rope import shared_objects

_LOOPBACK = re.compile(rf"{LOOPBACK_HOST}(:\d+)?")


@dataclass(frozen=True, slots=True)
class Form:
    key: tuple[str, ...]
    values: tuple[Volatile, ...]

    @classmethod
    def of(cls, shapes: Sequence[Shape]) -> "Form":
        return cls(tuple(shape.text for shape in shapes), tuple(v for shape in shapes for v in shape.values))

    def continued(self, shapes: int, values: int, added: Sequence[Shape]) -> "Form":
        rest = Form.of(added)
        return Form(self.key[:shapes] + rest.key, self.values[:values] + rest.values)


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Canonical:
    whole: Form
    question: Form | None = None
    """For a model call: the conversation without the model's own turns, which only echo its answers."""
    origin: str = ""
    """For a tool: its host. Empty if the client used Replay as its base URL, and so named none."""
    model: str = ""
    streamed: bool = False
    protocol: str = ""
    tools: str = ""
    answer_schema: str = ""
    options: str = ""


@dataclass(frozen=True, slots=True)
class _Reading:
    """A conversation as far as it was read. The next request mostly repeats it."""

    items: tuple[Item, ...] = ()
    whole: Form = Form((), ())
    question: Form = Form((), ())
    asked: tuple[Shape, ...] = ()
    marks: tuple[tuple[int, int, int], ...] = ((0, 0, 0),)
    """Before each item: how many values `whole` had, and how many shapes and values `question` had."""

    def continued(self, items: tuple[Item, ...], masks: Masks) -> "_Reading":
        # A system prompt beside the messages is read anew for each request, so it is equal but not the same.
        start = 0
        for old, new in zip(self.items, items, strict=False):
            if old is new or new.kind != "text" or old != new:
                break
            start += 1
        start += shared_objects(self.items[start:], items[start:])
        # Results are reordered among themselves, so a run of them is read as one.
        while start and items[start - 1].kind == "result":
            start -= 1
        values, questions, asked_values = self.marks[start]
        shapes, asked, marks = [], list(self.asked[:questions]), []
        for item in _ordered(items, start):
            shapes.append(shape := shape_of(item, masks))
            values += len(shape.values)
            # A repeated call is answered by a repeated result, which tells the model nothing new.
            if item.role != "assistant" and not (item.kind == "result" and _repeats(shape, asked)):
                asked.append(shape)
                asked_values += len(shape.values)
            marks.append((values, len(asked), asked_values))
        return _Reading(
            items,
            self.whole.continued(start, self.marks[start][0], shapes),
            self.question.continued(questions, self.marks[start][2], asked[questions:]),
            tuple(asked),
            self.marks[: start + 1] + tuple(marks),
        )


_LAST_READ: WeakKeyDictionary[Masks, _Reading] = WeakKeyDictionary()


def canonical(codec: Codec, request: Request, masks: Masks, is_read: bool = False) -> Canonical:
    if not isinstance(codec, ModelCodec):
        shape = (masks.of_observation if is_read else masks.of_value)(meaning(codec, request, masks))
        host = request.address.netloc.rpartition("@")[2].lower()
        origin = "loopback" if _LOOPBACK.fullmatch(host) else re.sub(r":(80|443)$", "", host)
        return Canonical(Form.of([shape]), origin=origin, protocol=codec.protocol)
    prompt = _prompt(codec, request, masks)
    reading = _LAST_READ[masks] = _LAST_READ.get(masks, _Reading()).continued(prompt.items, masks)
    whole, question = (
        Form((prompt.follows, *each.key), each.values) for each in (reading.whole, reading.question)
    )
    parts = (_declared_tools(prompt), prompt.answer_schema, prompt.options)
    texts = (masks.of_observation(part).text for part in parts)
    return Canonical(whole, question, "", prompt.model, prompt.streamed, codec.protocol, *texts)


def options_meaning(codec: ModelCodec, request: Request, masks: Masks) -> Json:
    return _prompt(codec, request, masks).options


def conversation(codec: ModelCodec, request: Request, masks: Masks) -> list[tuple[Item, Shape]]:
    items = _ordered(_prompt(codec, request, masks).items)
    return [(item, shape_of(item, masks)) for item in items]


def meaning(codec: Codec, request: Request, masks: Masks) -> Json:
    """The value that is compared, for showing how two requests differ."""
    if isinstance(codec, ToolCodec):
        return {
            "method": request.method,
            "path": unquote(request.path),
            "query": arguments_meaning(form_fields(request.address.query), masks),
            "body": arguments_meaning(codec.payload(request), masks),
        }
    assert isinstance(codec, ModelCodec)
    prompt = _prompt(codec, request, masks)
    return {
        "model": prompt.model,
        "stream": prompt.streamed,
        "follows": prompt.follows,
        "tools": _declared_tools(prompt),
        "answer_schema": prompt.answer_schema,
        "messages": [_message(item, masks) for item in _ordered(prompt.items)],
    }


def arguments_meaning(arguments: Json, masks: Masks) -> Json:
    """Without idempotency keys, so that a cassette survives the fix that adds one."""
    return _without_keys(masks.without_fields(arguments))


def _without_keys(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    return {key: _without_keys(child) for key, child in value.items() if not IDEMPOTENCY_NAME.fullmatch(key)}


def _prompt(codec: ModelCodec, request: Request, masks: Masks) -> Prompt:
    if masks.fields:
        request = replace(request, body=dump(masks.without_fields(request.json())).encode())
    prompt = codec.prompt(request)
    return (
        replace(prompt, items=_in_usual_order(prompt.items, masks)) if masks.marker.moves_messages else prompt
    )


def _in_usual_order(items: Sequence[Item], masks: Masks) -> tuple[Item, ...]:
    places = [(masks.marker.place_of(map_leaves(_message(item, masks), masks.plain)), item) for item in items]
    runs = (sorted(run, key=itemgetter(0)) for _, run in groupby(places, key=lambda each: bool(each[0])))
    return tuple(item for run in runs for _, item in run)


def _declared_tools(prompt: Prompt) -> Json:
    return {
        tool.name: {"description": tool.description, "parameters": tool.parameters} for tool in prompt.tools
    }


def _repeats(shape: Shape, earlier: Sequence[Shape]) -> bool:
    for other in reversed(earlier[-16:]):
        if other.text == shape.text and _unlearned(other) == _unlearned(shape):
            return True
        if not other.text.startswith('{"result"'):
            return False
    return False


def _unlearned(shape: Shape) -> list[Volatile]:
    return [value for value in shape.values if not value.is_learned]


def _ordered(items: Sequence[Item], start: int = 0) -> list[Item]:
    """Results in the order of their calls, since parallel tools finish in any order."""
    ordered: list[Item] = []
    earlier = items[:start] if sum(item.kind == "result" for item in items[start:]) > 1 else ()
    places = {item.call_id or item.name: at for at, item in enumerate(earlier) if item.kind == "call"}
    for item in items[start:]:
        position = len(ordered)
        if item.kind == "call":
            places[item.call_id or item.name] = start + position
        elif item.kind == "result":
            place = places.get(item.call_id or item.name, 0)
            while position and (before := ordered[position - 1]).kind == "result":
                if places.get(before.call_id or before.name, 0) <= place:
                    break
                position -= 1
        ordered.insert(position, item)
    return ordered


def is_models_own(message: Json) -> bool:
    return isinstance(message, dict) and ("assistant" in message or "call" in message)


def shape_of(item: Item, masks: Masks) -> Shape:
    message = _message(item, masks)
    return masks.of_value(message) if is_models_own(message) else masks.of_observation(message)


def _message(item: Item, masks: Masks) -> Json:
    """Call ids are left out: some clients make them up."""
    if item.kind == "call":
        return {"call": item.name, "arguments": masks.without_fields(item.value)}
    if item.kind == "result":
        return {"result": masks.without_fields(result_value(item.value))}
    return {item.role: item.value}
