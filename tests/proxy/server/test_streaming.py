"""A response whose chunks come later."""

import asyncio
import socket

import pytest

from replay.runner.proxy.server.channels import Streaming
from replay.runner.proxy.server.connection import Services, serving
from replay.traffic.http import Chunk, Ending, Response


async def converse(last):
    """The client acknowledges the first chunk before the rest exists. With no `last` it hangs up."""
    acknowledged, closed = asyncio.Event(), asyncio.Event()

    async def later():
        try:
            await acknowledged.wait()
            yield Chunk(b"two")
            yield last
        finally:
            closed.set()

    async def respond(request, peer):
        return Streaming(Response(200, chunks=(Chunk(b"one"),)), later())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with asyncio.timeout(10), serving(listener, Services(respond, None), lambda: None):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
            await reader.readuntil(b"one\r\n")
            if last:
                acknowledged.set()
            rest = await reader.read() if last else b""
            writer.close()
            await closed.wait()
    return rest


@pytest.mark.parametrize(
    ("last", "rest"),
    [(Ending.COMPLETE, b"3\r\ntwo\r\n0\r\n\r\n"), (Ending.RESET, b"3\r\ntwo\r\n"), (None, b"")],
)
def test_chunks_are_sent_as_they_come_and_their_source_is_closed(last, rest):
    assert asyncio.run(converse(last)) == rest
