"""`replay proxy`: mitmproxy with none but the addons that it needs."""

# mypy: allow-untyped-calls

import asyncio
import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.exceptions import OptionsError
from mitmproxy.master import Master
from mitmproxy.options import Options

from replay.errors import ReplayError
from replay.proxy.authority import Authority
from replay.proxy.recording.chain import ProxyChain
from replay.proxy.recording.route import Route
from replay.proxy.recording.troubles import Troubles
from replay.staging.control.access import is_loopback, url_of
from replay.staging.live.doorway import Upstream
from replay.staging.live.operation import Operation, listening_ports
from replay.staging.live.service import LiveService, ProxyPlan
from replay.store.files import explained

# How long traffic can be kept waiting by the thread that summarises runs. Python's default is 5 ms.
_THREAD_TURN_SECONDS = 0.0002


@dataclass(frozen=True)
class Ways:
    """Where traffic is sent on to."""

    reverse: str | None = None
    inbound: str | None = None
    inbound_port: int = 0
    upstream_ca: str | None = None


def run_proxy(plan: ProxyPlan, ways: Ways, tell: Callable[[str], None]) -> None:
    """Returns after SIGINT or SIGTERM, once every open run is dealt with."""
    reverse = Upstream.of(ways.reverse) if ways.reverse else None
    if reverse:
        plan = replace(plan, allowed_hosts=(*plan.allowed_hosts, reverse.authority))
    route = _without_itself(Route.of(os.environ, ways.upstream_ca), plan.port)
    operation = Operation(LiveService(plan, tell))
    doorway, host = operation.doorway, plan.access.host
    modes = [_mode(reverse, host, plan.port)]
    if reverse:
        doorway.upstreams[modes[0]] = reverse
    if ways.inbound:
        agent = Upstream.of(ways.inbound)
        modes.append(_mode(agent, host, ways.inbound_port or _free_port(host)))
        doorway.inbound_mode, doorway.upstreams[modes[1]] = modes[1], agent
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    with ExitStack() as stack:
        with explained("write", "a temporary file"):
            roots = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-"))) / "roots.pem"
            roots.write_bytes(route.roots)
        stack.callback(operation.close)
        # Not asyncio.run, which would wait for every open connection and name lookup.
        asyncio.new_event_loop().run_until_complete(_serve(operation, modes, route, roots, tell))


async def _serve(
    operation: Operation, modes: list[str], route: Route, roots: Path, tell: Callable[[str], None]
) -> None:
    authority, service = Authority.load(), operation.service
    master = Master(Options(confdir=str(authority.folder)))
    master.addons.add(
        core.Core(),
        disable_h2c.DisableH2C(),
        proxyserver.Proxyserver(),
        next_layer.NextLayer(),
        tlsconfig.TlsConfig(),
    )
    startup = _Startup()
    master.addons.add(*operation.hooks, _Troubles(service.notice), startup)
    if route.proxies:
        master.addons.add(ProxyChain(route))
    try:
        master.options.update(
            mode=modes,
            ssl_verify_upstream_trusted_ca=str(roots),
            ssl_verify_upstream_trusted_confdir=route.roots_folder,
            **operation.proxy_options(),
        )
    except OptionsError as error:
        raise ReplayError(f"the proxy cannot start: {error}") from error
    logging.getLogger().addHandler(_Crashes(service.notice))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: master.shutdown())
    serving = asyncio.create_task(master.run())
    await asyncio.wait([serving, startup.is_up], return_when=asyncio.FIRST_COMPLETED)
    try:
        ports = listening_ports()
        if missing := [mode.rpartition("@")[2] for mode in modes if mode not in ports]:
            raise ReplayError(f"cannot listen on {missing[0]}. Is the port in use? Choose another.")
        if len(modes) > 1:
            tell(f"Requests to the agent go to {url_of(service.plan.access.host, ports[modes[1]])}")
        if modes[0].startswith("regular"):
            tell(f"For HTTPS, the agent must trust {authority.bundle_file()}")
        operation.start(ports[modes[0]], tell)
    except ReplayError:
        master.shutdown()
        raise
    finally:
        await serving


def _mode(upstream: Upstream | None, host: str, port: int) -> str:
    # The doorway sets the scheme: for https, mitmproxy would listen on UDP too.
    return f"{f'reverse:http://{upstream.authority}' if upstream else 'regular'}@{host}:{port}"


def _free_port(host: str) -> int:
    """mitmproxy takes two listeners on port 0 for a clash."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with explained("listen on", host), socket.create_server((host, 0), family=family) as probe:
        return int(probe.getsockname()[1])


def _without_itself(route: Route, port: int) -> Route:
    """The proxy may well be started from a shell whose variables point at it."""
    others = {
        key: each for key, each in route.proxies.items() if each.port != port or not is_loopback(each.host)
    }
    return replace(route, proxies=others)


class _Startup:
    def __init__(self) -> None:
        self.is_up: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def running(self) -> None:
        self.is_up.set_result(None)


class _Troubles(Troubles):
    """Says at once why traffic did not get through, since there is no end at which to."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        super().__init__()
        self._notice = notice

    def _note(self, note: str) -> None:
        self._notice(note)


class _Crashes(logging.Handler):
    def __init__(self, notice: Callable[[str], None]) -> None:
        super().__init__(logging.ERROR)
        self._notice = notice

    def emit(self, record: logging.LogRecord) -> None:
        # The text could quote traffic that has not been redacted.
        if record.exc_info and record.exc_info[0]:
            self._notice(f"Replay could not handle a request ({record.exc_info[0].__name__}).")
