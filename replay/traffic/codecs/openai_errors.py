"""The error body that OpenAI's APIs share."""

from replay.traffic.failure import Cause, Failure
from replay.traffic.jsonvalue import Json


def error_body(failure: Failure) -> dict[str, Json]:
    kind, code, message, param = "invalid_request_error", None, failure.text, None
    if failure.cause is Cause.OVERFLOW:
        code, param = "context_length_exceeded", "messages"
        message = (
            f"This model's maximum context length is {failure.window} tokens. "
            f"However, your messages resulted in {failure.tokens} tokens."
        )
    elif failure.cause is Cause.QUOTA:
        kind = code = "insufficient_quota"
    elif failure.cause is Cause.CONTENT_FILTER:
        code = "content_filter"
    elif failure.status == 429:
        kind, code = "requests", "rate_limit_exceeded"
    elif failure.status == 401:
        code = "invalid_api_key"
    elif failure.status >= 500:
        kind = "server_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
