"""Live faults inside a mitmdump that the user started."""

# mypy: allow-untyped-calls

import logging
import os
from collections.abc import Sequence

from mitmproxy import addonmanager, connection, ctx
from mitmproxy.proxy.mode_specs import ProxyMode, ReverseMode

from replay.errors import ReplayError
from replay.runner.proxy.recording.engine import listening_ports
from replay.runner.proxy.recording.quirks import HaltingRequests
from replay.staging.control.access import Access, is_loopback
from replay.staging.live.operation import Operation
from replay.staging.live.service import LiveService, ProxyPlan
from replay.staging.outbound import Address
from replay.traffic.text import printable

_log = logging.getLogger(__name__)


class InjectScript:
    def __init__(self) -> None:
        self.addons: list[object] = []
        self._operation: Operation | None = None

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("replay_rules", str, "", "The rules file.")
        loader.add_option("replay_allow_host", Sequence[str], [], "A host that faults may touch.")
        loader.add_option("replay_control_port", int, 0, "The control port; by default a free one.")
        loader.add_option("replay_policy", Sequence[str], [], "A policy file to enforce.")
        loader.add_option("replay_audit", str, "", "The file to which policy decisions are appended.")

    def running(self) -> None:
        try:
            if (operation := self._open()) and (ports := listening_ports()):
                operation.start(next(iter(ports.values())), _tell)
        except ReplayError as error:
            # An error that is logged during startup makes mitmdump exit.
            _log.error("%s", printable(str(error)))

    def client_connected(self, client: connection.Client) -> None:
        """mitmdump accepts connections a moment before `running`, and they must not pass unchecked."""
        try:
            self._open()
        except ReplayError as error:
            client.error = str(error)

    def done(self) -> None:
        if self._operation:
            self._operation.close()

    def _open(self) -> Operation:
        if self._operation is None:
            self._operation = Operation(LiveService(_plan(), _tell))
            ctx.options.update(**self._operation.proxy_options())
            self.addons += [HaltingRequests(), self._operation]
            for addon in self.addons:
                ctx.master.addons.register(addon)
        return self._operation


def _plan() -> ProxyPlan:
    options = ctx.options
    modes = [ProxyMode.parse(spec) for spec in options.mode]
    hosts = [mode.listen_host(options.listen_host) for mode in modes]
    reversed_to = [Address("", *mode.address).authority for mode in modes if isinstance(mode, ReverseMode)]
    try:
        access = Access.from_environment(next((host for host in hosts if not is_loopback(host)), hosts[0]))
    except ReplayError as error:
        raise ReplayError(f"{error} To stay on this machine, pass --listen-host 127.0.0.1.") from error
    return ProxyPlan(
        access=access,
        port=modes[0].listen_port(options.listen_port) or 0,
        control_port=options.replay_control_port,
        rules=os.path.expanduser(options.replay_rules) or None,
        allowed_hosts=(*options.replay_allow_host, *reversed_to),
        policies=[os.path.expanduser(path) for path in options.replay_policy],
        audit=os.path.expanduser(options.replay_audit) or None,
    )


def _tell(message: str) -> None:
    _log.info("%s", printable(message))
