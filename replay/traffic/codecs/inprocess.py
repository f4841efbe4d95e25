"""Functions wrapped by `replay.tool`, which reports each call as a POST to a reserved host.

The path is the tool's name and the body its arguments. The response is `{"result": VALUE}`, with
`types` where JSON lacks the value's own, or `{"exception": {"type", "message", ...}}`.
"""

from urllib.parse import unquote

from replay.traffic.codecs.base import ToolCodec
from replay.traffic.conversation import ToolCall
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, get, get_dict, get_text
from replay.traffic.wire.body import Body

TOOL_HOST = "tool.replay.invalid"


class InProcess(ToolCodec):
    protocol = "http"
    hides_traffic = True

    def claims(self, request: Request) -> bool:
        return request.address.netloc == TOOL_HOST

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, _raising(failure.text), failure.headers)

    def call(self, request: Request) -> ToolCall:
        return ToolCall(unquote(request.path[1:]), request.json())

    def read_only(self, request: Request) -> bool | None:
        return {"true": True, "false": False}.get(request.headers.get("replay-read-only"))

    def payload(self, request: Request) -> Json:
        return request.json()

    def result(self, body: Body) -> Json:
        return get(_outcome(body), "result")

    def with_result(self, body: Body, result: Json) -> Body:
        kept = {key: value for key, value in _outcome(body).items() if key != "exception"}
        return body.with_value(0, (), {**kept, "result": result})

    def failure(self, request: Request, response: Response) -> str:
        raised = get_dict(_outcome(self.body(request, response)), "exception")
        return f"{get_text(raised, 'type')}: {get_text(raised, 'message')}" if raised else ""

    def tool_failure(self, request: Request, message: str) -> Response:
        return Response.of_json(200, _raising(message))

    def acknowledgement(self, request: Request) -> Response:
        return Response.of_json(200, {"result": {"ok": True}})


def _outcome(body: Body) -> dict[str, Json]:
    return get_dict(body.get(0)) if body.frames else {}


def _raising(message: str) -> Json:
    return {"exception": {"type": "builtins:RuntimeError", "message": message, "args": [message]}}
