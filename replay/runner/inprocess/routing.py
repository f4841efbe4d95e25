"""Sends this process's TCP connections to Replay, for as long as a block of code runs.

It is done at the socket and not by proxy variables, which a client reads once, when it is built. One built
before the block would go to the real upstream, and one built inside it would keep a dead proxy for good.
"""

import errno
import inspect
import ipaddress
import os
import socket
import ssl
import subprocess
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from replay.agent.clients import trust_authority
from replay.agent.tool import Run
from replay.agent.tunnel import Proxy, open_tunnel
from replay.errors import ReplayError
from replay.runner.environment import PROXY_VARIABLES, agent_environment

# A reserved block, which no network routes. No name is looked up, so replay needs no DNS.
_FIRST_STAND_IN = ipaddress.IPv4Address("240.0.0.1")
_TUNNEL_SECONDS = 30.0
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_stand_ins: dict[str, str] = {}
_hosts: dict[str, str] = {}
_naming, _routing = threading.Lock(), threading.Lock()


@contextmanager
def routed(run: Run, ca_file: Path, service_ports: Collection[int]) -> Iterator[None]:
    """Covers every thread, and the processes that `subprocess` starts. Services are reached directly."""
    if not _routing.acquire(blocking=False):
        raise ReplayError("only one agent at a time can run inside this process. Run the others as commands.")
    proxy = Proxy(run.port, str(ca_file))
    variables = {
        "REPLAY_PROXY_PORT": str(run.port),
        "REPLAY_RECORDING_PORT": str(run.port) if run.is_recording else "",
    }
    with ExitStack() as stack:
        stack.callback(_routing.release)
        stack.enter_context(patch.dict(os.environ, variables))
        for name in [name for name in os.environ if name.upper() in PROXY_VARIABLES]:
            del os.environ[name]
        connect = _tunnelling_connect(proxy, service_ports)
        for owner, name, value in (
            (socket, "getaddrinfo", partial(_look_up, socket.getaddrinfo)),
            (socket.socket, "connect", connect),
            (socket.socket, "connect_ex", lambda sock, address: _errno_of(connect, sock, address)),
            (subprocess.Popen, "__init__", _proxied_popen(run.port, ca_file, variables)),
            # Patched with themselves, so that what `trust_authority` does to them is undone.
            (ssl.SSLContext, "wrap_socket", ssl.SSLContext.wrap_socket),
            (ssl.SSLContext, "wrap_bio", ssl.SSLContext.wrap_bio),
        ):
            stack.enter_context(patch.object(owner, name, value))
        trust_authority(ssl, proxy)
        yield


def _look_up(
    real: Any, host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
) -> Any:
    name = host.decode("ascii") if isinstance(host, bytes) else host
    if not name or flags & socket.AI_PASSIVE or _is_address(name):
        return real(host, port, family, type, proto, flags)
    with _naming:
        address = _stand_ins.setdefault(name, str(_FIRST_STAND_IN + len(_stand_ins)))
        _hosts[address] = name
    return real(address, port, socket.AF_INET, type, proto, socket.AI_NUMERICHOST)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _tunnelling_connect(proxy: Proxy, service_ports: Collection[int]) -> Any:
    plain = socket.socket.connect

    def connect(sock: socket.socket, address: Any) -> None:
        is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM
        if not is_tcp or proxy.is_at(*address[:2]):
            return plain(sock, address)
        host, port = _hosts.get(address[0], address[0]), address[1]
        if port in service_ports and host in _THIS_MACHINE:
            return plain(sock, (host, *address[1:]))
        timeout = sock.gettimeout()
        # Even an event loop may block here, since Replay answers from another thread or process.
        sock.settimeout(_TUNNEL_SECONDS)
        try:
            plain(
                sock,
                proxy.address if sock.family == socket.AF_INET else ("::ffff:127.0.0.1", proxy.address[1]),
            )
            write, read = partial(socket.socket.sendall, sock), partial(socket.socket.recv, sock)
            return open_tunnel(host, port, write, read)
        finally:
            sock.settimeout(timeout)

    return connect


def _errno_of(connect: Any, sock: socket.socket, address: Any) -> int:
    try:
        connect(sock, address)
    except OSError as error:
        return error.errno or errno.ECONNREFUSED
    return 0


def _proxied_popen(port: int, ca_file: Path, variables: dict[str, str]) -> Any:
    plain = subprocess.Popen.__init__
    signature = inspect.signature(plain)

    def start(*args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        given = call.arguments.get("env")
        base = os.environ if given is None else {os.fsdecode(k): os.fsdecode(v) for k, v in given.items()}
        call.arguments["env"] = agent_environment(base, port, ca_file) | variables
        plain(*call.args, **call.kwargs)

    return start
