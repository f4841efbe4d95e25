"""The addon that runs the live proxy's other parts for as long as mitmproxy runs."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

from replay.runner.proxy.recording.durable import Holding
from replay.runner.proxy.recording.quirks import PROXY_OPTIONS
from replay.staging.control.access import url_of
from replay.staging.control.server import control_port
from replay.staging.live.addon import LiveTraffic
from replay.staging.live.clients import Clients
from replay.staging.live.ingress import Ingress
from replay.staging.live.service import LiveService
from replay.traffic.limits import MAX_BODY_BYTES

_TICK_SECONDS = 0.2


class Operation:
    def __init__(self, service: LiveService) -> None:
        self.service = service
        self.ingress, clients = Ingress(service.plan.access), Clients()
        self._traffic = LiveTraffic(service, self.ingress, clients)
        self.addons = [self.ingress, clients, self._traffic]
        if service.drafts:
            self.addons.append(Holding(self._traffic.arrived, service.drafts.written))
        self._stack = ExitStack()
        self._stack.callback(service.close)

    def proxy_options(self) -> dict[str, object]:
        options = dict(PROXY_OPTIONS)
        if self.service.plan.access.token or self.service.enforcement:
            # What is not HTTP can show no token, and unclear framing could hide one request in another.
            options |= {"rawtcp": False, "validate_inbound_headers": True}
        if self.service.enforcement:
            # What is not read whole cannot be decided.
            options |= {"stream_large_bodies": None, "body_size_limit": str(MAX_BODY_BYTES)}
        return options

    def start(self, port: int, tell: Callable[[str], None]) -> None:
        """Once mitmproxy listens on the port."""
        service, access = self.service, self.service.plan.access
        service.url = url_of(access.host, port)
        control = self._stack.enter_context(control_port(service, access, service.plan.control_port))
        self._traffic.control_port = int(control.rpartition(":")[2])
        self._stack.callback(asyncio.create_task(self._keep_ticking()).cancel)
        for fault in service.active_faults.listed():
            order = fault.order
            limits = f"{order.scope}, for {order.expires:g} s, at most {order.budget:,} times"
            tell(f"Fault {fault.id}: {order.spec} ({limits})")
        if service.active_faults.stopped:
            tell("Faults are stopped here. `replay control resume` allows them again.")
        elif not service.hosts.patterns and service.active_faults.listed():
            tell("No host is listed, so a fault reaches only loopback and the hosts that it names.")
        tell(f"Proxy at {service.url}, dashboard and control at {control}")

    def close(self) -> None:
        self._stack.close()

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.service.tick()
