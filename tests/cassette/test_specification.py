"""docs/contributing/cassette-format.md is enough to read a cassette."""

import re
import struct
import zlib
from dataclasses import is_dataclass
from itertools import accumulate
from pathlib import Path

import msgpack
import pytest

from replay.cassette.records import stored_fields
from replay.cassette.writer import encode
from replay.traffic.wire.zstd import ZstdDecompressor
from tests.cassette.values import SAMPLE, model_classes, random_cassette

SPECIFICATION = (Path(__file__).parents[2] / "docs/contributing/cassette-format.md").read_text("utf-8")


def records(data):
    signature = bytes.fromhex(re.search(r"^(89(?: [0-9A-F]{2})+)$", SPECIFICATION, re.MULTILINE)[1])
    assert data.startswith(signature)
    offset = len(signature)
    while offset < len(data):
        packed_size, plain_size, packed_sum, head_sum = struct.unpack_from(">4I", data, offset)
        packed = data[offset + 16 : offset + 16 + packed_size]
        plain = ZstdDecompressor().decompress(packed)
        assert (head_sum, packed_sum) == (zlib.crc32(data[offset : offset + 12]), zlib.crc32(packed))
        assert len(plain) == plain_size
        yield msgpack.unpackb(plain, unicode_errors="surrogatepass")
        offset += 16 + packed_size


def traffic(data):
    """A reader that uses nothing of Replay's."""
    bodies, found = [], {}
    for record in records(data):
        if record["type"] == "exchange":
            request, response = record["request"], record["response"]
            spans = request.get("body", [])
            bodies.append(
                b"".join(s if isinstance(s, bytes) else bodies[s[0]][s[1] :][: s[2]] for s in spans)
            )
            columns = response.get("chunks", {"sizes": [], "gaps": []})
            sizes = columns["sizes"]
            rows = zip(sizes, accumulate(sizes), accumulate(columns["gaps"]), strict=True)
            chunks = [(columns["data"][end - size : end], at / 1e6) for size, end, at in rows]
            found[record["order"]] = (request["url"], bodies[-1], response["status"], chunks)
    return [found[order] for order in sorted(found)]


def test_a_reader_written_from_the_specification_finds_the_same_traffic():
    for cassette in [SAMPLE, *map(random_cassette, range(30))]:
        assert traffic(b"".join(encode(cassette))) == [
            (e.request.url, e.request.body, e.response.status, [(c.data, c.at) for c in e.response.chunks])
            for e in cassette.exchanges
        ]


@pytest.mark.parametrize("kind", sorted(model_classes(), key=repr), ids=lambda kind: kind.__name__)
def test_every_stored_field_and_choice_is_specified(kind):
    section = SPECIFICATION.partition(f"### {kind.__name__}\n")[2].partition("\n#")[0]
    names = (
        [field.name for field in stored_fields(kind)] if is_dataclass(kind) else [each.value for each in kind]
    )
    assert [name for name in names if f"`{name}`" not in section] == []
