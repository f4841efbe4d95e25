"""One call to a control port. On the standard library, since `replay stop` must start quickly."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from replay.errors import ReplayError
from replay.staging.outbound import Address

TOKEN_VARIABLE = "REPLAY_TOKEN"


class ControlError(ReplayError):
    pass


def call(
    url: str, token: str | None, method: str, path: str, body: bytes = b"", timeout: float = 10
) -> bytes:
    """Proxy variables are ignored: they may well point at the very proxy that is to be controlled."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() if token is None else token
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    to = control_address(url)
    kind = HTTPSConnection if to.scheme == "https" else HTTPConnection
    try:
        with closing(kind(to.host, to.port, timeout=timeout)) as connection:
            connection.request(
                method, path, body or None, {k: v.encode("utf-8", "replace") for k, v in headers.items()}
            )
            response = connection.getresponse()
            answer = response.read()
    except (OSError, HTTPException, ValueError) as error:
        # The error's own text may quote the token.
        why = getattr(error, "strerror", None) or type(error).__name__
        raise ControlError(f"no control port answers at {url} ({why.lower()}).") from error
    if response.status >= 300:
        raise ControlError(_reason(url, response.status, answer))
    return answer


def control_address(url: str) -> Address:
    """The scheme may be left out, and on this machine the host too."""
    if address := Address.of(url if "://" in url else f"http://{'127.0.0.1:' * url.isdigit()}{url}"):
        return address
    raise ControlError(f"{url!r} is not a control address. Write one such as http://127.0.0.1:8081.")


def _reason(url: str, status: int, answer: bytes) -> str:
    try:
        return str(json.loads(answer)["error"])
    except (ValueError, TypeError, KeyError):
        return f"{url} answered {status}, and is no control port of Replay's."
