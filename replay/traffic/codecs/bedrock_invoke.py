"""Bedrock's InvokeModel, whose bodies are in each model family's own format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from replay.traffic.codecs.anthropic import AnthropicMessages
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.bedrock import Bedrock, action, asked_framing, exception_locations, model_id
from replay.traffic.codecs.content import content_items, options
from replay.traffic.codecs.fragments import usage_locations
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_chat import OpenAIChat
from replay.traffic.conversation import Prompt, Stop, ToolCall
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, Path, dump, get, get_text
from replay.traffic.wire.body import Body

_USAGES = (
    {"prompt_token_count": Kind.INPUT_TOKENS, "generation_token_count": Kind.OUTPUT_TOKENS},
    {"inputTextTokenCount": Kind.INPUT_TOKENS, "totalOutputTextTokenCount": Kind.OUTPUT_TOKENS},
)
_METRICS = {"inputTokenCount": Kind.INPUT_TOKENS, "outputTokenCount": Kind.OUTPUT_TOKENS}
_PROMPT_KEYS = ("prompt", "inputText", "message")


def _is_invoke(request: Request) -> bool:
    return action(request).startswith("invoke")


class _Hosted(Bedrock):
    """Another provider's bodies in Bedrock's envelope."""

    inner: ModelCodec

    def prompt(self, request: Request) -> Prompt:
        streamed = asked_framing(request).streamed
        return replace(self.inner.prompt(request), model=model_id(request), streamed=streamed)

    def locate(self, body: Body) -> list[Location]:
        return [*self.inner.locate(body), *exception_locations(body)]

    def add_text(self, body: Body, text: str) -> Body:
        return self.inner.add_text(body, text)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        return self.inner.add_call(body, call)

    def remove_call(self, body: Body, slot: int) -> Body:
        return self.inner.remove_call(body, slot)

    def blank(self, request: Request) -> Body:
        framing = asked_framing(request)
        asked = dump({"model": model_id(request), "stream": framing.streamed})
        blank = self.inner.blank(Request("POST", "/", body=asked.encode()))
        return Body(framing, tuple(framing.frame(value, "chunk") for _, value in blank.values()))


class BedrockAnthropic(_Hosted):
    inner = AnthropicMessages()
    stop_words = AnthropicMessages.stop_words
    failure_words = AnthropicMessages.failure_words

    def claims(self, request: Request) -> bool:
        return (
            _is_invoke(request) and b'"anthropic_version"' in request.body and b'"messages"' in request.body
        )


class BedrockChat(_Hosted):
    """The families that copy OpenAI's chat format, such as gpt-oss, Qwen and Jamba."""

    inner = OpenAIChat()
    stop_words = OpenAIChat.stop_words

    def claims(self, request: Request) -> bool:
        return _is_invoke(request) and b'"messages"' in request.body


@dataclass(frozen=True, slots=True)
class _Shape:
    """Where a family of completion models puts its text and its stop reason."""

    family: str
    text: str
    reason: str
    within: str = ""
    """The list whose first member holds both, if they are not at the top."""
    words: tuple[str, str] = ("stop", "length")

    def path(self, key: str) -> Path:
        return (self.within, 0, key) if self.within else (key,)

    def saying(self, text: str, reason: str | None) -> Json:
        said = {self.text: text, self.reason: reason}
        return {self.within: [said]} if self.within else said


# Where a family has two shapes, the second is that of its stream.
_SHAPES = (
    _Shape("meta.", "generation", "stop_reason"),
    _Shape("amazon.titan", "outputText", "completionReason", "results", ("FINISH", "LENGTH")),
    _Shape("amazon.titan", "outputText", "completionReason", "", ("FINISH", "LENGTH")),
    _Shape("mistral.", "text", "stop_reason", "outputs"),
    _Shape("deepseek.", "text", "stop_reason", "choices"),
    _Shape("anthropic.", "completion", "stop_reason", "", ("stop_sequence", "max_tokens")),
    _Shape("cohere.command-r", "text", "finish_reason", "", ("COMPLETE", "MAX_TOKENS")),
    _Shape("cohere.command-text", "text", "finish_reason", "generations", ("COMPLETE", "MAX_TOKENS")),
)


class BedrockText(Bedrock):
    """The families that complete a prompt. Their answers have no place for a tool call."""

    stop_words: ClassVar = {
        "CONTENT_FILTERED": Stop.REFUSAL,
        **{shape.words[1]: Stop.LENGTH for shape in _SHAPES},
    }

    def claims(self, request: Request) -> bool:
        return _is_invoke(request) and "embed" not in model_id(request)

    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        return Prompt(
            model=model_id(request),
            items=tuple(
                item for key in _PROMPT_KEYS for item in content_items("user", get(asked, key), (key,))
            ),
            streamed=asked_framing(request).streamed,
            options=options(asked, *_PROMPT_KEYS),
        )

    def locate(self, body: Body) -> Iterator[Location]:
        for frame, value in body.values():
            if shape := _shape_of(value):
                if get_text(value, *shape.path(shape.text)):
                    yield Location(Kind.TEXT, frame, shape.path(shape.text))
                if get(value, *shape.path(shape.reason)):
                    yield Location(Kind.STOP, frame, shape.path(shape.reason))
                    if body.streamed:
                        yield Location(Kind.TERMINAL, frame)
            for kinds in _USAGES:
                yield from usage_locations(body, frame, (), kinds)
            yield from usage_locations(body, frame, ("amazon-bedrock-invocationMetrics",), _METRICS)
        yield from exception_locations(body)

    def blank(self, request: Request) -> Body:
        framing = asked_framing(request)
        shapes = [shape for shape in _SHAPES if shape.family in model_id(request)] or [_SHAPES[0]]
        shape = shapes[-1 if framing.streamed else 0]
        return Body(framing, (framing.frame(shape.saying("", shape.words[0]), "chunk"),))

    def add_text(self, body: Body, text: str) -> Body:
        shaped = [(frame, shape) for frame, value in body.values() if (shape := _shape_of(value))]
        if not shaped:
            return body
        frame, shape = shaped[-1]
        path = shape.path(shape.text)
        return body.with_value(frame, path, get_text(body.get(frame, path)) + text)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        return body

    def remove_call(self, body: Body, slot: int) -> Body:
        return body

    def with_stop(self, body: Body, places: Iterable[Location], stop: Stop) -> Body:
        for place in places:
            if shape := _shape_of(body.get(place.frame)):
                body = body.with_value(place.frame, place.path, shape.words[stop is Stop.LENGTH])
        return body


def _shape_of(value: Json) -> _Shape | None:
    holding_text = (shape for shape in _SHAPES if get(value, *shape.path(shape.text)) is not None)
    holding_reason = (shape for shape in _SHAPES if get(value, *shape.path(shape.reason)))
    return next(holding_text, None) or next(holding_reason, None)
