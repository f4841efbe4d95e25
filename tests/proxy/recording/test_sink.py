import zlib

from replay.cassette.redact.redactor import Redactor
from replay.runner.proxy.recording.sink import CassetteSink
from replay.store.cassettes import load
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.limits import MAX_BODY_BYTES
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
