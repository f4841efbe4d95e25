"""The services whose errors Replay knows. The request tells which it is, whatever its host."""

import re

from replay.traffic.codecs.anthropic import AnthropicMessages
from replay.traffic.codecs.errors.aws import aws_error, is_aws
from replay.traffic.codecs.gemini import Gemini
from replay.traffic.codecs.mcp_messages import awaits_reply, messages_in
from replay.traffic.codecs.openai_chat import OpenAIChat
from replay.traffic.failure import Failure, status_phrase
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, dump, get_dict, get_text, parse, with_value

_GRAPHQL = re.compile(
    r"(?:\s|#[^\n]*+)*+"
    r"(?:(?:query|mutation|subscription)\b\s*+\w*+\s*+[({@]|fragment\s++\w++\s++on\s"
    # Not `{job="api"}`, which is PromQL, nor a text of JSON.
    r"|\{\s*+(?:\.\.\.|#|[A-Za-z_]\w*+\s*+[\w({}:@,.#]))"
)
_GRAPHQL_CODES = {401: "UNAUTHENTICATED", 429: "RATE_LIMITED"}
_JSON_RPC_SERVER_ERROR = -32000
_OPENAI_CLIENT = re.compile(r"(Async)?(Azure)?OpenAI/")
_OAUTH_ERRORS = {400: "invalid_grant", 401: "invalid_client", 403: "access_denied", 500: "server_error"}
_STRIPE_ERRORS = {
    402: {"type": "card_error", "code": "card_declined", "decline_code": "generic_decline"},
    404: {"code": "resource_missing"},
    409: {"code": "idempotency_key_in_use"},
    429: {"code": "rate_limit"},
}
_GOOGLE_REASONS = {
    401: "authError",
    403: "forbidden",
    404: "notFound",
    409: "conflict",
    412: "conditionNotMet",
    429: "rateLimitExceeded",
}


def plain_error(failure: Failure) -> Response:
    """For a service of which nothing is known."""
    return Response.of_json(failure.status, {"error": failure.text}, failure.headers)


def service_error(request: Request, payload: Json, failure: Failure) -> Response | None:
    """None if the service is not known, or if the status is no error."""
    if failure.status < 400:
        return None
    if _is_graphql(request, payload):
        code = _GRAPHQL_CODES.get(failure.status) or status_phrase(failure.status).upper().replace(" ", "_")
        errors = {"errors": [{"message": failure.text, "extensions": {"code": code}}]}
        return Response.of_json(failure.status, _for_each(payload, errors), failure.headers)
    if replies := _json_rpc_errors(request, failure.text):
        return Response.of_json(failure.status, replies, failure.headers)
    return _vendors_error(request, payload, failure)


def reported_failure(request: Request, payload: Json, message: str) -> Response | None:
    """How the service says that a call ran and failed. Those with an SDK of their own never use 200."""
    if _is_graphql(request, payload):
        return Response.of_json(200, _for_each(payload, {"data": None, "errors": [{"message": message}]}))
    if replies := _json_rpc_errors(request, message):
        return Response.of_json(200, replies)
    return _vendors_error(request, payload, Failure(400, message=message))


def _vendors_error(request: Request, payload: Json, failure: Failure) -> Response | None:
    headers, host = request.headers, request.address.netloc.lower().removesuffix(":443")
    # Before the vendors, whose token endpoints follow the standard and not their own APIs.
    if get_text(payload, "grant_type"):
        return _oauth_error(failure)
    if host.endswith(".stripe.com") or any(
        map(headers.get, ("stripe-version", "x-stripe-client-user-agent"))
    ):
        return _stripe_error(failure)
    if host.endswith(".googleapis.com") or headers.get("x-goog-api-client"):
        return _google_error(request, failure)
    if is_aws(request):
        return aws_error(request, failure)
    # Embeddings, files and batches are tools, at the providers of models.
    if headers.get("anthropic-version"):
        return AnthropicMessages().error(request, failure)
    if host == "api.openai.com" or _OPENAI_CLIENT.match(headers.get("user-agent")):
        return OpenAIChat().error(request, failure)
    return None


def _is_graphql(request: Request, payload: Json) -> bool:
    first = payload[0] if isinstance(payload, list) and payload else payload
    # A persisted query has no text.
    is_endpoint = request.path.rstrip("/").lower().endswith(("/graphql", "/graphql.json"))
    is_labelled = request.headers.media_type == "application/graphql"
    return is_endpoint or is_labelled or bool(_GRAPHQL.match(get_text(first, "query")))


def _for_each(payload: Json, answer: Json) -> Json:
    """A batch gets one answer for each of its requests."""
    return [answer] * len(payload) if isinstance(payload, list) else answer


def _json_rpc_errors(request: Request, message: str) -> Json:
    sent = request.json() if b'"jsonrpc"' in request.body else None
    error = {"code": _JSON_RPC_SERVER_ERROR, "message": message}
    replies = [
        {"jsonrpc": "2.0", "id": each["id"], "error": error}
        for each in messages_in(sent)
        if awaits_reply(each)
    ]
    return replies if isinstance(sent, list) or not replies else replies[0]


def _oauth_error(failure: Failure) -> Response:
    is_passing = failure.status >= 500 or failure.status == 429
    code = _OAUTH_ERRORS.get(failure.status, "temporarily_unavailable" if is_passing else "invalid_request")
    return Response.of_json(
        failure.status, {"error": code, "error_description": failure.text}, failure.headers
    )


def _stripe_error(failure: Failure) -> Response:
    kind = "api_error" if failure.status >= 500 else "invalid_request_error"
    error = {"type": kind, "message": failure.text, **_STRIPE_ERRORS.get(failure.status, {})}
    return Response.of_json(
        failure.status, {"error": error}, [("request-id", "req_replay"), *failure.headers]
    )


def _google_error(request: Request, failure: Failure) -> Response:
    """Gemini's, with the `errors` that Gmail, Drive, Calendar and Cloud Storage add."""
    response = Gemini().error(request, failure)
    reason = _GOOGLE_REASONS.get(failure.status, "backendError" if failure.status >= 500 else "badRequest")
    errors = [{"message": failure.text, "domain": "global", "reason": reason}]
    body = with_value(get_dict(parse(response.body)), ("error", "errors"), errors)
    return response.with_body(dump(body).encode())
