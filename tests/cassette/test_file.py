import os
import struct
import tracemalloc
import zlib
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from random import Random

import msgpack
import pytest

from replay.cassette.frames import MAGIC, SIGNATURE, pack_frame
from replay.cassette.reader import read_cassette
from replay.cassette.records import BINARY
from replay.cassette.writer import CassetteWriter, digest, encode
from replay.errors import ReplayError
from replay.store.cassettes import load
from replay.traffic import jsonvalue
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response
from replay.traffic.limits import MIB
from replay.traffic.wire import zstd
from tests.cassette.values import SAMPLE, random_cassette

WHOLE = b"".join(encode(SAMPLE))
START = CassetteWriter().start(Cassette(()))


def read(data):
    return read_cassette(BytesIO(data))


def posting(*bodies):
    return Cassette(
        tuple(Exchange(Request("POST", "http://a/", body=body), Response(200)) for body in bodies)
    )


def frame(plain, claimed=None):
    packed = zstd.compress(plain)
    sizes = struct.pack(">III", len(packed), claimed or len(plain), zlib.crc32(packed))
    return sizes + struct.pack(">I", zlib.crc32(sizes)) + packed


def exchange_frame(spans):
    request = {"method": "POST", "url": "http://a/", "body": spans}
    return pack_frame({"type": "exchange", "order": 1, "request": request, "response": {"status": 200}})


def test_any_cassette_reads_as_it_was_written():
    for seed in range(200):
        cassette = random_cassette(seed)
        assert read(b"".join(encode(cassette))) == cassette, seed


def test_bodies_that_share_parts_in_any_way_read_as_written():
    rng = Random(1)
    for _ in range(100):
        parts = [rng.randbytes(rng.randrange(80)) + rng.choice([b"},", b"}", b",", b""]) for _ in range(6)]
        cassette = posting(*(b"".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(8)))
        assert read(b"".join(encode(cassette))) == cassette


def test_long_bodies_that_continue_and_rewrite_each_other_read_as_written():
    rng, parts, bodies = Random(3), [], []
    for _ in range(60):
        parts = parts[: len(parts) - rng.choice([0, 0, 1, 9])] + rng.choices(parts, k=min(len(parts), 2))
        parts += [rng.randbytes(rng.randrange(3000)) + rng.choice([b"},", b"}"]) for _ in range(3)]
        bodies.append(b"".join(parts))
    data = b"".join(encode(posting(*bodies)))

    assert read(data) == posting(*bodies)
    assert 10 * len(data) < sum(map(len, bodies))


def test_a_conversation_of_2000_turns_is_stored_once_and_opens():
    rng = Random(2)
    turns = (b'{"role":"user","content":"%s"},' % rng.randbytes(20).hex().encode() for _ in range(2000))
    cassette = posting(*accumulate(turns))
    data = b"".join(encode(cassette))
    assert len(data) < 250 * 2000
    assert read(data) == cassette


def test_exchanges_are_numbered_by_request_whatever_order_they_ended_in():
    first, second = posting(b"1", b"2").exchanges
    writer = CassetteWriter()
    data = writer.start(Cassette(())) + writer.exchange(second, 2) + writer.exchange(first, 1)
    assert read(data).exchanges == (first, second)


def test_the_sample_of_version_1_still_opens():
    stored = load(Path(__file__).parent / "samples" / "v1.cassette")
    assert stored == SAMPLE
    assert digest(stored) == digest(SAMPLE) != digest(replace(SAMPLE, exchanges=SAMPLE.exchanges[1:]))


def test_a_file_cut_anywhere_opens_with_every_finished_exchange():
    ends = list(accumulate(map(len, encode(SAMPLE))))[1:-1]
    for length in range(1, len(WHOLE)):
        cassette = read(WHOLE[:length])
        finished = SAMPLE.exchanges[: sum(end <= length for end in ends)]
        assert cassette.cut
        assert [replace(each, served=None) for each in cassette.exchanges] == [
            replace(each, served=None) for each in finished
        ]


def test_a_flipped_bit_in_any_byte_is_noticed():
    rng = Random(3)
    for position in range(len(WHOLE)):
        data = bytearray(WHOLE)
        data[position] ^= 1 << rng.randrange(8)
        with pytest.raises(ReplayError, match=r"damaged|not a Replay cassette|line ends|newer"):
            read(data)


def test_a_wrong_value_under_a_sound_checksum_never_gives_a_traceback():
    record = {"type": "exchange", "order": 1, **BINARY.write(SAMPLE.exchanges[0])}
    record["request"]["body"] = [b"body", [0, 1, 2]]
    before = START + exchange_frame([b"earlier"])
    assert read(before + pack_frame(record)).exchanges[1].request.body == b"bodyar"
    for path, _ in list(jsonvalue.walk(record))[1:]:
        for wrong in (None, -1, 2**64 - 1, float("nan"), "x", b"x", [], [[]], {}, True):
            with suppress(ReplayError):
                assert read(before + pack_frame(jsonvalue.with_value(record, path, wrong))).cut


def test_records_and_fields_from_a_later_release_are_skipped():
    outcome = pack_frame({"type": "outcome", "exit_code": 4, "colour": "red"})
    assert read(START + pack_frame({"type": "note"}) + outcome).outcome.exit_code == 4


def span_bomb():
    return exchange_frame([bytes(MIB)]) + exchange_frame([[0, 0, MIB]] * 100) * 30


BOMBS = {
    "spans across bodies": (span_bomb, "its request bodies"),
    "spans in one body": (
        lambda: exchange_frame([bytes(MIB)]) + exchange_frame([[0, 0, MIB]] * 200),
        "128 MiB",
    ),
    "span to itself": (lambda: exchange_frame([[0, 0, 1]]), "points outside"),
    "frame that admits its size": (lambda: frame(b"x", claimed=2**31), "272 MiB"),
    "frame that hides its size": (lambda: frame(bytes(20 * MIB), claimed=10), "byte"),
    "empty maps": (lambda: frame(b"\xdd\x00\x80\x00\x00" + b"\x80" * 2**23), "2,000,000 values"),
    "false length": (lambda: frame(b"\xdd\x7f\xff\xff\xff"), "cannot be read"),
    "false lengths, nested": (lambda: frame(b"\xdd\x00\x02\x00\x00" * 30_000), "cannot be read"),
    "nesting": (lambda: frame(b"\x91" * 100_000), "cannot be read"),
    "extension": (lambda: frame(msgpack.packb({"a": msgpack.ExtType(1, b"x")})), "cannot be read"),
    "many values in many frames": (lambda: pack_frame({"a": [0] * 1_000_000}) * 100, "of memory"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_before_it_takes_memory(name):
    build, message = BOMBS[name]
    data = START + build()
    tracemalloc.start()
    try:
        with pytest.raises(ReplayError, match=message):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 100 * MIB
    finally:
        tracemalloc.stop()


def test_a_cassette_that_could_not_be_opened_again_is_not_written():
    with pytest.raises(ReplayError, match="more records than the limit of 210,000"):
        next(encode(Cassette((), edits=SAMPLE.edits[:1] * 210_000)))


def test_frames_that_are_too_large_together_are_refused():
    with pytest.raises(ReplayError, match=r"more than 57\d MiB of memory"):
        read(START + pack_frame({"a": bytes(8 * MIB)}) * 100)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no such file"),
        (b"", "is empty"),
        (b"interactions: []\n", "use `replay import`"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (WHOLE.replace(b"\r\n", b"\n"), "line ends"),
        (MAGIC + b"\x00\x02" + WHOLE[len(SIGNATURE) :], "version 2.*Upgrade"),
        (WHOLE + WHOLE[len(SIGNATURE) :], "out of place"),
        (b"".join(encode(replace(SAMPLE, edits=()))), "exchange 2 names an edit that is not there"),
    ],
    ids=["missing", "empty", "foreign", "pointer", "text mode", "newer", "joined", "reference"],
)
def test_a_file_that_cannot_open_is_named_with_the_cause(tmp_path, content, message):
    path = tmp_path / "run.cassette"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ReplayError, match=message) as refusal:
        load(path)
    assert os.fspath(path) in str(refusal.value)
