"""Replay's own requests: to a live model or a judge, to a webhook, or to a staging agent."""

import asyncio
import ssl
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cache
from urllib.parse import urlsplit

from replay.errors import ReplayError
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.limits import MIB
from replay.traffic.wire.compression import BodyTooLarge
from replay.traffic.wire.transfer import plain_response

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class NoAnswer(Exception):
    """Says why in a few words, and never quotes a header or a path, which may hold a secret."""

    def __init__(self, reason: str, was_sent: bool = True) -> None:
        super().__init__(reason)
        self.was_sent = was_sent


class TimedOut(NoAnswer):
    pass


class Unsendable(NoAnswer):
    pass


def check_base_url(url: str, whose: str, key_variable: str) -> None:
    """It may have no user, password or query that could hold a key."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        if is_web and url.isprintable() and not set("@?# ") & set(url):
            return
    raise ReplayError(
        f"the {whose}'s URL must be like http://127.0.0.1:8080/v1, with no user, password or query. "
        f"Put a key in {key_variable}."
    )


async def post_in_thread(request: Request, env: Mapping[str, str]) -> Response:
    """The thread is a daemon, so that Ctrl-C need not wait for a slow model."""
    done: Future[Response] = Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            done.set_result(post(request, env))
        except Exception as error:  # noqa: BLE001  It is raised where the result is awaited.
            done.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(done)


def post(request: Request, env: Mapping[str, str], timeout: float = 600, largest: int = 32 * MIB) -> Response:
    """A model's whole answer, decompressed."""
    proxy = "" if request.address.hostname in _LOOPBACK else users_proxy(request)
    response = send(request, timeout, largest=largest, proxy=proxy, ca_file=env.get("SSL_CERT_FILE", ""))
    try:
        return plain_response(response, request.method)
    except BodyTooLarge as error:
        raise NoAnswer("its answer is too large") from error


def users_proxy(request: Request) -> str:
    from urllib.request import getproxies, proxy_bypass

    to = request.address
    proxy = "" if proxy_bypass(to.netloc.rpartition("@")[2]) else getproxies().get(to.scheme, "")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def send(request: Request, timeout: float, largest: int = 0, proxy: str = "", ca_file: str = "") -> Response:
    """A response that came whole and in time. Its body is dropped unless `largest` allows it some bytes."""
    import httpx2

    deadline, body = time.monotonic() + timeout, bytearray()
    fields = [
        (name.encode(errors="replace"), value.encode(errors="replace")) for name, value in request.headers
    ]
    limits = {"timeout": httpx2.Timeout(timeout).as_dict()}
    try:
        asked = httpx2.Request(
            request.method, request.url, headers=fields, content=request.body, extensions=limits
        )
        trust = tls_context(ca_file) if asked.url.scheme == "https" else False
        # A bare transport logs no address, and follows no redirect, which would carry a key to another host.
        with (
            httpx2.HTTPTransport(trust, proxy=proxy or None) as transport,
            closing(transport.handle_request(asked)) as reply,
        ):
            for piece in reply.iter_raw():
                body += piece if largest else b""
                if time.monotonic() > deadline:
                    raise TimedOut("timed out")
                if len(body) > largest:
                    raise NoAnswer("its answer did not end")
    except httpx2.TimeoutException as error:
        raise TimedOut("timed out", isinstance(error, httpx2.ReadTimeout)) from error
    except (httpx2.ConnectError, httpx2.ProxyError, OSError) as error:
        raise NoAnswer(str(error).lower(), was_sent=False) from error
    except (httpx2.LocalProtocolError, httpx2.InvalidURL, ValueError, ImportError) as error:
        raise Unsendable("a header, the address or the proxy cannot be used", was_sent=False) from error
    except httpx2.TransportError as error:
        raise NoAnswer("its answer broke off") from error
    headers = Headers.of(
        (name.decode("latin-1"), value.decode("latin-1")) for name, value in reply.headers.raw
    )
    return Response(reply.status_code, headers, (Chunk(bytes(body)),))


@cache
def tls_context(ca_file: str) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(ca_file or certifi.where())
    return context
