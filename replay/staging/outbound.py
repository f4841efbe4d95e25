"""The one way in which Replay itself sends a request: to a control port, a webhook or a staging agent.

Standard library only, since `replay stop` must start quickly. No redirect is followed.
"""

import base64
import http.client
import ssl
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import IO, Self
from urllib.parse import unquote, urlsplit

_READ_BYTES = 65536
_DEFAULT_PORTS = {"http": 80, "https": 443}


class NoAnswer(Exception):
    """Says why in a word or two, and never quotes the address, which may hold a secret."""


class TimedOut(NoAnswer):
    pass


class Unsendable(NoAnswer):
    pass


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = ""
    """Without a closing slash."""

    @classmethod
    def of(cls, url: str) -> Self | None:
        """None unless the URL is for HTTP or HTTPS, and names a host."""
        try:
            parts = urlsplit(url)
            if parts.scheme in _DEFAULT_PORTS and parts.hostname and " " not in parts.hostname:
                port = _DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
                return cls(parts.scheme, parts.hostname, port, parts.path.rstrip("/"))
        except ValueError:
            pass
        return None

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def send(
    to: Address,
    method: str,
    target: str,
    fields: Iterable[tuple[str, str]],
    body: bytes,
    timeout: float,
    *,
    into: IO[bytes] | None = None,
    proxy: str = "",
) -> int:
    """The status of a response that came whole and in time. Its body is dropped, or written `into` a file."""
    headers = {name: value.encode("utf-8", "replace") for name, value in fields}
    deadline = time.monotonic() + timeout
    try:
        with closing(_through(proxy, to, timeout) if proxy else _connection(to, to, timeout)) as connection:
            if proxy and to.scheme == "http":
                target = f"http://{to.authority}{target}"
                headers |= {name: value.encode() for name, value in _login(proxy).items()}
            connection.request(method, target, body or None, headers)
            response = connection.getresponse()
            while data := response.read1(_READ_BYTES):
                if time.monotonic() > deadline:
                    raise TimeoutError
                if into:
                    into.write(data)
            if response.length:
                raise http.client.IncompleteRead(b"")
            return response.status
    except TimeoutError as error:
        raise TimedOut("timed out") from error
    except (OSError, http.client.HTTPException) as error:
        raise NoAnswer((getattr(error, "strerror", None) or type(error).__name__).lower()) from error
    except ValueError as error:
        raise Unsendable("the request cannot be sent") from error


def _connection(to: Address, first_hop: Address, timeout: float) -> http.client.HTTPConnection:
    if to.scheme == "https":
        return http.client.HTTPSConnection(first_hop.host, first_hop.port, timeout=timeout, context=_tls())
    return http.client.HTTPConnection(first_hop.host, first_hop.port, timeout)


def _through(proxy: str, to: Address, timeout: float) -> http.client.HTTPConnection:
    first_hop = Address.of(proxy)
    if not first_hop or first_hop.scheme != "http":
        raise Unsendable("only an http:// proxy can be used")
    connection = _connection(to, first_hop, timeout)
    if to.scheme == "https":
        connection.set_tunnel(to.host, to.port, _login(proxy))
    return connection


def _login(proxy: str) -> dict[str, str]:
    parts = urlsplit(proxy)
    login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"} if parts.username else {}


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
