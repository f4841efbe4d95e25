"""How a cassette says that the server closed a WebSocket: in a header added to the handshake."""

from replay.traffic.http import Headers

CLOSE_HEADER = "Replay-Close"

_CODES = range(1000, 5000)


def with_close(headers: Headers, code: int, reason: str) -> Headers:
    return headers.with_value(CLOSE_HEADER, f"{code} {reason}".strip())


def close_of(headers: Headers) -> tuple[int, str] | None:
    """The code and the reason, or None if it was left to the client to close."""
    code, _, reason = headers.get(CLOSE_HEADER).partition(" ")
    return (int(code), reason) if len(code) == 4 and code.isdecimal() and int(code) in _CODES else None
