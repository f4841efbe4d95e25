"""vcrpy's Python objects, go-vcr, httprr and WireMock."""

import gzip
import json
from io import BytesIO
from random import Random

import h11
import pytest
from multidict import istr

from replay.errors import ReplayError
from replay.traffic.codecs.decoded import decode
from tests.importers.test_formats import as_yaml, imported, refused_or_storable, vcrpy
from tests.support.corpus import CORPUS

PUBLIC = CORPUS.parent / "cases" / "recordings"
# What could be taken for a record's lengths, a chunk's size or the end of the headers.
PIECES = [b"\r\n\r\n", b"12 34\n", b"0\r\n\r\n", b"HTTP/1.1 200 OK", b"\xff\x00", "é".encode(), b"\n", b" "]


def some_bytes(rng):
    return b"".join(rng.choices(PIECES, k=rng.randrange(6)))


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public recordings are not part of the repository")
@pytest.mark.parametrize("name", ["vcrpy-tagged-header-keys.yaml", "go-vcr-openai-tools.yaml"])
def test_a_public_recording_reads_as_expected(name):
    exchanges = imported((PUBLIC / name).read_bytes())
    turns = [decode(each).turn for each in exchanges]
    assert [{"text": turn.text, "tools": [call.name for call in turn.calls]} for turn in turns] == (
        json.loads((PUBLIC / "expected.json").read_bytes())[name]["exchanges"]
    )
    assert exchanges[0].request.headers.get("accept") == "application/json"


def test_objects_that_older_vcrpy_wrote_read_as_what_they_hold():
    rng = Random(0)
    for _ in range(60):
        names = rng.sample(["Accept", "X-A", "null", "1", "<<", "on"], 3)
        pieces = [b"x" + some_bytes(rng) for _ in range(rng.randint(1, 3))]
        body = rng.choice([BytesIO(b"".join(pieces)), iter(pieces)])
        source = vcrpy({"string": "ok"}, {istr(name): [istr(name * 2)] for name in names})
        source["interactions"][0]["request"]["body"] = body
        (exchange,) = imported(as_yaml(source))
        assert exchange.request.body == b"".join(pieces)
        assert [exchange.response.headers.get(name.lower()) for name in names] == [name * 2 for name in names]


@pytest.mark.parametrize(
    "text",
    [
        "? !!python/object/apply:os.mkdir [FOLDER]\n: 1",
        "a: !!python/object/apply:multidict.istr [!!python/object/apply:os.mkdir [FOLDER]]",
        "a: !!python/object/apply:multidict.istr [[FOLDER]]",
        "a: !!python/object/apply:builtins.iter [{a: FOLDER}]",
    ],
)
def test_any_other_object_is_refused_and_not_run(tmp_path, text):
    with pytest.raises(ReplayError, match="line 1: the tag !!python/object/apply"):
        imported(text.replace("FOLDER", json.dumps(str(tmp_path / "made"))).encode())
    assert not (tmp_path / "made").exists()


def go_vcr(*durations):
    request = {"url": "https://a/b", "method": "GET", "body": "", "form": {}}
    response = {"body": "ok", "status": "201 Created", "code": 201}
    pairs = [{"request": request, "response": response | {"duration": each}} for each in durations]
    return as_yaml({"version": 2, "interactions": pairs})


def test_go_vcr_exchanges_follow_each_other_for_as_long_as_they_took():
    rng = Random(0)
    times = [(rng.randrange(3), rng.randrange(60_000) / 1000) for _ in range(50)]
    exchanges = imported(go_vcr(*(f"{minutes}m{seconds:g}s" for minutes, seconds in times)))
    assert [each.response.at for each in exchanges] == pytest.approx([60 * m + s for m, s in times])
    assert [each.started for each in exchanges[1:]] == pytest.approx([each.ended for each in exchanges[:-1]])
    assert {(e.request.url, e.response.status, e.response.body) for e in exchanges} == {
        ("https://a/b", 201, b"ok")
    }


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("1h0m1s", 3601), ("512.5ms", 0.5125), ("250µs", 0.00025), ("", 0), ("-1s", 0), (7, 0), ("1s!", 0)],
)
def test_a_go_duration_is_read_or_left_out(duration, seconds):
    assert imported(go_vcr(duration))[0].response.at == seconds


def on_the_wire(url, sent, status, pieces, is_chunked, *headers):
    client, server = h11.Connection(h11.CLIENT), h11.Connection(h11.SERVER)
    head = h11.Request(method="POST", target=url, headers=[("Host", "a"), ("Content-Length", str(len(sent)))])
    request = client.send(head) + client.send(h11.Data(sent))
    server.receive_data(request)
    server.next_event()
    length = [] if is_chunked else [("Content-Length", str(len(b"".join(pieces))))]
    events = [h11.Response(status_code=status, headers=[*length, *headers])]
    events += [*(h11.Data(piece) for piece in pieces if piece), h11.EndOfMessage()]
    return request, b"".join(map(server.send, events))


def httprr(*records):
    return b"httprr trace v1\n" + b"".join(b"%d %d\n%s%s" % (len(a), len(b), a, b) for a, b in records)


TRACE = httprr(on_the_wire("https://a/b", b"{}", 200, [b"one", b"two"], True))


def test_an_httprr_trace_gives_back_whatever_was_sent():
    rng = Random(0)
    for _ in range(60):
        calls = [
            (
                f"https://a/{n}?q=1",
                some_bytes(rng),
                rng.choice([200, 404]),
                [some_bytes(rng), some_bytes(rng)],
            )
            for n in range(rng.randint(1, 4))
        ]
        trace = httprr(*(on_the_wire(*call, rng.random() < 0.5) for call in calls))
        assert [
            (e.request.url, e.request.body, e.response.status, e.response.body) for e in imported(trace)
        ] == [(url, sent, status, b"".join(pieces)) for url, sent, status, pieces in calls]


def test_a_packed_trace_with_a_packed_body_and_no_scheme_is_read():
    record = on_the_wire("/b", b"", 200, [gzip.compress(b"ok")], True, ("Content-Encoding", "gzip"))
    (exchange,) = imported(gzip.compress(httprr(record)))
    assert (exchange.request.url, exchange.response.body) == ("https://a/b", b"ok")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (TRACE[:-3], "line 2: this httprr record is damaged or cut short"),
        (TRACE.replace(b"\r\n", b"\n"), "line ends changed"),
        (TRACE.decode().encode("utf-16"), "saved again as text"),
        (TRACE.replace(b"v1", b"v2"), "another version"),
        (TRACE.replace(b"3\r\ntwo", b"9\r\ntwo"), "chunks of the body are damaged"),
    ],
    ids=["cut", "line ends", "utf-16", "version", "chunks"],
)
def test_a_damaged_trace_is_refused_with_the_cause(data, words):
    with pytest.raises(ReplayError, match=words):
        imported(data)


STUB = {"request": {"method": "GET", "urlPath": "/a"}, "response": {"status": 200, "body": "ok"}}
JOURNAL = {"requests": [{"request": {"url": "/a"}, "responseDefinition": {"status": 200}}]}


@pytest.mark.parametrize("source", [STUB, [STUB], {"mappings": [STUB]}, JOURNAL])
def test_wiremock_is_refused_by_name(source):
    with pytest.raises(ReplayError, match=r"is a WireMock file.*replay record"):
        imported(source)


def test_damaged_bytes_never_give_a_traceback():
    rng = Random(0)
    tagged = as_yaml(vcrpy({"string": BytesIO(b"x")}, {istr("A"): iter([b"b"])}))
    for source in (TRACE, go_vcr("1.5s"), tagged, json.dumps(JOURNAL).encode()):
        for _ in range(200):
            data = bytearray(source)
            data[rng.randrange(len(data))] = rng.choice(b'019f :?,[]{!&*-\r\n"\xff')
            refused_or_storable(bytes(data))
