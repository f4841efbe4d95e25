import base64
import gzip
import json
import zlib
from contextlib import suppress
from io import BytesIO
from random import Random

import brotli
import pytest
import yaml
from mitmproxy import io
from mitmproxy.test import tflow

from replay.cassette.importers.detect import import_recording
from replay.cassette.importers.harwriter import write_har
from replay.cassette.importers.jsonlines import write_lines
from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.traffic import jsonvalue
from replay.traffic.http import Ending
from replay.traffic.limits import MIB
from tests.cassette.values import SAMPLE

BODY = '{"answer":"é😀"}'.encode()
PACKED = gzip.compress(BODY)


def imported(source):
    data = source if isinstance(source, bytes) else json.dumps(source).encode()
    return import_recording(data, "in.file").exchanges


def vcrpy(body, headers=None, **request):
    request = {"method": "post", "uri": "http://a/", "headers": {}, "body": None, **request}
    response = {"status": {"code": 200}, "headers": headers or {}, "body": body}
    return {"interactions": [{"request": request, "response": response}]}


def as_yaml(value):
    return yaml.dump(value).encode()


def har_entry(content=None, url="http://a/", start="2024-01-01T00:00:01Z", status=200, coding="", **more):
    headers = [{"name": "content-encoding", "value": coding}] if coding else []
    response = {"status": status, "headers": headers, "content": content or {}}
    return {"startedDateTime": start, "request": {"method": "GET", "url": url}, "response": response, **more}


def har(*entries):
    return {"log": {"entries": list(entries)}}


def b64(data):
    return base64.b64encode(data).decode()


def flow_file(*flows):
    file = BytesIO()
    for flow in flows:
        io.FlowWriter(file).add(flow)
    return file.getvalue()


@pytest.mark.parametrize(
    "source",
    [
        vcrpy({"string": BODY.decode()}),
        gzip.compress(as_yaml(vcrpy({"string": BODY}))),
        as_yaml(vcrpy({"string": BODY})).decode().replace("\n", "\r\n").encode("utf-16"),
        as_yaml(vcrpy({"string": PACKED}, {"Content-Encoding": ["gzip"]})),
        as_yaml(vcrpy({"string": PACKED})),
        as_yaml(vcrpy({"string": brotli.compress(BODY)}, {"content-encoding": "br"})),
        as_yaml(vcrpy({"string": zlib.compress(BODY)}, {"content-encoding": "deflate"})),
        *(
            vcrpy({"string": BODY.decode()}, {"content-encoding": c})
            for c in ("gzip", "br", "deflate", "zstd")
        ),
        {"http_interactions": vcrpy({"encoding": "UTF-8", "base64_string": b64(BODY)})["interactions"]},
        har(har_entry({"text": BODY.decode()}, coding="br")),
        har(har_entry({"text": b64(BODY), "encoding": "base64"}, coding="gzip")),
        har(har_entry({"text": json.dumps([b64(PACKED[:7]), b64(PACKED[7:])]), "encoding": "base64"})),
        har(har_entry({"text": json.dumps([PACKED.hex()]), "_isBinary": True}, coding="gzip")),
    ],
    ids=lambda _: "",
)
def test_a_body_is_imported_plain_however_it_was_kept(source):
    (exchange,) = imported(source)
    assert (exchange.response.body, exchange.response.headers.get("content-encoding")) == (BODY, "")


def test_a_downloaded_archive_stays_compressed():
    (exchange,) = imported(as_yaml(vcrpy({"string": PACKED}, {"content-type": "application/gzip"})))
    assert exchange.response.body == PACKED


def test_a_body_given_as_a_mapping_is_encoded_as_its_type_says():
    form = {"content-type": ["application/x-www-form-urlencoded"]}
    source = vcrpy(None)
    source["interactions"][0]["request"]["body"] = {"a": "b c"}
    assert imported(source)[0].request.body == b'{"a":"b c"}'
    source["interactions"][0]["request"]["headers"] = form
    assert imported(source)[0].request.body == b"a=b+c"


def test_a_browsers_archive_gives_what_was_sent_in_order():
    messages = [
        {"type": "send", "time": 1704067203.5, "opcode": 1, "data": "hi"},
        {"type": "receive", "time": 1704067204, "opcode": 2, "data": b64(b"\xff")},
    ]
    form = har_entry(time=500, timings={"receive": 100}, content={"text": "x", "mimeType": "text/plain"})
    form["request"] |= {
        "headers": [{"name": ":path", "value": "/"}, {"name": "x", "value": "1\n2"}],
        "postData": {"params": [{"name": "a", "value": "b c"}]},
    }
    socket = har_entry(url="wss://a/", start="2024-01-01T00:00:03Z", status=101, _webSocketMessages=messages)
    failed = har_entry(status=0, start="2024-01-01T01:00:02+01:00")
    first, second, third = imported(har(socket, har_entry(url="data:,x"), failed, form))
    assert (first.request.body, first.request.headers.fields) == (b"a=b+c", (("x", "1"), ("x", "2")))
    assert (first.response.at, first.ended, first.response.headers.media_type) == (0.4, 0.5, "text/plain")
    assert (second.started, second.response.status, second.response.ending) == (1, 0, Ending.RESET)
    assert third.request.url == "https://a/"
    assert [(m.from_client, m.data, m.is_text, m.at) for m in third.messages] == [
        (True, b"hi", True, 0.5),
        (False, b"\xff", False, 1),
    ]


def test_times_of_day_in_a_flows_body_are_not_counted_as_values():
    flow = tflow.tflow(resp=True)
    flow.response.content = b"T12:30:45 09:00:01" * 1_300_000
    assert imported(flow_file(flow))[0].response.body == flow.response.content


def test_flows_that_mitmproxy_wrote_are_imported_with_their_messages():
    plain, socket = tflow.tflow(resp=True), tflow.twebsocketflow()
    plain.response.content = BODY
    plain.response.encode("br")
    plain.request.timestamp_start -= 1
    socket.websocket.messages[1].drop()
    first, second, third = imported(flow_file(socket, tflow.ttcpflow(), plain, tflow.tflow(err=True)))
    assert (first.request.url, first.request.body) == (plain.request.url, plain.request.content)
    assert (first.response.body, first.response.coding) == (BODY, "br")
    assert [(m.from_client, m.data, m.is_text) for m in second.messages] == [
        (m.from_client, m.content, m.is_text) for m in socket.websocket.messages if not m.dropped
    ]
    assert (second.started, second.response.status, len(second.messages)) == (1, 101, 2)
    assert (third.response.status, third.response.ending) == (0, Ending.RESET)


def test_mitmproxy_reads_an_exported_archive():
    archive = b"".join(write_har(SAMPLE))
    flows = list(io.FlowReader(BytesIO(archive)).stream())
    assert [(f.request.url, f.request.content, f.response.content) for f in flows] == [
        (e.request.url, e.request.body, e.response.body) for e in SAMPLE.exchanges
    ]
    assert [(e.started, e.messages) for e in imported(archive)] == [
        (e.started, e.messages) for e in SAMPLE.exchanges
    ]


def nested_netstrings():
    data = b"0:]"
    for _ in range(300):
        data = b"%d:%s]" % (len(data), data)
    return b"%d:1:a;%s}" % (len(data) + 4, data)


def gzip_bomb():
    return gzip.compress(bytes(MIB)) * 1000


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
REFUSALS = {
    "python tag": (lambda: b"a: 1\nb: !!python/object/apply:os.getpid []", "line 2: the tag !!python/object"),
    "ruby tag": (lambda: b"a: !ruby/object:Set {}", "line 1: the tag !ruby/object"),
    "aliases": (LAUGHS.encode, r"line \d: aliases expand"),
    "deep yaml": (lambda: b"a:\n  " + b"[" * 100_000, "line 2: values nest deeper"),
    "deep json": (lambda: b'{"a":' * 100_000, "line 1: values nest deeper"),
    "deep flows": (nested_netstrings, r"byte \d+: values nest deeper"),
    "many values": (lambda: b'{"a":[' + b"[]," * 3_000_000, "more values than the limit"),
    "many flow values": (lambda: b"4:4:type;" + b"0:~" * 5_000_000, "more values than the limit"),
    "file bomb": (gzip_bomb, "expands past the limit"),
    "body bomb": (
        lambda: as_yaml(vcrpy({"string": gzip_bomb()[:150_000]})),
        r"interactions\[0\]: a body expands",
    ),
    "cut gzip": (lambda: gzip.compress(as_yaml(vcrpy(None)))[:-12], "cut short"),
    "cut json": (lambda: b'{"log":\n{"entries": [', "line 2, column 14"),
    "cut flows": (lambda: flow_file(tflow.tflow())[:-9], "byte 0: .*cut short"),
    "no url": (lambda: vcrpy(None, uri=None), r"interactions\[0\].request.uri: expected text"),
    "bad status": (lambda: har(har_entry(status=42)), r"entries\[0\].response.status"),
    "uneven": (lambda: b"requests: [{}]\nresponses: []", "0 for 1 requests"),
    "empty": (lambda: b"\n", "is empty"),
    "foreign": (lambda: b"name: x", "not a recording"),
    "cassette": (lambda: b"".join(encode(SAMPLE)), "already a Replay cassette"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_hostile_or_damaged_file_is_refused_with_its_place(name):
    build, message = REFUSALS[name]
    with pytest.raises(ReplayError, match=f"^in.file.*{message}"):
        imported(build())


def refused_or_storable(source):
    with suppress(ReplayError):
        data = source if isinstance(source, bytes) else json.dumps(source).encode()
        cassette = import_recording(data, "in.file")
        assert all(b"".join(write(cassette)) for write in (encode, write_lines))


def test_a_wrong_value_anywhere_never_gives_a_traceback():
    archive = json.loads(b"".join(write_har(SAMPLE)))
    del archive["log"]["entries"][1]
    records = map(json.loads, write_lines(SAMPLE))
    for source in (archive, vcrpy({"string": "x"}, {"a": ["b"]}), *records):
        for path, _ in list(jsonvalue.walk(source))[1:]:
            for wrong in (None, 10**30, "\ud800", [[]], {"a": 1}):
                refused_or_storable(jsonvalue.with_value(source, path, wrong))


def test_damaged_bytes_never_give_a_traceback():
    rng = Random(0)
    for source in (as_yaml(vcrpy({"string": PACKED}, {"a": ["b"]})), flow_file(tflow.twebsocketflow())):
        for _ in range(300):
            data = bytearray(source)
            data[rng.randrange(len(data))] = rng.choice(b"019:,;]}[{#^!~&*-\n\"'\\\xff")
            refused_or_storable(bytes(data))
