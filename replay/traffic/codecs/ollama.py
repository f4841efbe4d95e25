"""Ollama's own API: chat and generate."""

from collections.abc import Iterator
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import content_items, options
from replay.traffic.codecs.fragments import error_locations, prose_locations, usage_locations
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_chat import function_declarations, message_items
from replay.traffic.conversation import Item, Prompt, Stop, ToolCall
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame, Framing
from replay.traffic.wire.ndjson import NDJSON

_USAGE = {"prompt_eval_count": Kind.INPUT_TOKENS, "eval_count": Kind.OUTPUT_TOKENS}
_PROSE: dict[Path, Kind] = {
    ("message", "thinking"): Kind.REASONING,
    ("thinking",): Kind.REASONING,
    ("message", "content"): Kind.TEXT,
    ("response",): Kind.TEXT,
}
_CALLS = ("message", "tool_calls")


class Ollama(ModelCodec):
    protocol = "ollama"
    stop_words: ClassVar = {"stop": Stop.END, "length": Stop.LENGTH}

    def claims(self, request: Request) -> bool:
        # Many web apps have an /api/chat of their own, but few of those take a model.
        is_endpoint = request.path.rstrip("/").endswith(("/api/chat", "/api/generate"))
        return request.method == "POST" and is_endpoint and b'"model"' in request.body

    def framing(self, request: Request, response: Response) -> Framing:
        sniffed = super().framing(request, response)
        # A stream cut after one line looks like a whole document.
        is_one_line = sniffed is WHOLE and response.accepted and b"\n" not in response.body.strip()
        return NDJSON if is_one_line and get(request.json(), "stream") is not False else sniffed

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, _error_body(failure), failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return body.framing.frame(_error_body(failure))

    @remembering("messages")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = [
            *content_items("system", get(asked, "system"), ("system",)),
            *content_items("user", get(asked, "prompt"), ("prompt",)),
            *_images(asked, ()),
        ]
        for index, message in enumerate(get_list(asked, "messages")):
            items += [*message_items(message, ("messages", index)), *_images(message, ("messages", index))]
        return Prompt(
            model=get_text(asked, "model"),
            items=tuple(items),
            tools=function_declarations(asked),
            streamed=get(asked, "stream") is not False,
            answer_schema=get_dict(asked, "format") if get(asked, "format") else None,
            options=options(asked, "messages", "system", "prompt", "images"),
        )

    def locate(self, body: Body) -> Iterator[Location]:
        slot = 0
        for frame, line in body.values():
            yield from prose_locations(line, frame, (), _PROSE)
            for position, call in enumerate(get_list(line, *_CALLS)):
                path = (*_CALLS, position)
                if get(call, "id") is not None:
                    yield Location(Kind.CALL_ID, frame, (*path, "id"), slot)
                yield Location(Kind.CALL_NAME, frame, (*path, "function", "name"), slot)
                yield Location(Kind.ARGUMENTS, frame, (*path, "function", "arguments"), slot)
                slot += 1
            yield from usage_locations(body, frame, (), _USAGE)
            yield from error_locations(line, frame)
            if get(line, "done_reason"):
                yield Location(Kind.STOP, frame, ("done_reason",))
            if body.streamed and get(line, "done") is True:
                yield Location(Kind.TERMINAL, frame)

    def blank(self, request: Request) -> Body:
        prompt = self.prompt(request)
        head = {"model": prompt.model, "created_at": "1970-01-01T00:00:00Z"}
        said = _saying("", is_chat=request.path.rstrip("/").endswith("/chat"))
        last = {**head, **said, "done": True, "done_reason": "stop", **dict.fromkeys(_USAGE, 0)}
        framing = NDJSON if prompt.streamed else WHOLE
        return Body(framing, (framing.frame(last),))

    def add_text(self, body: Body, text: str) -> Body:
        body, frame = self._with_open_line(body)
        path = ("message", "content") if _is_chat(body) else ("response",)
        return body.with_value(frame, path, get_text(body.get(frame, path)) + text)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        """The answer to `generate` has no place for a call, and comes back unchanged."""
        if not _is_chat(body):
            return body
        index = sum(place.kind is Kind.CALL_NAME for place in self.locate(body))
        function = {"index": index, "name": call.name, "arguments": call.arguments}
        entry = {**({"id": call.id} if call.id else {}), "function": function}
        body, frame = self._with_open_line(body)
        return body.with_appended(frame, _CALLS, entry)

    def remove_call(self, body: Body, slot: int) -> Body:
        names = [place for place in self.locate(body) if place.kind is Kind.CALL_NAME]
        for place in names[slot + 1 :]:
            if type(index := body.get(place.frame, path := (*place.path[:-1], "index"))) is int and index:
                body = body.with_value(place.frame, path, index - 1)
        frame, entry = names[slot].frame, names[slot].path[:-2]
        return body.without_value(frame, _CALLS if len(body.get(frame, _CALLS)) == 1 else entry)

    def _with_open_line(self, body: Body) -> tuple[Body, int]:
        """The line to add to: a new one before the last, unless the last has content of its own."""
        if not body.streamed:
            return body, 0
        places = list(self.locate(body))
        end = next((place.frame for place in places if place.kind is Kind.TERMINAL), len(body.frames))
        if any(place.frame == end and place.kind in (Kind.TEXT, Kind.CALL_NAME) for place in places):
            return body, end
        first = next((value for _, value in body.values()), None)
        head = {key: get(first, key) for key in ("model", "created_at")}
        line = {**head, **_saying("", is_chat=_is_chat(body)), "done": False}
        return body.insert(end, [body.framing.frame(line)]), end


def _is_chat(body: Body) -> bool:
    return all(get(line, "response") is None for _, line in body.values())


def _saying(text: str, *, is_chat: bool) -> dict[str, Json]:
    return {"message": {"role": "assistant", "content": text}} if is_chat else {"response": text}


def _images(holder: Json, path: Path) -> Iterator[Item]:
    for index, image in enumerate(get_list(holder, "images")):
        yield Item("user", "other", image, (*path, "images", index))


def _error_body(failure: Failure) -> dict[str, str]:
    is_overflow = failure.cause is Cause.OVERFLOW
    return {"error": "the input length exceeds the context length" if is_overflow else failure.text}
