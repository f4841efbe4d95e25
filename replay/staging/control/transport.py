"""One call to a control port, with the standard library alone."""

import http.client
import json
import os
from urllib.parse import urlsplit

from replay.errors import ReplayError

TOKEN_VARIABLE = "REPLAY_TOKEN"


class ControlError(ReplayError):
    def __init__(self, message: str, status: int = 0) -> None:
        """A status of 0 means that there was no answer."""
        super().__init__(message)
        self.status = status


def call(
    url: str, token: str | None, method: str, path: str, body: bytes = b"", timeout: float = 10
) -> bytes:
    """Proxy variables are ignored: they may well point at the very proxy that is to be controlled."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() if token is None else token
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    connection = _connection(url, timeout)
    try:
        connection.request(method, path, body or None, headers)
        response = connection.getresponse()
        answer = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise ControlError(f"no control port answers at {url} ({reason.lower()}).") from error
    finally:
        connection.close()
    if response.status >= 300:
        raise ControlError(_reason(url, response.status, answer), response.status)
    return answer


def _connection(url: str, timeout: float) -> http.client.HTTPConnection:
    try:
        address = urlsplit(url if "://" in url else f"http://{'127.0.0.1:' * url.isdigit()}{url}")
        if address.hostname and address.scheme in ("http", "https"):
            kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
            return kind(address.hostname, address.port, timeout=timeout)
    except (ValueError, http.client.InvalidURL):
        pass
    raise ControlError(f"{url!r} is not a control address. Write one such as http://127.0.0.1:8081.")


def _reason(url: str, status: int, answer: bytes) -> str:
    try:
        return str(json.loads(answer)["error"])
    except (ValueError, TypeError, KeyError):
        return f"{url} answered {status}, and is no control port of Replay's."
