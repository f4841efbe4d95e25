"""One HTTP request to a real model: the agent's, or a judge."""

import asyncio
import ssl
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cache
from urllib.parse import urlsplit

from replay.model.http import Chunk, Headers, Request, Response
from replay.model.limits import MIB
from replay.wire.compression import BodyTooLarge
from replay.wire.transfer import plain_response

_PATIENCE = 600.0
_LARGEST_ANSWER = 32 * MIB
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class NoAnswer(Exception):
    """The message says why."""

    def __init__(self, reason: str, was_sent: bool) -> None:
        super().__init__(reason)
        self.was_sent = was_sent


def is_plain_address(url: str) -> bool:
    """Whether it can be a base URL: one with no user, password or query that could hold a key."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_web and url.isprintable() and not set("@?# ") & set(url)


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


def post(
    request: Request, env: Mapping[str, str], patience: float = _PATIENCE, largest: int = _LARGEST_ANSWER
) -> Response:
    """The whole response, within `patience` seconds and `largest` bytes."""
    import urllib.request as web
    from http.client import HTTPException
    from urllib.error import URLError

    # No handler for redirects, which would carry the request and its key to another host.
    opener = web.OpenerDirector()
    opener.add_handler(web.ProxyHandler({} if request.address.hostname in _LOOPBACK else None))
    opener.add_handler(web.HTTPHandler())
    deadline, was_sent = time.monotonic() + patience, True
    try:
        if request.address.scheme == "https":
            opener.add_handler(web.HTTPSHandler(context=_tls_context(env.get("SSL_CERT_FILE", ""))))
        asked = web.Request(request.url, request.body, dict(request.headers.fields))
        with opener.open(asked, timeout=patience) as reply:
            body = bytearray()
            while piece := reply.read1(MIB):
                body += piece
                if len(body) > largest or time.monotonic() > deadline:
                    raise NoAnswer("its answer did not end", was_sent)
            if reply.length:
                raise NoAnswer("its answer broke off", was_sent)
            response = Response(reply.status, Headers.of(reply.headers.items()), (Chunk(bytes(body)),))
        return plain_response(response, request.method)
    except URLError as error:
        raise NoAnswer(str(error.reason), was_sent=False) from error
    except ValueError as error:
        # Its own message would quote the header, which may be the key.
        raise NoAnswer("the request has a header or an address that HTTP does not allow", False) from error
    except (OSError, HTTPException, BodyTooLarge) as error:
        raise NoAnswer(type(error).__name__, was_sent) from error


@cache
def _tls_context(ca_file: str) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(ca_file or certifi.where())
    return context
