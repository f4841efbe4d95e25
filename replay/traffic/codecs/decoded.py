"""An exchange together with what its codec reads in it. Each part is read when first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.base import Codec, ModelCodec, ToolCodec
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Prompt, ToolDeclaration, Turn
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Ending, Request, Response
from replay.traffic.jsonvalue import Json
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import Framing

_LONGEST_REMEMBERED = 64 * 1024


@dataclass(frozen=True)
class Decoded:
    exchange: Exchange
    codec: Codec
    kept_tools: tuple[ToolDeclaration, ...] = ()
    """Those that an earlier request listed, where the provider keeps them for this one."""

    @property
    def request(self) -> Request:
        return self.exchange.request

    @property
    def response(self) -> Response:
        return self.exchange.response

    @property
    def is_model(self) -> bool:
        return isinstance(self.codec, ModelCodec)

    @cached_property
    def body(self) -> Body:
        return self.codec.body(self.request, self.response)

    def prompt(self) -> Prompt:
        """Read anew each time, since keeping every request's history takes quadratic memory."""
        prompt = self.codec.prompt(self.request) if isinstance(self.codec, ModelCodec) else Prompt()
        if isinstance(self.codec, ModelCodec) and self.request.method == "GET":
            fetched = self.codec.fetched(self.body)
            prompt = replace(prompt, model=fetched.model, tools=fetched.tools)
        elif self.kept_tools:
            prompt = replace(prompt, tools=self.kept_tools)
        opening = tuple(islice((item for item in prompt.items if item.role == "user"), 1))
        vars(self)["heading"] = Prompt(prompt.model, opening, follows=prompt.follows)
        return prompt

    @cached_property
    def heading(self) -> Prompt:
        """The little of the prompt that is kept: its model, what it follows and the user's first item."""
        self.prompt()
        return self.heading

    @property
    def model(self) -> str:
        return self.heading.model

    @cached_property
    def answer(self) -> Answer | None:
        """None unless a model accepted the request."""
        if isinstance(self.codec, ModelCodec) and self.response.accepted:
            return Answer(self.codec, self.body)
        return None

    @cached_property
    def turn(self) -> Turn:
        codec, response = self.codec, self.response
        is_unread = isinstance(codec, ModelCodec) and response.accepted and "answer" not in vars(self)
        if is_unread and len(body := response.body) <= _LONGEST_REMEMBERED:
            return _turn_of(codec, codec.framing(self.request, response), body)
        return self.answer.turn if self.answer else Turn()

    @cached_property
    def result(self) -> Json:
        return self.codec.result(self.body) if isinstance(self.codec, ToolCodec) else None

    @cached_property
    def refused(self) -> bool:
        """Whether the upstream gave no answer or said that it failed, by status or in the body."""
        if not self.response.accepted:
            return True
        if isinstance(self.codec, ToolCodec):
            return bool(self.codec.failure(self.request, self.response))
        return bool(self.turn.error)

    @property
    def succeeded(self) -> bool:
        """Whether the client got a whole answer that is no error."""
        return not self.refused and self.response.ending is Ending.COMPLETE and self.turn.complete


@lru_cache(16)
def _turn_of(codec: ModelCodec, framing: Framing, body: bytes) -> Turn:
    """An edited answer is read as it is served, and again as its run is judged."""
    return Answer(codec, Body.read(Response(200, chunks=(Chunk(body),)), framing)).turn


def decode(exchange: Exchange) -> Decoded:
    return Decoded(exchange, codec_for(exchange.request))
