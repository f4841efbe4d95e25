"""mitmproxy as `replay record` and `replay proxy` run it: with none but the addons that they need."""

# mypy: allow-untyped-calls

import contextlib
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master
from mitmproxy.options import Options

from replay.runner.proxy.recording.chain import ProxyChain
from replay.runner.proxy.recording.quirks import HaltingRequests
from replay.runner.proxy.recording.route import Route
from replay.store.files import explained

# How long traffic can be kept waiting by the thread that redacts and writes. Python's default is 5 ms.
_THREAD_TURN_SECONDS = 0.0002


class _Basics:
    """As one addon, since mitmproxy spends time on each of its addons at every event."""

    def __init__(self) -> None:
        self.addons = [
            core.Core(),
            disable_h2c.DisableH2C(),
            proxyserver.Proxyserver(),
            HaltingRequests(),
            next_layer.NextLayer(),
            tlsconfig.TlsConfig(),
        ]


@contextlib.contextmanager
def engine(authority: Path, route: Route, *addons: object) -> Iterator[Master]:
    """To be entered in the event loop that is to run it."""
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    with contextlib.ExitStack() as stack:
        with explained("write", "a temporary file"):
            roots = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-"))) / "roots.pem"
            roots.write_bytes(route.roots)
        master = Master(Options(confdir=str(authority), listen_host="127.0.0.1", listen_port=0))
        master.addons.add(_Basics(), *addons, *([ProxyChain(route)] if route.proxies else []))
        master.options.update(
            ssl_verify_upstream_trusted_ca=str(roots), ssl_verify_upstream_trusted_confdir=route.roots_folder
        )
        yield master


def listening_ports() -> dict[str, int]:
    """By mitmproxy's mode. One that could not listen is missing."""
    servers = ctx.master.addons.get("proxyserver").servers
    return {each.mode.full_spec: each.listen_addrs[0][1] for each in servers if each.listen_addrs}


class Crashes(logging.Handler):
    """mitmproxy logs an exception and carries on, which leaves a gap, and a client waiting for ever."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__(logging.ERROR)
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        if not (record.exc_info and record.exc_info[0]):
            return
        # The text could quote traffic that has not been redacted.
        self._tell(f"mitmproxy could not handle the traffic ({record.exc_info[0].__name__})")
        if peer := getattr(record, "client", None):
            for each in ctx.master.addons.get("proxyserver").connections.values():
                if each.client.peername == peer and each.client in each.transports:
                    each.close_connection(each.client)
