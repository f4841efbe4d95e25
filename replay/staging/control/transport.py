"""One call to a control port. Quick to import."""

import io
import json
import os

from replay.errors import ReplayError
from replay.staging.outbound import Address, NoAnswer, send

TOKEN_VARIABLE = "REPLAY_TOKEN"


class ControlError(ReplayError):
    pass


def call(
    url: str, token: str | None, method: str, path: str, body: bytes = b"", timeout: float = 10
) -> bytes:
    """Proxy variables are ignored: they may well point at the very proxy that is to be controlled."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() if token is None else token
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    answer = io.BytesIO()
    try:
        status = send(control_address(url), method, path, headers.items(), body, timeout, into=answer)
    except NoAnswer as error:
        raise ControlError(f"no control port answers at {url} ({error}).") from error
    if status >= 300:
        raise ControlError(_reason(url, status, answer.getvalue()))
    return answer.getvalue()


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
