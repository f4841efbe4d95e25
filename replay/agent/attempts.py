"""What the agent tried to reach from inside its namespace, read from loopback's own packets.

This works for any program. A refused connection shows as a reset, and a name as a DNS question.
"""

from __future__ import annotations

import ctypes
import socket
import struct

MAX_BLOCKED = 100
_SO_ATTACH_FILTER = 26
_RESET_ACK, _SYN_ACK = 0x14, 0x12
DNS_PORT = 53
_BATCH = 1024

# Classic BPF, so that the agent's ordinary traffic never wakes the supervisor.
_SKIP_IPV4_HEADER = (0xB1, 0, 0, 0)
_KEEP_ELSE_DROP = [(0x06, 0, 0, 1024), (0x06, 0, 0, 0)]
_SYN_OR_RESET = [(0x50, 0, 0, 13), (0x45, 0, 1, 0x06), *_KEEP_ELSE_DROP]
_TO_DNS = [(0x48, 0, 0, 2), (0x15, 0, 1, DNS_PORT), *_KEEP_ELSE_DROP]


def open_taps() -> list[socket.socket]:
    """Only inside a namespace of our own: anywhere else they would see other programs' packets."""
    taps = []
    for family, start in ((socket.AF_INET, [_SKIP_IPV4_HEADER]), (socket.AF_INET6, [])):
        for protocol, test in ((socket.IPPROTO_TCP, _SYN_OR_RESET), (socket.IPPROTO_UDP, _TO_DNS)):
            try:
                taps.append(_tap(family, protocol, start + test))
            except OSError:
                continue  # No IPv6, or no raw sockets. The agent is contained all the same.
    return taps


class Attempts:
    def __init__(self, taps: list[socket.socket]) -> None:
        self._taps = taps
        for tap in taps:
            tap.setblocking(False)
        self._refused: set[tuple[str, int]] = set()
        self._served_ports: set[int] = set()
        self._names: set[str] = set()

    def read(self, tap: socket.socket) -> None:
        for _ in range(_BATCH):
            try:
                packet, sender = tap.recvfrom(1024)
            except BlockingIOError:
                return
            if tap.family == socket.AF_INET:
                packet = packet[(packet[0] & 15) * 4 :]
            if tap.proto == socket.IPPROTO_TCP:
                self._segment(sender[0], packet)
            else:
                self.note_question(packet[8:])

    def note_question(self, message: bytes) -> None:
        if len(self._names) < MAX_BLOCKED:
            self._names.add(question(message))

    def note_server(self, port: int) -> None:
        self._served_ports.add(port)

    def note_refusal(self, host: str, port: int) -> None:
        if port != DNS_PORT and len(self._refused) < MAX_BLOCKED:
            self._refused.add((host, port))

    def take(self) -> list[str]:
        """The addresses since the last call, sorted."""
        for tap in self._taps:
            self.read(tap)
        # An agent may poll a server of its own until it is up, and `localhost` is tried on two addresses.
        refused = {
            ("127.0.0.1" if host == "::1" and ("127.0.0.1", port) in self._refused else host, port)
            for host, port in self._refused
            if port not in self._served_ports or not (host == "::1" or host.startswith("127."))
        }
        found = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in refused]
        found += _without_search_domains(self._names) - {"", "localhost", socket.gethostname().lower()}
        self._refused, self._served_ports, self._names = set(), set(), set()
        return sorted(found)[:MAX_BLOCKED]

    def _segment(self, host: str, segment: bytes) -> None:
        port, sequence, flags = struct.unpack_from("!H2xI5xB", segment)
        if flags & _SYN_ACK == _SYN_ACK:
            self.note_server(port)
        # Only the answer to a connection that nobody accepts has sequence number 0.
        elif flags == _RESET_ACK and sequence == 0:
            self.note_refusal(host, port)


def question(message: bytes) -> str:
    """The host name that a DNS message asks about, or nothing."""
    labels = []
    at = 12
    while at < len(message) and 0 < message[at] < 64:
        labels.append(message[at + 1 : at + 1 + message[at]])
        at += 1 + message[at]
    name = b".".join(labels).lower()
    if message[at : at + 1] != b"\0" or name.endswith(b".arpa") or not name.translate(None, b".-_").isalnum():
        return ""
    return name.decode()


def _without_search_domains(names: set[str]) -> set[str]:
    return {name for name in names if not any(name.startswith(f"{other}.") for other in names)}


def _tap(family: int, protocol: int, program: list[tuple[int, int, int, int]]) -> socket.socket:
    tap = socket.socket(family, socket.SOCK_RAW, protocol)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    tap.setsockopt(
        socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code))
    )
    return tap
