"""What a codec must provide. Readers take any bytes and never raise: odd traffic is still traffic."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from replay.traffic import jsonvalue
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.conversation import Prompt, Stop, ToolCall, ToolDeclaration
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import Frame, Framing
from replay.traffic.wire.sniff import sniff

STRAY_ID = 2**31 - 1
"""An id that no client's count reaches. A reply that a fault gave it is never fitted to a request."""


class Codec(ABC):
    protocol: ClassVar[str]

    @abstractmethod
    def claims(self, request: Request) -> bool:
        """Whether the request speaks this protocol. Runs on every request, so look at the URL first."""

    def framing(self, request: Request, response: Response) -> Framing:
        return sniff(response.headers.media_type, response.body)

    def body(self, request: Request, response: Response) -> Body:
        return Body.read(response, self.framing(request, response))

    @abstractmethod
    def error(self, request: Request, failure: Failure) -> Response:
        """The failure with this provider's own status, headers and body."""


class ModelCodec(Codec):
    stop_words: ClassVar[Mapping[str, Stop]]
    """The provider's stop reasons. The first word for each meaning is the one that gets written."""
    failure_words: ClassVar[frozenset[str]] = frozenset()
    """The stop reasons by which it says that the answer is of no use."""

    @abstractmethod
    def prompt(self, request: Request) -> Prompt: ...

    @abstractmethod
    def locate(self, body: Body) -> Iterable[Location]:
        """Every typed place in the first choice, in order.

        Empty fragments are left out, except for one in a call that has no other arguments.
        """

    @abstractmethod
    def blank(self, request: Request) -> Body:
        """A whole answer that says nothing, streamed if the request asks for that."""

    @abstractmethod
    def add_text(self, body: Body, text: str) -> Body: ...

    @abstractmethod
    def add_call(self, body: Body, call: ToolCall) -> Body:
        """The answer with one more call, after the others."""

    @abstractmethod
    def remove_call(self, body: Body, slot: int) -> Body:
        """The answer as if that call had never been made."""

    @abstractmethod
    def stream_error(self, body: Body, failure: Failure) -> Frame:
        """The event by which this provider reports a failure once a stream has begun."""

    def fetched(self, body: Body) -> Prompt:
        """For a GET of an answer that was asked for earlier: the model and the tools, as that names them."""
        return Prompt()

    def keeps_tools(self, request: Request) -> bool:
        """Whether it lists no tools because those of the request that it follows still hold."""
        return False

    def for_keys(self) -> "ModelCodec":
        """The reading of requests by which kept answers are named. Users store those, so it never changes."""
        return self

    def whole_call(self, body: Body, places: Sequence[Location], call: ToolCall) -> ToolCall:
        """The call that was read at these places, with whatever else the protocol says of it."""
        return call

    def with_previews_agreeing(self, body: Body) -> Body:
        """For a stream that also says parts of a call's arguments where no location can stand for them."""
        return body

    def unread(self, body: Body) -> Iterable[Json]:
        """What the model decided beside its turn, such as the calls that the provider makes for it."""
        return ()

    def with_model(self, request: Request, model: str) -> Request:
        """The same request for another model."""
        if request.method == "GET":
            return request
        body = jsonvalue.dump(jsonvalue.with_value(request.json(), ("model",), model))
        return Request(request.method, request.url, request.headers, body.encode())

    def is_complete(self, body: Body, places: Iterable[Location]) -> bool:
        """Whether a body with these locations says that it is whole."""
        return not body.streamed or any(place.kind is Kind.TERMINAL for place in places)

    def stop(self, word: Json) -> Stop:
        return self.stop_words.get(word, Stop.END) if isinstance(word, str) else Stop.END

    def with_stop(self, body: Body, places: Iterable[Location], stop: Stop) -> Body:
        """The answer with another stop reason at each of its STOP places."""
        words = {meaning: word for word, meaning in reversed(list(self.stop_words.items()))}
        for place in places:
            body = body.with_value(place.frame, place.path, words.get(stop) or words[Stop.END])
        return body


class ToolCodec(Codec):
    hides_traffic: ClassVar[bool] = False
    """Whether the requests that a call makes while it runs are recorded, but never made at replay."""

    def call(self, request: Request) -> ToolCall | None:
        """The tool call that the request is, where the protocol itself says so."""
        return None

    def read_only(self, request: Request) -> bool | None:
        """Whether the call changes nothing, where the request itself says so."""
        return None

    def is_housekeeping(self, request: Request) -> bool:
        """Whether the request only runs the protocol (a handshake, a listing), and so is no effect."""
        return False

    @abstractmethod
    def payload(self, request: Request) -> Json:
        """What the request's body means, without whatever differs between equal requests."""

    @abstractmethod
    def result(self, body: Body) -> Json:
        """What the tool returned: parsed if it is JSON, else text, and None if it is neither."""

    @abstractmethod
    def with_result(self, body: Body, result: Json) -> Body: ...

    def failure(self, request: Request, response: Response) -> str:
        """The tool's own word that it failed, in a response whose status is 200."""
        return ""

    def asks_for_input(self, response: Response) -> bool:
        """Whether the tool has not run yet, and wants the same call again with more in it."""
        return False

    def tool_failure(self, request: Request, message: str) -> Response | None:
        """The tool ran and says that it failed. None if only a status could say so here."""
        return None

    def protocol_error(self, request: Request, code: int, message: str) -> Response | None:
        """The protocol's own refusal of the request, under status 200. None if it has no such thing."""
        return None

    def declared_tools(self, body: Body) -> tuple[ToolDeclaration, ...]:
        """The tools that this response lists."""
        return ()

    def with_declared_tools(self, body: Body, tools: Sequence[ToolDeclaration]) -> Body:
        """The listing with these tools in place of its own. Any other response stays as it is."""
        return body

    def reply(self, request: Request, recorded: Response) -> Response:
        """A recorded response, fitted to a new request that means the same."""
        return recorded

    def stand_in(self, request: Request) -> Response | None:
        """The answer to an unrecorded request that any server answers alike, such as a ping."""
        return None

    def acknowledgement(self, request: Request) -> Response:
        """The answer to an unrecorded write."""
        return Response.of_json(200, {"ok": True})
