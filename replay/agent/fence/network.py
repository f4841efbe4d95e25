"""The calls that name an address. A run reaches Replay and its own servers, and nothing else.

Its servers really listen on a free port of a loopback address of its own, or on a name that nobody can
guess. So runs side by side can all use port 8000, even while a real server does.
"""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import stat
import struct
from functools import partial

from ..attempts import DNS_PORT, Attempts
from .paths import Paths
from .resolving import WORKING_FOLDER, Resolver, open_location
from .tracing import Call, Handler, failure

_AF_UNIX, _NETLINK = 1, 16
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_PROTOCOLS: dict[int, tuple[int, ...]] = {
    **dict.fromkeys(_INTERNET, (0, socket.IPPROTO_TCP, socket.IPPROTO_UDP)),
    _AF_UNIX: (0, 1),
    _NETLINK: (0,),
}
_MAPPED = "::ffff:"
_MOST_ADDRESS_BYTES = 128
_MESSAGE = struct.Struct("QI4xQQ24s")
_UNIX = struct.pack("H", _AF_UNIX)


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _host_and_port(address: bytes) -> tuple[str, int]:
    host = address[4:8] if _family(address) == socket.AF_INET else address[8:24]
    if len(address) < (16 if _family(address) == socket.AF_INET else 24):
        raise failure(errno.EINVAL)
    name = socket.inet_ntop(_family(address), host)
    return name.removeprefix(_MAPPED) if "." in name else name, int.from_bytes(address[2:4], "big")


def _address(family: int, host: str, port: int) -> bytes:
    head = struct.pack("H", family) + port.to_bytes(2, "big")
    if family == socket.AF_INET:
        return head + socket.inet_aton(host) + bytes(8)
    return head + bytes(4) + socket.inet_pton(family, host if ":" in host else _MAPPED + host) + bytes(4)


def _is_datagram(call: Call) -> bool:
    return os.getxattr(f"/proc/{call.pid}/fd/{call.integer(0)}", "system.sockprotoname").startswith(b"UDP")


class Network:
    def __init__(self, paths: Paths, resolver: Resolver, proxy_port: int) -> None:
        """Until the proxy's port is known, the supervisor is alone, and is making the proxy's socket."""
        self._paths, self._resolver, self._proxy_port = paths, resolver, proxy_port
        self.attempts = Attempts([])
        self.attempts.note_server(proxy_port)
        self._host = socket.inet_ntoa(struct.pack("!I", 0x7F400000 | os.getpid()))
        self._ports: dict[tuple[int, int], int] = {}
        """The real port for each family and port."""
        self._asked: dict[int, tuple[str, int]] = {}
        """By real port, the host and port that the agent asked for."""
        self._sockets: dict[bytes | int, bytes] = {}
        """The real address for each abstract name, and for each socket file's inode."""
        self._socket_names: dict[bytes, bytes] = {}
        self._resolvers: set[str] = set()
        """The sockets that are meant for a name server."""

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": self._make,
            "bind": self._bind,
            "connect": self._connect,
            "sendto": self._send_to,
            "sendmsg": self._send_message,
            "sendmmsg": self._send_messages,
            "getsockname": partial(self._tell_name, False),
            "getpeername": partial(self._tell_name, True),
        }

    def server_at(self, port: int) -> tuple[str, int] | None:
        """Where the run's server on that port really is."""
        real = self._ports.get((socket.AF_INET, port)) or self._ports.get((socket.AF_INET6, port))
        return (self._host, real) if real else None

    def _make(self, call: Call) -> None:
        if call.integer(0) not in _PROTOCOLS:
            raise failure(errno.EAFNOSUPPORT)
        if call.integer(2) not in _PROTOCOLS[call.integer(0)]:
            raise failure(errno.EPROTONOSUPPORT)

    def _given(self, call: Call, address: int, size: int) -> bytes:
        if not 0 <= size <= _MOST_ADDRESS_BYTES:
            raise failure(errno.EINVAL)
        return call.read(address, size)

    def _bind(self, call: Call) -> None:
        address = self._given(call, call.arguments[1], call.integer(2))
        if _family(address) in _INTERNET and self._proxy_port:
            address = self._own_port(address)
        elif _family(address) == _AF_UNIX and address[2:]:
            address = self._own_socket(call, address[2:])
        call.arguments[1:3] = call.put(address), len(address)

    def _own_port(self, address: bytes) -> bytes:
        family, (host, port) = _family(address), _host_and_port(address)
        if port == self._proxy_port:
            raise failure(errno.EADDRINUSE)
        real = self._ports.get((family, port)) or self._free_port()
        self._ports[family, port or real] = real
        self._asked[real] = host, port or real
        self.attempts.note_server(port or real)
        return _address(family, self._host, real)

    def _free_port(self) -> int:
        """One that no real server has on all addresses, or it would get the run's traffic."""
        for _ in range(100):
            with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
                stream.bind((self._host, 0))
                port: int = stream.getsockname()[1]
                with contextlib.suppress(OSError):
                    datagrams.bind((self._host, port))
                    if port not in self._asked and port != self._proxy_port:
                        return port
        raise failure(errno.EADDRINUSE)

    def _own_socket(self, call: Call, name: bytes) -> bytes:
        real = _UNIX + b"\0replay-" + os.urandom(16).hex().encode()
        if name.startswith(b"\0"):
            real = self._sockets.setdefault(name, real)
        else:
            name = name.partition(b"\0")[0]
            place = self._resolver.find(call.pid, WORKING_FOLDER, os.fsdecode(name), follow=False)
            if place.mode:
                raise failure(errno.EADDRINUSE)
            location = self._paths.to_create(place)
            os.mknod(location, stat.S_IFSOCK | 0o777)
            self._sockets[os.lstat(location).st_ino] = real
            name += b"\0"
        self._socket_names[real] = _UNIX + name
        return real

    def _connect(self, call: Call) -> None:
        address = self._given(call, call.arguments[1], call.integer(2))
        if _family(address) == socket.AF_UNSPEC:
            return  # This only disconnects.
        if self._is_name_server(call, address):
            self._resolvers.add(open_location(call.pid, call.integer(0)))
            call.result = 0
            return
        address = self._destination(call, address)
        call.arguments[1:3] = call.put(address), len(address)

    def _send_to(self, call: Call) -> None:
        address = self._given(call, call.arguments[4], call.integer(5)) if call.arguments[4] else b""
        self._refuse_question(call, address, call.arguments[1], call.arguments[2])
        if address:
            address = self._destination(call, address)
            call.arguments[4:6] = call.put(address), len(address)

    def _send_message(self, call: Call) -> None:
        name, size, pieces, count, rest = _MESSAGE.unpack(call.read(call.arguments[1], _MESSAGE.size))
        address = self._given(call, name, size) if name else b""
        if count:
            self._refuse_question(call, address, *struct.unpack("qq", call.read(pieces, 16)))
        if address:
            address = self._destination(call, address)
            call.arguments[1] = call.put(_MESSAGE.pack(call.put(address), len(address), pieces, count, rest))

    def _send_messages(self, call: Call) -> None:
        """Only the first is sent, as the kernel too may decide."""
        if not call.integer(2):
            return
        first = call.arguments[1]
        call.become("sendmsg", call.arguments[0], first, call.arguments[3])
        self._send_message(call)

        def count(sent: int) -> int:
            call.write(first + _MESSAGE.size, struct.pack("I", sent))
            return 1

        call.then = count

    def _is_name_server(self, call: Call, address: bytes) -> bool:
        return _family(address) in _INTERNET and _host_and_port(address)[1] == DNS_PORT and _is_datagram(call)

    def _refuse_question(self, call: Call, address: bytes, data: int, size: int) -> None:
        is_connected = self._resolvers and open_location(call.pid, call.integer(0)) in self._resolvers
        if is_connected or self._is_name_server(call, address):
            self.attempts.note_question(call.read(data, max(0, min(size, 512))))
            raise failure(errno.ECONNREFUSED)

    def _destination(self, call: Call, address: bytes) -> bytes:
        family = _family(address)
        if family == _NETLINK and address[4:] == bytes(8):
            return address  # The kernel, which is asked for the machine's own addresses.
        if family == _AF_UNIX:
            return self._socket_at(call, address[2:])
        if family not in _INTERNET:
            raise failure(errno.EAFNOSUPPORT)
        host, port = _host_and_port(address)
        is_datagram = _is_datagram(call)
        if (host, port) == ("127.0.0.1", self._proxy_port) and not is_datagram:
            return address
        if host in ("::1", "::", "0.0.0.0") or host.startswith("127."):
            for each in (family, *_INTERNET):
                if real := self._ports.get((each, port)):
                    return _address(family, self._host, real)
        # A resolver connects a datagram socket to each address, merely to sort them.
        if not is_datagram:
            self.attempts.note_refusal(host, port)
        raise failure(errno.ECONNREFUSED)

    def _socket_at(self, call: Call, name: bytes) -> bytes:
        key: bytes | int | None = name
        if not name.startswith(b"\0"):
            text = os.fsdecode(name.partition(b"\0")[0])
            place = self._resolver.find(call.pid, WORKING_FOLDER, text, follow=True)
            if self._resolver.is_hidden(place.path):
                return _UNIX + os.fsencode(place.path)  # Replay's own, in the mailbox.
            inode = os.lstat(place.location).st_ino
            key = inode if stat.S_ISSOCK(place.mode) and not place.is_real else None
        if key is None or key not in self._sockets:
            raise failure(errno.ECONNREFUSED)
        return self._sockets[key]

    def _tell_name(self, is_peer: bool, call: Call) -> None:
        if not (self._asked or self._socket_names):
            return
        buffer, size_at = call.arguments[1:3]
        room = int.from_bytes(call.read(size_at, 4), "little")

        def correct(result: int) -> int:
            size = int.from_bytes(call.read(size_at, 4), "little")
            if size <= room:
                name = self._as_asked(call.read(buffer, size), is_peer)
                call.write(buffer, name[:room])
                call.write(size_at, struct.pack("I", len(name)))
            return result

        call.then = correct

    def _as_asked(self, address: bytes, is_peer: bool) -> bytes:
        family = _family(address)
        if family not in _INTERNET:
            return self._socket_names.get(address, address)
        host, real = _host_and_port(address)
        if host != self._host or real not in self._asked:
            return address
        host, port = self._asked[real]
        if is_peer or (":" in host) != (family == socket.AF_INET6):
            host = "127.0.0.1" if family == socket.AF_INET else "::1"
        return _address(family, host, port)
