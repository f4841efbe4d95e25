"""Patches for HTTP clients, applied as each is imported.

Each changes only where a client's connection goes, so sockets that are not HTTP are left alone.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import sys

from .tunnel import Proxy, open_async_tunnel, open_tunnel, tunnelled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a method by the decorated function, which gets the original as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def plain(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        # Tracers look at whether a method is a coroutine function.
        @functools.wraps(original)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(original, *args, **kwargs)

        is_coroutine = wrapper.__code__.co_flags & 0x80
        setattr(owner, name, awaited if is_coroutine else plain)

    return replace


def trust(context: Any, ca_file: str) -> None:
    if not getattr(context, "_trusts_replay", False):
        context._trusts_replay = True
        with contextlib.suppress(OSError):
            # The built-in method, which neither a library nor the fork server has replaced.
            sys.modules["_ssl"]._SSLContext.load_verify_locations(context, ca_file)


def trust_authority(ssl: Any, proxy: Proxy) -> None:
    """Add our CA to each client context as it is first used, whatever roots it was built from."""

    def trusting(original: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        position = 1 if original.__name__ == "wrap_socket" else 2
        server_side = kwargs.get("server_side") or any(args[position : position + 1])
        if not server_side:
            trust(context, proxy.ca_file)
        return original(context, *args, **kwargs)

    _around(ssl.SSLContext, "wrap_socket")(trusting)
    _around(ssl.SSLContext, "wrap_bio")(trusting)


def route_http_client(client: Any, proxy: Proxy) -> None:
    @_around(client.HTTPConnection, "connect")
    def _(connect: Any, self: Any) -> Any:
        if self._tunnel_host or proxy.is_at(self.host, self.port):
            return connect(self)
        create = self._create_connection
        self._create_connection = lambda address, timeout, *_: tunnelled(
            create(proxy.address, timeout), *address
        )
        try:
            return connect(self)
        finally:
            self._create_connection = create


def route_urllib3(connection: Any, proxy: Proxy) -> None:
    @_around(connection.HTTPConnection, "_new_conn")
    def _(new_conn: Any, self: Any) -> Any:
        if getattr(self, "proxy", None) or proxy.is_at(self.host, self.port):
            return new_conn(self)
        to_proxy = copy.copy(self)
        to_proxy.host, to_proxy.port = proxy.address
        to_proxy.source_address = None
        sock = new_conn(to_proxy)
        try:
            return tunnelled(sock, self.host, self.port)
        except OSError as error:
            raise connection.NewConnectionError(
                self, f"Failed to establish a new connection: {error}"
            ) from error


class _Backend:
    """An httpcore network backend whose TCP connections are tunnels."""

    def __init__(self, inner: Any, proxy: Proxy, connect_error: type[Exception]) -> None:
        self._inner = inner
        self._proxy = proxy
        self._connect_error = connect_error

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)


class _SyncBackend(_Backend):
    def connect_tcp(self, host: str, port: int, timeout: float | None = None, **options: Any) -> Any:
        options["local_address"] = None
        stream = self._inner.connect_tcp(*self._proxy.address, timeout=timeout, **options)
        if self._proxy.is_at(host, port):
            return stream
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(stream.close)
            try:
                open_tunnel(
                    host, port, lambda data: stream.write(data, timeout), lambda n: stream.read(n, timeout)
                )
            except OSError as error:
                raise self._connect_error(error) from error
            on_failure.pop_all()
        return stream


class _AsyncBackend(_Backend):
    async def connect_tcp(self, host: str, port: int, timeout: float | None = None, **options: Any) -> Any:
        options["local_address"] = None
        stream = await self._inner.connect_tcp(*self._proxy.address, timeout=timeout, **options)
        if self._proxy.is_at(host, port):
            return stream
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.push_async_callback(stream.aclose)
            try:
                await open_async_tunnel(
                    host, port, lambda data: stream.write(data, timeout), lambda n: stream.read(n, timeout)
                )
            except OSError as error:
                raise self._connect_error(error) from error
            on_failure.pop_all()
        return stream


def route_httpcore(httpcore: Any, proxy: Proxy) -> None:
    def route(pool: Any, backend: type[_Backend]) -> None:
        @_around(pool, "__init__")
        def _(init: Any, self: Any, *args: Any, **kwargs: Any) -> None:
            init(self, *args, **kwargs)
            has_proxy = getattr(self, "_proxy", None) or type(self).__name__.endswith("Proxy")
            if not has_proxy and hasattr(self, "_network_backend"):
                self._network_backend = backend(self._network_backend, proxy, httpcore.ConnectError)

    for name, backend in (("ConnectionPool", _SyncBackend), ("AsyncConnectionPool", _AsyncBackend)):
        route(getattr(httpcore, name, None), backend)


def route_aiohttp(client: Any, proxy: Proxy) -> None:
    @_around(client.ClientSession, "_request")
    async def _(request: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        has_proxy = kwargs.get("proxy") or getattr(self, "_default_proxy", None)
        if not has_proxy and isinstance(self.connector, client.TCPConnector):
            kwargs["proxy"] = proxy.url
        return await request(self, *args, **kwargs)


def route_async_websockets(_client: Any, proxy: Proxy) -> None:
    """For the legacy client, releases before 15, and `proxy=None`. The rest read the proxy variables."""
    import asyncio
    import socket

    @_around(asyncio.BaseEventLoop, "create_connection")
    async def _(
        create: Any, loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
    ) -> Any:
        maker = getattr(getattr(protocol_factory, "func", protocol_factory), "__module__", None) or ""
        if not maker.startswith("websockets.") or host is None or proxy.is_at(host, port):
            return await create(loop, protocol_factory, host, port, **options)
        if options.get("ssl"):
            options.setdefault("server_hostname", host)
        with contextlib.ExitStack() as on_failure:
            sock = on_failure.enter_context(socket.socket())
            sock.setblocking(False)
            await loop.sock_connect(sock, proxy.address)
            await open_async_tunnel(
                host,
                port,
                functools.partial(loop.sock_sendall, sock),
                functools.partial(loop.sock_recv, sock),
            )
            on_failure.pop_all()
        return await create(loop, protocol_factory, **{**options, "sock": sock})


def route_sync_websockets(client: Any, proxy: Proxy) -> None:
    import socket

    def create_connection(address: tuple[str, int], *args: Any, **kwargs: Any) -> socket.socket:
        sock = socket.create_connection(proxy.address, *args, **kwargs)
        return sock if proxy.is_at(*address) else tunnelled(sock, *address)

    client.socket = type(sys)("socket")
    vars(client.socket).update(vars(socket), create_connection=create_connection)
