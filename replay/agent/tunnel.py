"""The client's side of CONNECT."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Awaitable, Callable

_MAX_ANSWER_BYTES = 16 * 1024


class Proxy:
    def __init__(self, port: int, ca_file: str) -> None:
        self.address = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{port}"
        self.ca_file = ca_file

    def is_at(self, host: str | None, port: int | None) -> bool:
        return port == self.address[1] and host in ("127.0.0.1", "localhost")


def open_tunnel(host: str, port: int, write: Callable[[bytes], object], read: Callable[[int], bytes]) -> None:
    write(_request(host, port))
    answer = b""
    # In HTTP and in TLS the client speaks first, so nothing can follow the answer.
    while not answer.endswith(b"\r\n\r\n"):
        answer = _extended(answer, read(_MAX_ANSWER_BYTES))


async def open_async_tunnel(
    host: str, port: int, write: Callable[[bytes], Awaitable[None]], read: Callable[[int], Awaitable[bytes]]
) -> None:
    await write(_request(host, port))
    answer = b""
    while not answer.endswith(b"\r\n\r\n"):
        answer = _extended(answer, await read(_MAX_ANSWER_BYTES))


def tunnelled(to_proxy: socket.socket, host: str, port: int) -> socket.socket:
    try:
        open_tunnel(host, port, to_proxy.sendall, to_proxy.recv)
    except BaseException:
        to_proxy.close()
        raise
    return to_proxy


def _request(host: str, port: int) -> bytes:
    name = host.strip("[]").encode("ascii" if host.isascii() else "idna")
    target = b"[%b]:%d" % (name, port) if b":" in name else b"%b:%d" % (name, port)
    return b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n\r\n" % (target, target)


def _extended(answer: bytes, piece: bytes) -> bytes:
    answer += piece
    status, whole, _ = answer.partition(b"\r\n")
    if not piece or len(answer) > _MAX_ANSWER_BYTES or (whole and status[9:12] != b"200"):
        import errno

        raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
    return answer
