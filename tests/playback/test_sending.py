"""What a client reads is what the cassette holds, whatever the coding and the chunks."""

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.traffic.http import Chunk, Ending, Headers, Response
from replay.traffic.wire.compression import CODINGS, decompress
from replay.traffic.wire.http1 import transmission


def received(response, method="GET", accepts=""):
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method=method, target="/", headers=[("host", "x")]))
    client.send(h11.EndOfMessage())
    for _, data in transmission(response, method, accepts).writes:
        client.receive_data(data)
    head, *rest = iter(client.next_event, h11.NEED_DATA)
    pieces = [bytes(event.data) for event in rest if isinstance(event, h11.Data)]
    return dict(head.headers), pieces, any(isinstance(event, h11.EndOfMessage) for event in rest)


@given(st.lists(st.binary(max_size=40), max_size=6), st.sampled_from(["", *CODINGS]), st.sampled_from(Ending))
def test_the_headers_describe_the_bytes_that_are_sent(datas, coding, ending):
    response = Response(200, chunks=tuple(map(Chunk, datas)), ending=ending, coding=coding)

    headers, pieces, is_whole = received(response, accepts="gzip, deflate, br, zstd")

    assert headers.get(b"content-encoding", b"").decode() == coding
    assert b"".join((decompress(coding, pieces) or []) if coding else pieces) == b"".join(datas)
    assert is_whole == (ending is Ending.COMPLETE)


def test_a_client_that_does_not_accept_the_coding_gets_plain_bytes():
    headers, pieces, _ = received(Response(200, chunks=(Chunk(b"hello"),), coding="br"), accepts="gzip")

    assert (headers, pieces) == ({b"content-length": b"5"}, [b"hello"])


def test_a_stream_keeps_its_boundaries_and_only_injected_waits():
    chunks = (Chunk(b"a", at=5), Chunk(b"b", at=6), Chunk(b"c", at=7, delay=0.5))
    response = Response(200, Headers.of([("content-type", "text/event-stream")]), chunks)

    assert received(response)[1] == [b"a", b"b", b"c"]
    assert [delay for delay, _ in transmission(response, "GET", "").writes] == [0, 0.5]


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_some_responses_have_no_body(method, status):
    assert received(Response(status, chunks=(Chunk(b"x"),)), method)[1:] == ([], True)


def test_a_recorded_header_cannot_start_a_line_of_its_own():
    fields = Headers.of([("x-note", "a\r\nset-cookie: b"), ("bad\r\nname", "c")])

    assert set(received(Response(200, fields))[0]) == {b"x-note", b"content-length"}
