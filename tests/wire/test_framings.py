import base64
import json
import struct
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.traffic.http import Chunk, Response
from replay.traffic.wire.body import Body
from replay.traffic.wire.eventstream import EVENT_STREAM, WRAPPED_CHUNKS
from replay.traffic.wire.framing import WHOLE
from replay.traffic.wire.jsonarray import JSON_ARRAY
from replay.traffic.wire.ndjson import NDJSON
from replay.traffic.wire.sniff import sniff
from replay.traffic.wire.sse import SSE

FRAMINGS = [WHOLE, SSE, NDJSON, JSON_ARRAY, EVENT_STREAM, WRAPPED_CHUNKS]
MESSAGE = EVENT_STREAM.frame({"a": "é"}, "delta").raw
ARRAY = b'[{"n": 0, "s": "],\\"\xc3\xa9"}\n,\r\n{"n": 1}\n,\r\n{"n": 2}\n]'
TOKENS = [b"[", b"]", b",", b" ", b"\n", b"\r", b"{}", b'{"a":1}', b"1", b"data:", b'"', b"\xff", MESSAGE]
quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def sent(framing, frames):
    return b"".join(framing.join(frames))


@quick
@given(st.lists(st.sampled_from([*TOKENS, MESSAGE[:20]]) | st.binary(max_size=4), max_size=10))
def test_any_bytes_survive_every_framing(pieces):
    for pieces_sent in (pieces, [b"[", *pieces], [b"[{}", *pieces, b"]"]):
        response = Response(200, chunks=tuple(map(Chunk, pieces_sent)))
        for framing in FRAMINGS:
            body = Body.read(response, framing)
            assert b"".join(frame.raw for frame in body.frames) == response.body
            assert body.into(response).body == response.body


@quick
@given(st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=8), max_size=2), max_size=3))
def test_written_events_read_back(values):
    for framing in FRAMINGS[1:]:
        frames = [framing.frame(value, "delta") for value in values]
        assert [frame.value for frame in framing.split(sent(framing, frames))] == values


@quick
@given(st.lists(st.integers(0, 3), max_size=7))
def test_an_array_stays_valid_in_any_order_and_open_without_its_trailer(order):
    frames = JSON_ARRAY.split(ARRAY)
    data = sent(JSON_ARRAY, [frames[index] for index in order])
    if 3 in order:
        assert [element["n"] for element in json.loads(data)] == [index for index in order if index != 3]
    elif order:
        assert [element["n"] for element in json.loads(data + b"]")] == order


def test_each_array_element_takes_the_time_of_the_chunk_that_completed_it():
    cuts = [0, ARRAY.index(b"}") + 1, ARRAY.index(b"1"), len(ARRAY) - 1, len(ARRAY)]
    chunks = tuple(Chunk(ARRAY[cuts[n] : cuts[n + 1]], at=n) for n in range(4))
    assert [frame.at for frame in Body.read(Response(200, chunks=chunks), JSON_ARRAY).frames] == [0, 2, 2, 3]


def test_a_last_line_gets_a_line_end_once_another_follows():
    first, last = NDJSON.split(b'{"n":0}\r\n{"n":1}')
    assert sent(NDJSON, [last, first]) == b'{"n":1}\n{"n":0}\r\n'


def test_botocore_accepts_events_exceptions_and_wrapped_chunks():
    buffer = EventStreamBuffer()
    chunk = WRAPPED_CHUNKS.rewrite(WRAPPED_CHUNKS.frame({}, "message_start"), '{"b":2}')
    buffer.add_data(MESSAGE + WRAPPED_CHUNKS.frame({"message": "no"}, "throttlingException").raw + chunk.raw)
    event, exception, wrapped = buffer
    assert (event.headers[":event-type"], json.loads(event.payload)) == ("delta", {"a": "é"})
    assert exception.headers[":message-type"] == "exception"
    assert exception.headers[":exception-type"] == "throttlingException"
    assert wrapped.headers[":event-type"] == "chunk"
    assert base64.b64decode(json.loads(wrapped.payload)["bytes"]) == b'{"b":2}'


def test_one_wrong_byte_anywhere_makes_a_message_unreadable():
    for at in range(len(MESSAGE)):
        damaged = MESSAGE[:at] + bytes([MESSAGE[at] ^ 1]) + MESSAGE[at + 1 :]
        readable = [frame.value is not None for frame in EVENT_STREAM.split(MESSAGE + damaged + MESSAGE)]
        assert readable == ([True, False] if at < 12 else [True, False, True])


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        (b"\1t\x08" + bytes(8) + b"\x0b:event-type\7\0\1x", "x"),
        (b"\1t\x63", ""),
        (b"\1t\7\0\x09x", ""),
        (b"\x09", ""),
    ],
)
def test_headers_of_other_types_are_passed_over_and_broken_ones_are_not_read(headers, name):
    raw = struct.pack(">II", 18 + len(headers), len(headers))
    raw += crc32(raw).to_bytes(4) + headers + b"{}"
    (frame,) = EVENT_STREAM.split(raw + crc32(raw).to_bytes(4))
    assert (frame.name, frame.value) == (name, {} if name else None)


@pytest.mark.parametrize(
    ("media_type", "body", "framing"),
    [
        ("", MESSAGE, EVENT_STREAM),
        (EVENT_STREAM.media_type, b"", EVENT_STREAM),
        (EVENT_STREAM.media_type, b'{"message":"no"}', WHOLE),
        ("application/json", b'{"a":1}\r\n{"a":2}', NDJSON),
        (NDJSON.media_type, b'{"a":1}\n', NDJSON),
        ("", b'{"a":[\n{"a":2}]}', WHOLE),
        ("", b'{"a":1}\n', WHOLE),
        ("", ARRAY, WHOLE),
        ("", b"\xef\xbb\xbf: waiting\n\n", SSE),
        (SSE.media_type, b'{"error":"no"}', WHOLE),
    ],
)
def test_bytes_count_for_more_than_the_content_type(media_type, body, framing):
    assert sniff(media_type, body) is framing
