import gzip
import random
import tracemalloc
import zlib
from itertools import pairwise

import pytest

from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.limits import MIB
from replay.traffic.wire.compression import CODINGS, BodyTooLarge, compress, decompress
from replay.traffic.wire.transfer import plain_request, plain_response

every_coding = pytest.mark.parametrize("coding", CODINGS)


def packed(coding, chunks):
    pieces, closing = compress(coding, chunks)
    return b"".join(pieces) + closing


@every_coding
def test_each_chunk_can_be_read_on_arrival(coding):
    chunks = [b"data: one\n\n", b"", b"two" * MIB, b"three"]
    pieces, closing = compress(coding, chunks)
    assert decompress(coding, [*pieces, closing]) == [*chunks, b""]
    assert decompress(coding, pieces[:1]) == chunks[:1]


@every_coding
def test_where_chunks_divide_does_not_matter(coding):
    rng = random.Random(1)
    for _ in range(40):
        plain = rng.randbytes(rng.randrange(200)) * rng.randrange(1, 400)
        data = packed(coding, [plain])
        cuts = [0, *sorted(rng.choices(range(len(data) + 1), k=rng.randrange(12))), len(data)]
        assert b"".join(decompress(coding, [data[a:b] for a, b in pairwise(cuts)])) == plain


@every_coding
def test_a_bomb_is_refused_before_it_is_expanded(coding):
    bomb = packed(coding, [bytes(32 * MIB)])
    tracemalloc.start()
    try:
        with pytest.raises(BodyTooLarge, match="1 MiB"):
            decompress(coding, [bomb], limit=MIB)
        assert tracemalloc.get_traced_memory()[1] < 10 * MIB
    finally:
        tracemalloc.stop()


@every_coding
def test_the_limit_counts_all_chunks_together(coding):
    pieces, _ = compress(coding, [b"x" * 10] * 10)
    assert b"".join(decompress(coding, pieces, limit=100)) == b"x" * 100
    with pytest.raises(BodyTooLarge):
        decompress(coding, pieces, limit=99)


def test_joined_gzip_members_and_bare_deflate_are_read():
    assert decompress("gzip", [gzip.compress(b"a") + gzip.compress(b"b")]) == [b"ab"]
    assert decompress("deflate", [zlib.compress(b"bare", wbits=-15)]) == [b"bare"]


@every_coding
@pytest.mark.parametrize("body", [b'{"already": "plain"}', b"{}", b"[]", b"data: {}\n\n", b"ok", b"1"])
def test_a_plain_body_labelled_as_compressed_is_kept(coding, body):
    headers = Headers.of([("Content-Encoding", coding)])
    assert plain_response(Response(200, headers, (Chunk(body),)), "GET").body == body
    assert plain_request(Request("POST", "/", headers, body)).body == body


def test_a_compressed_stream_keeps_its_timing_and_loses_its_transfer_headers():
    pieces, closing = compress("gzip", [b"a", b"b"])
    headers = Headers.of([("Content-Encoding", "X-Gzip"), ("Content-Length", "9"), ("ETag", "1")])
    chunks = tuple(Chunk(data, at) for at, data in enumerate([*pieces, closing]))
    plain = plain_response(Response(200, headers, chunks), "GET")
    assert plain == Response(
        200, Headers.of([("ETag", "1")]), (Chunk(b"a", 0), Chunk(b"b", 1)), coding="gzip"
    )
