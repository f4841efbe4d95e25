import zlib
from dataclasses import replace

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.runner.proxy.recording.sink import CassetteSink
from replay.store.cassettes import load
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.limits import MAX_BODY_BYTES, MIB
from tests.proxy.recording.origin import LATE_SECRET


def exchange(body, sent=(), received=()):
    request = Request("GET", "https://shop.test/", Headers.of(sent))
    return Exchange(request, Response(200, Headers.of(received), (Chunk(body),)))


def test_a_body_that_expands_past_the_limit_is_left_out_and_the_rest_is_kept(tmp_path):
    bomb = zlib.compress(bytes(MAX_BODY_BYTES + 1), 1, wbits=31)
    sink = CassetteSink(tmp_path / "a.cassette", Redactor())

    sink.add(exchange(bomb, received=[("content-encoding", "gzip")]), 1)
    sink.add(exchange(b"fine"), 2)
    sink.close(Outcome(0))

    cassette = load(tmp_path / "a.cassette")
    assert sink.failures == ["a body expands to more than the limit of 128 MiB"]
    assert [each.response.body for each in cassette.exchanges] == [b"fine"]
    assert cassette.cut


def test_an_abandoned_cassette_still_loses_the_secrets_that_were_learned_late(tmp_path):
    sink = CassetteSink(tmp_path / "a.cassette", Redactor())

    sink.add(exchange(f"use {LATE_SECRET}".encode()), 1)
    sink.add(exchange(b"fine", sent=[("authorization", f"Bearer {LATE_SECRET}")]), 2)
    sink.close(cut=True)

    cassette = load(tmp_path / "a.cassette")
    assert (len(cassette.exchanges), cassette.cut, sink.failures) == (2, True, [])
    assert LATE_SECRET not in repr(cassette)


@pytest.mark.parametrize("padding", [0, 9 * MIB], ids=["in memory", "read back"])
def test_a_secret_leaves_the_file_with_the_request_that_gives_it_away(tmp_path, padding):
    sink = CassetteSink(path := tmp_path / "a.cassette", Redactor())
    talk = b"a conversation that each request repeats, " * 3

    def said(body):
        return replace(exchange(body), request=Request("POST", "https://shop.test/", body=talk + body))

    sink.add(said(b"first"), 2)
    sink.add(said(f"use {LATE_SECRET}".encode()), 1)
    sink.add_inbound(said(f"got {LATE_SECRET}".encode()), 3)
    sink.add(replace(exchange(b""), request=Request("PUT", "https://shop.test/", body=bytes(padding))), 4)
    sink.written().result()
    assert LATE_SECRET in repr(load(path).exchanges[0])

    sink.notice(exchange(b"", sent=[("authorization", f"Bearer {LATE_SECRET}")]).request)
    sink.add(said(b"last"), 5)
    sink.written().result()

    left = load(path)
    sink.close(Outcome(0))
    bodies = [b"use REDACTED-1", b"first", b"", b"last", b"got REDACTED-1"]
    for cassette in (left, load(path)):
        assert [each.response.body for each in cassette.exchanges + cassette.inbound] == bodies
        assert [cassette.exchanges[at].request.body for at in (0, 3)] == [talk + bodies[0], talk + bodies[3]]
    assert (sink.failures, list(tmp_path.iterdir())) == ([], [path])
