"""What scripts/fuzz.py feeds, and the inputs that it starts from. Any error but ReplayError is a finding."""

import contextlib
import json
import struct
import zlib
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import msgpack
import yaml

from replay.cassette.frames import SIGNATURE, Allowance, read_frames
from replay.cassette.reader import read_cassette
from replay.cassette.writer import encode
from replay.checks.assess import assess
from replay.codecs.answer import compose
from replay.codecs.decoded import decode
from replay.codecs.registry import codec_for
from replay.errors import ReplayError
from replay.faults.registry import catalogue
from replay.importers.detect import import_recording
from replay.importers.harwriter import write_har
from replay.importers.jsonlines import write_lines
from replay.model import jsonvalue
from replay.model.cassette import Cassette, Outcome
from replay.model.conversation import Stop, ToolCall, Turn
from replay.model.exchange import Exchange
from replay.model.http import Chunk, Headers, Request, Response
from replay.mutation.mutator import Mutator
from replay.mutation.spec import parse_spec
from replay.playback.baseline import Baseline
from replay.redact.redactor import Redactor
from replay.report.conversation import conversation_json, conversation_lines
from replay.report.result import diff_lines
from replay.settings.schema import Settings
from replay.staging.experiments.conditions import parse_condition
from replay.staging.experiments.metrics import METRICS
from replay.store.cassettes import load
from replay.trace.build import build_trace
from replay.wire import zstd
from replay.wire.eventstream import EVENT_STREAM, WRAPPED_CHUNKS
from replay.wire.jsonarray import JSON_ARRAY
from replay.wire.ndjson import NDJSON
from replay.wire.sse import SSE

SAMPLE = load(Path(__file__).parent.parent / "tests/cassette/samples/v1.cassette")
ODD = [
    *(None, True, 0, -1, 2**63, 10**400, 1e308, float("nan"), float("inf"), [], {}, [None], [[]], {"": {}}),
    *("", "\ud800", "\0", "\x1b[2J", "[/b]", "{", "http://[", "²", "9" * 5000, '{"a":"\\ud800"}', "[1e999]"),
]
FAULTS = sorted(catalogue())
HISTORY = [{"role": "user", "content": "Refund A7"}, {"role": "tool", "tool_call_id": "c", "content": "{}"}]
ASKED = {"model": "m", "max_tokens": 9, "messages": HISTORY, "input": HISTORY, "anthropic_version": "1"}
ASKED["contents"] = [{"role": "user", "parts": [{"text": "Refund A7"}]}]
PATHS = (
    *("/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"),
    *(f"/v1beta/models/m:{verb}" for verb in ("generateContent", "streamGenerateContent")),
    *(f"/model/m/{verb}" for verb in ("converse", "converse-stream", "invoke-with-response-stream")),
)


def model_exchange(path, streamed):
    request = Request(
        "POST", f"https://m.example{path}", body=json.dumps(ASKED | {"stream": streamed}).encode()
    )
    turn = Turn("I will look.", (ToolCall("get_order", {"id": "A7", "total": 4}, "c"),), Stop.TOOLS)
    return Exchange(request, compose(codec_for(request), request, turn))


def tool_exchange(path, sent, result):
    request = Request("POST", f"https://shop.example{path}", body=json.dumps(sent).encode())
    return Exchange(request, Response.of_json(200, result))


MODELS = [model_exchange(path, streamed) for path in PATHS for streamed in (False, True)]
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get_order", "arguments": {}}}
TOOLS = [
    tool_exchange("/refunds", {"id": "A7"}, {"total": 4.5, "items": [{"sku": "x"}], "day": "2025-01-02"}),
    tool_exchange(
        "/mcp", CALL, {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "{}"}]}}
    ),
    tool_exchange(
        "/mcp", CALL | {"method": "tools/list"}, {"id": 1, "result": {"tools": [{"name": "get_order"}]}}
    ),
]


def damaged(value, recipe):
    """Each two bytes of the recipe put an odd value in one place."""
    for place, odd in zip(recipe[:8:2], recipe[1:8:2], strict=False):
        paths = [path for path, _ in jsonvalue.walk(value)]
        value = jsonvalue.with_value(
            value, paths[(place + 256 * (odd >> 5)) % len(paths)], ODD[odd % 32 % len(ODD)]
        )
    return value


def damaged_exchange(exchange, recipe):
    body = decode(exchange).body
    events = dict(body.values())
    whole = damaged([exchange.request.json(), *events.values()], recipe)
    asked, *values = whole if isinstance(whole, list) and whole else [whole]
    for index, value in zip(events, values, strict=False):
        body = body.with_data(index, json.dumps(value))
    return Exchange(replace(exchange.request, body=json.dumps(asked).encode()), body.into(exchange.response))


def records_of(cassette):
    return list(read_frames(BytesIO(b"".join(encode(cassette))[len(SIGNATURE) :]), Allowance()))


def framed(plain):
    """With sound checksums, which a fuzzer could not find."""
    packed = zstd.compress(plain, 1)
    sizes = struct.pack(">III", len(packed), len(plain), zlib.crc32(packed))
    return sizes + struct.pack(">I", zlib.crc32(sizes)) + packed


def cassette(data):
    return read_cassette(BytesIO(SIGNATURE + b"".join(map(framed, data.split(b"\xc1")))))


def cassette_seed(value):
    return b"\xc1".join(msgpack.packb(each, unicode_errors="surrogatepass") for each in records_of(value))


def framing(*framings):
    def target(data):
        for each in framings:
            frames = each.split(data)
            assert b"".join(frame.raw for frame in frames) == data
            each.join([each.rewrite(frame, frame.data) if frame.data else frame for frame in frames])

    streams = (decode(exchange) for exchange in MODELS)
    return target, [each.response.body for each in streams if each.body.framing in framings]


def codecs(data):
    data = data.ljust(1)
    read = decode(damaged_exchange((MODELS + TOOLS)[data[0] % len(MODELS + TOOLS)], data[1:]))
    _ = read.prompt(), read.turn, read.result, read.succeeded


def spec(data):
    parsed = parse_spec(data.decode("utf-8", "surrogateescape"))
    assert str(parse_spec(str(parsed))) == str(parsed)


def condition(data):
    with contextlib.suppress(ValueError):  # How it refuses; the file's reader adds the line.
        parse_condition(data.decode("utf-8", "replace"))


def imported(data):
    if data[:1] < b"\x08" and len(data) > 1:
        data = json.dumps(damaged(DOCUMENTS[data[0] % len(DOCUMENTS)], data[1:])).encode()
    read_cassette(BytesIO(b"".join(encode(Redactor().cassette(import_recording(data, "file"))))))


def redaction(data):
    url, kind, name, value, body = [*data.split(b"\xc1", 4), b"", b"", b"", b""][:5]
    url, kind, name, value = (each.decode("utf-8", "surrogateescape") for each in (url, kind, name, value))
    headers = Headers((("content-type", kind), (name, value)))
    response = Response(200, headers, (Chunk(body[:9]), Chunk(body[9:])))
    exchange = Exchange(Request("POST", url, headers, body), response)
    Redactor({"API_KEY": "hunter2hunter2"}, "salt").cassette(Cassette((exchange,), Outcome(0, body)))


def commands(hostile, clean, choice):
    """What `replay show`, `diff`, `export` and `mutate` do with a cassette once it has opened."""
    trace = build_trace(hostile.as_first_served(), Settings())
    jsonvalue.dump(conversation_json(trace))
    list(conversation_lines(trace, True))
    baseline = Baseline(hostile, Settings())
    for result in (assess(baseline, clean), assess(Baseline(clean, Settings()), hostile)):
        jsonvalue.dump(result.to_json())
        list(diff_lines(result))
    list(write_har(hostile))
    list(write_lines(hostile))
    mutator = Mutator(baseline.trace)
    for name in FAULTS[choice % 8 :: 8]:
        with contextlib.suppress(ReplayError):
            list(encode(mutator.mutant([name])))


def hostile_traffic(data):
    data = data.ljust(3)
    clean = (MODELS[data[0] % len(MODELS)], TOOLS[data[0] // len(MODELS) % len(TOOLS)]) * 2
    exchanges = list(clean)
    exchanges[data[1] % 4] = damaged_exchange(clean[data[1] % 4], data[3:])
    commands(Cassette(tuple(exchanges), Outcome(0, b"Done")), Cassette(clean, Outcome(0)), data[2])


def hostile_records(data):
    data = data.ljust(1)
    clean = SAMPLE if data[0] & 8 else Cassette((MODELS[1], TOOLS[0]), SAMPLE.outcome)
    try:
        packed = [
            msgpack.packb(each, unicode_errors="surrogatepass")
            for each in damaged(records_of(clean), data[1:])
        ]
    except (TypeError, OverflowError):
        return  # MessagePack cannot hold it.
    commands(read_cassette(BytesIO(SIGNATURE + b"".join(map(framed, packed)))), clean, data[0])


MESSAGE = {"headers": {"a": ["b"]}, "body": {"string": "{}"}}
EXCHANGE = {"request": MESSAGE | {"method": "GET", "uri": "http://a/"}, "response": MESSAGE | {"status": 200}}
LINES = b"".join(write_lines(SAMPLE))
DOCUMENTS = [
    {"interactions": [EXCHANGE]},
    json.loads(b"".join(write_har(SAMPLE))),
    json.loads(LINES.split(b"\n")[1]),
]
SENT = b"6:scheme;4:http,4:host;1:a;4:port;2:80#4:path;1:/,6:method;3:GET,7:content;0:,"
FLOW = b"4:type;4:http;7:request;%d:%b}" % (len(SENT), SENT)
RECIPES = [
    bytes([number, 7 * number % 256, 11 * number % 256, 13 * number % 256, number]) for number in range(54)
]
SECRETS = b'{"password":"hunter2hunter2","to":"ann@shop.example +1 415 555 0132 4242 4242 4242 4242"}'
TARGETS = {
    "cassette": (cassette, [cassette_seed(SAMPLE)]),
    "sse": framing(SSE),
    "ndjson": framing(NDJSON),
    "eventstream": framing(EVENT_STREAM, WRAPPED_CHUNKS),
    "jsonarray": framing(JSON_ARRAY),
    "codecs": (codecs, RECIPES),
    "specs": (
        spec,
        [f"{name}@tool:a:2,times=2,start=1s".encode() for name in FAULTS]
        + [f'{name},{key}="1"'.encode() for name, fault in catalogue().items() for key in fault.model_fields],
    ),
    "conditions": (condition, [f"{name} <= 1.5 * baseline + 2 within 3s".encode() for name in METRICS]),
    "importers": (
        imported,
        [*RECIPES[:8], LINES, b"%d:%b}" % (len(FLOW), FLOW), yaml.dump(DOCUMENTS[0]).encode()],
    ),
    "redaction": (
        redaction,
        [
            b"\xc1".join(
                [b"https://u:pw@a.example/?api_key=abcdefgh1234", kind, b"cookie", b"id=abcdefgh12", body]
            )
            for kind, body in (
                (b"application/json", SECRETS),
                (b"application/x-www-form-urlencoded", b"client_secret=abc%20defgh123&a=1"),
                (
                    b"multipart/form-data; boundary=b",
                    b'--b\r\nx: y; name="token"\r\n\r\nabcdefgh123\r\n--b--',
                ),
                *((each.response.headers.media_type.encode(), each.response.body) for each in MODELS[1::2]),
            )
        ],
    ),
    "hostile-traffic": (hostile_traffic, RECIPES),
    "hostile-records": (hostile_records, RECIPES),
}
