"""TLS inside a CONNECT tunnel. Done in memory, since the first bytes must be seen to know that it is TLS."""

import ssl
from contextlib import suppress

HANDSHAKE = b"\x16"


class Tls:
    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._connection = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def decrypt(self, data: bytes) -> bytes:
        """Raises ssl.SSLError if the client rejects us. Afterwards, `encrypt()` may have a reply to send."""
        self._incoming.write(data)
        pieces = []
        with suppress(ssl.SSLWantReadError):
            while piece := self._connection.read(1 << 16):
                pieces.append(piece)
        return b"".join(pieces)

    def encrypt(self, data: bytes = b"") -> bytes:
        if data:
            self._connection.write(data)
        return self._outgoing.read()

    def close(self) -> bytes:
        with suppress(ssl.SSLError):
            self._connection.unwrap()
        return self._outgoing.read()
