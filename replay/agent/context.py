"""While a service is recorded: each of its requests says which inbound request it is made for.

The recorder puts a number on the inbound request, and takes it off the outbound ones again.
"""

from __future__ import annotations

import functools
from contextvars import ContextVar

from .clients import _around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

HEADER = "Replay-Context"
_RAW, _WSGI = HEADER.lower().encode(), "HTTP_REPLAY_CONTEXT"
_current: ContextVar[str] = ContextVar("replay_context", default="")


def _enter(number: str | None) -> None:
    _current.set(number if number and number.isascii() and number.isdigit() else "")


def _enter_asgi(headers: Iterable[tuple[bytes, bytes]]) -> None:
    _enter(next((value.decode("latin-1") for name, value in headers if name == _RAW), ""))


def follow_uvicorn(protocol: Any) -> None:
    @_around(protocol.RequestResponseCycle, "run_asgi")
    async def _(run: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        _enter_asgi(self.scope.get("headers", ()))
        return await run(self, *args, **kwargs)


def follow_starlette(applications: Any) -> None:
    @_around(applications.Starlette, "__call__")
    async def _(call: Any, self: Any, scope: Any, *args: Any, **kwargs: Any) -> Any:
        _enter_asgi(scope.get("headers", ()))
        return await call(self, scope, *args, **kwargs)


def follow_flask(app: Any) -> None:
    @_around(app.Flask, "wsgi_app")
    def _(call: Any, self: Any, environ: Any, *args: Any, **kwargs: Any) -> Any:
        _enter(environ.get(_WSGI))
        return call(self, environ, *args, **kwargs)


def follow_django(wsgi: Any) -> None:
    @_around(wsgi.WSGIHandler, "__call__")
    def _(call: Any, self: Any, environ: Any, *args: Any, **kwargs: Any) -> Any:
        _enter(environ.get(_WSGI))
        return call(self, environ, *args, **kwargs)


def follow_http_server(server: Any) -> None:
    @_around(server.BaseHTTPRequestHandler, "parse_request")
    def _(parse: Any, self: Any) -> Any:
        is_good = parse(self)
        _enter(self.headers.get(HEADER) if is_good else "")
        return is_good


def follow_aiohttp_server(web_app: Any) -> None:
    @_around(web_app.Application, "_handle")
    async def _(handle: Any, self: Any, request: Any) -> Any:
        _enter(request.headers.get(HEADER))
        return await handle(self, request)


def _carried(work: Callable[..., Any]) -> Callable[..., Any]:
    """Only our own variable goes to the other thread, so that the service behaves as it always does."""
    number = _current.get()

    @functools.wraps(work)
    def carrying(*args: Any, **kwargs: Any) -> Any:
        token = _current.set(number)
        try:
            return work(*args, **kwargs)
        finally:
            _current.reset(token)

    return carrying


def follow_threads(threading: Any) -> None:
    @_around(threading.Thread, "start")
    def _(start: Any, self: Any) -> Any:
        if _current.get():
            self.run = _carried(self.run)
        return start(self)


def follow_pools(thread: Any) -> None:
    @_around(thread.ThreadPoolExecutor, "submit")
    def _(submit: Any, self: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(self, _carried(work), *args, **kwargs)


def mark_http_client(client: Any) -> None:
    @_around(client.HTTPConnection, "putrequest")
    def _(put: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        put(self, *args, **kwargs)
        if number := _current.get():
            self.putheader(HEADER, number)


def mark_httpcore(httpcore: Any) -> None:
    def mark(request: Any) -> Any:
        if number := _current.get():
            request.headers = [*(each for each in request.headers if each[0].lower() != _RAW)]
            request.headers.append((_RAW, number.encode()))
        return request

    @_around(httpcore.ConnectionPool, "handle_request")
    def _(handle: Any, self: Any, request: Any) -> Any:
        return handle(self, mark(request))

    @_around(httpcore.AsyncConnectionPool, "handle_async_request")
    async def _(handle: Any, self: Any, request: Any) -> Any:
        return await handle(self, mark(request))


def mark_aiohttp(client: Any) -> None:
    @_around(client.ClientSession, "_prepare_headers")
    def _(prepare: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        headers = prepare(self, *args, **kwargs)
        if number := _current.get():
            headers[HEADER] = number
        return headers


PATCHES: dict[str, Callable[[Any], None]] = {
    "uvicorn.protocols.http.h11_impl": follow_uvicorn,
    "uvicorn.protocols.http.httptools_impl": follow_uvicorn,
    "starlette.applications": follow_starlette,
    "flask.app": follow_flask,
    "django.core.handlers.wsgi": follow_django,
    "http.server": follow_http_server,
    "aiohttp.web_app": follow_aiohttp_server,
    "threading": follow_threads,
    "concurrent.futures.thread": follow_pools,
    "http.client": mark_http_client,
    "httpcore": mark_httpcore,
    "httpcore2": mark_httpcore,
    "aiohttp.client": mark_aiohttp,
}
