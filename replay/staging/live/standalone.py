"""`replay proxy`: its listeners, and its life from start to signal."""

# mypy: allow-untyped-calls

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from mitmproxy.exceptions import OptionsError

from replay.errors import ReplayError
from replay.runner.proxy.authority import Authority
from replay.runner.proxy.recording.engine import Crashes, engine, listening_ports
from replay.runner.proxy.recording.route import Route
from replay.runner.proxy.recording.troubles import Troubles
from replay.staging.control.access import is_loopback, url_of
from replay.staging.live.ingress import upstream_at
from replay.staging.live.operation import Operation
from replay.staging.live.service import LiveService, ProxyPlan
from replay.staging.outbound import Address
from replay.store.files import explained
from replay.traffic.collector import settle_collector


def run_proxy(plan: ProxyPlan, tell: Callable[[str], None]) -> None:
    """Returns after SIGINT or SIGTERM, once every open run is dealt with."""
    reverse = upstream_at(plan.reverse) if plan.reverse else None
    if reverse:
        plan = replace(plan, allowed_hosts=(*plan.allowed_hosts, reverse.authority))
    route = _without_itself(Route.of(os.environ, plan.upstream_ca), plan.port)
    operation = Operation(LiveService(plan, tell))
    ingress, host = operation.ingress, plan.access.host
    modes = [_mode(reverse, host, plan.port)]
    if reverse:
        ingress.upstreams[modes[0]] = reverse
    if plan.inbound:
        agent = upstream_at(plan.inbound)
        modes.append(_mode(agent, host, plan.inbound_port or _free_port(host)))
        ingress.inbound_mode, ingress.upstreams[modes[1]] = modes[1], agent
    with closing(operation):
        # Not asyncio.run, which would wait for every open connection and name lookup.
        asyncio.new_event_loop().run_until_complete(_serve(operation, modes, route, tell))


async def _serve(operation: Operation, modes: list[str], route: Route, tell: Callable[[str], None]) -> None:
    authority, service, startup = Authority.load(), operation.service, _Startup()
    with engine(authority.folder, route, Troubles(service.notice), operation, startup) as master:
        try:
            master.options.update(mode=modes, **operation.proxy_options())
        except OptionsError as error:
            raise ReplayError(f"the proxy cannot start: {error}") from error
        logging.getLogger().addHandler(Crashes(lambda reason: service.notice(f"{reason}.")))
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
            settle_collector()
        except ReplayError:
            master.shutdown()
            raise
        finally:
            await serving


def _mode(upstream: Address | None, host: str, port: int) -> str:
    # The ingress sets the scheme: for https, mitmproxy would listen on UDP too.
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
