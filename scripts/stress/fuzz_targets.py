"""What fuzz.py feeds, and the inputs that it starts from. Any error but ReplayError is a finding."""

import contextlib
import json
import struct
import zlib
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import msgpack
import yaml
from mitmproxy.io import tnetstring
from mitmproxy.test import tflow

from replay.cassette.frames import SIGNATURE, Allowance, framed, read_frames
from replay.cassette.importers.detect import import_recording
from replay.cassette.importers.harwriter import write_har
from replay.cassette.importers.jsonlines import write_lines
from replay.cassette.reader import read_cassette
from replay.cassette.redact.redactor import Redactor
from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.faults.base import fixed_choices
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import ScheduleParameters, parameters_of, parse_spec
from replay.faults.registry import catalogue
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.report.conversation import conversation_json, conversation_lines
from replay.report.result import diff_lines
from replay.settings.schema import Settings
from replay.staging.experiments.conditions import parse_condition
from replay.staging.experiments.metrics import METRICS
from replay.store.cassettes import load
from replay.trace.build import build_trace
from replay.traffic import jsonvalue
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Stop, ToolCall, Turn
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.jsonpath import compile_path, find_paths
from replay.traffic.limits import MIB
from replay.traffic.wire.compression import CODINGS, compress, decompress
from replay.traffic.wire.eventstream import EVENT_STREAM, WRAPPED_CHUNKS
from replay.traffic.wire.jsonarray import JSON_ARRAY
from replay.traffic.wire.ndjson import NDJSON
from replay.traffic.wire.sse import SSE

SAMPLE = load(Path(__file__).parents[2] / "tests/cassette/samples/v1.cassette")
ODD = [
    *(None, True, 0, -1, 2**63, 10**400, 1e308, float("nan"), float("inf"), [], {}, [None], [[]], {"": {}}),
    *("", "\ud800", "\0", "\x1b[2J", "[/b]", "{", "http://[", "²", "9" * 5000, '{"a":"\\ud800"}', "[1e999]"),
]
SEPARATOR = b"\xc1\xc1"
ODD_PARAMETERS = [
    *(
        "0",
        "1",
        "2",
        "-1",
        "0.5",
        "1e-320",
        "99",
        "204",
        "599",
        "1000000",
        "9" * 30,
        "true",
        "false",
        "null",
        "1ms",
    ),
    *(
        "",
        '"\\ud800"',
        "\udcff",
        '"\\r\\n"',
        "é😀",
        "{",
        "{a}",
        "%s",
        "\\1",
        "(",
        "[NaN]",
        "{}",
        '{"a":"\\ud800"}',
    ),
    *("$", "$..*", "$.*", "$.items[0]", "total", "id", "get_order"),
]
AIMS = ["", "@all", "@model", "@tool", "@1", "@2", "@3", "@4", "@5"]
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


def cassette(data):
    """The records get sound checksums and compression, which a fuzzer could not find."""
    opened = read_cassette(BytesIO(SIGNATURE + b"".join(map(framed, data.split(SEPARATOR)))))
    assert read_cassette(BytesIO(b"".join(encode(opened)))) == opened


def cassette_seed(value):
    return SEPARATOR.join(msgpack.packb(each, unicode_errors="surrogatepass") for each in records_of(value))


def split_and_rewrite(framing, data):
    frames = framing.split(data)
    assert b"".join(frame.raw for frame in frames) == data
    rewritten = framing.join(
        [framing.rewrite(frame, frame.data) if frame.data else frame for frame in frames]
    )
    framing.split(b"".join(rewritten))
    if all(frame.data is None for frame in frames):
        raise ReplayError("no event was read")


def streams(*framings):
    return [each.body.frames for each in map(decode, MODELS) if each.body.framing in framings]


def text_framing(framing):
    seeds = [b"".join(frame.raw for frame in frames) for frames in streams(framing)]
    return partial(split_and_rewrite, framing), seeds + [seed.replace(b"\n", b"\r\n") for seed in seeds]


def eventstream(data):
    """Each part is the headers' length, headers and payload, and gets its checksums. The last is left raw."""
    *parts, body = data.split(SEPARATOR)
    for part in reversed(parts):
        lengths = struct.pack(">II", 16 + len(part[1:]), int.from_bytes(part[:1]))
        message = lengths + struct.pack(">I", zlib.crc32(lengths)) + part[1:]
        body = message + struct.pack(">I", zlib.crc32(message)) + body
    with contextlib.suppress(ReplayError):
        split_and_rewrite(WRAPPED_CHUNKS, body)
    split_and_rewrite(EVENT_STREAM, body)


def eventstream_seed(frames):
    return b"".join(frame.raw[7:8] + frame.raw[12:-4] + SEPARATOR for frame in frames)


def compressed(data):
    if decompress(CODINGS[len(data[:1]) and data[0] % len(CODINGS)], data[1:].split(SEPARATOR), MIB) is None:
        raise ReplayError("it is not in that coding")


def compressed_seed(number):
    pieces, end = compress(CODINGS[number], [b"data: 1\n\n" * 9, b"data: 2\n\n"])
    return bytes([number]) + SEPARATOR.join([*pieces, end])


def codecs(data):
    data = data.ljust(1)
    read = decode(damaged_exchange((MODELS + TOOLS)[data[0] % len(MODELS + TOOLS)], data[1:]))
    _ = read.prompt(), read.turn, read.result, read.succeeded


def spec(data):
    parsed = parse_spec(data.decode("utf-8", "surrogateescape"))
    assert str(parse_spec(str(parsed))) == str(parsed)


def condition(data):
    try:
        parse_condition(data.decode("utf-8", "replace"))
    except ValueError as error:  # How it refuses; the file's reader adds the line.
        raise ReplayError(str(error)) from error


def applied_spec(data):
    """The bytes pick a fault, a target, and then pairs of a parameter and its value."""
    data = data.ljust(2)
    name = FAULTS[data[0] % len(FAULTS)]
    fields = list(parameters_of(catalogue()[name]).items()) or list(ScheduleParameters.model_fields.items())
    given = {}
    for place, choice in zip(data[2:8:2], data[3:8:2], strict=False):
        key, field = fields[place % len(fields)]
        values = fixed_choices(field.annotation) or ODD_PARAMETERS
        given[key] = f",{key}={values[choice % len(values)]}"
    written(MUTATOR, name + AIMS[data[1] % len(AIMS)] + "".join(given.values()))


def written(mutator, spec):
    return list(encode(replace(mutator.trace.cassette, edits=mutator.edits([spec]))))


def json_path(data):
    try:
        compile_path(text := data.decode("utf-8", "surrogateescape"))
    except ValueError as error:
        raise ReplayError(str(error)) from error
    find_paths(text, {"items": [{"sku": "x", "n": 1}, {"sku": None, "n": 2.5}, [True]], "total": 4})


def imported(data):
    if data[:1] < b"\x08" and len(data) > 1:
        data = json.dumps(damaged(DOCUMENTS[data[0] % len(DOCUMENTS)], data[1:])).encode()
    read_cassette(BytesIO(b"".join(encode(Redactor().cassette(import_recording(data, "file"))))))


def flows(data):
    """Damage to the values leaves the lengths around them sound. What follows the recipe is a raw flow."""
    flow = damaged(FLOW, data[:4])
    try:
        packed = tnetstring.dumps(flow)
    except ValueError as error:
        raise ReplayError("a flow cannot hold it") from error
    imported(packed + data[4:])


def redaction(data):
    url, kind, name, value, body = [*data.split(SEPARATOR, 4), b"", b"", b"", b""][:5]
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
    for result in (judge(baseline, clean), judge(Baseline(clean, Settings()), hostile)):
        jsonvalue.dump(result.to_json())
        list(diff_lines(result))
    list(write_har(hostile))
    list(write_lines(hostile))
    mutator = Mutator(baseline.trace)
    for name in FAULTS[choice % 8 :: 8]:
        with contextlib.suppress(ReplayError):
            written(mutator, name)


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
    except (TypeError, OverflowError) as error:
        raise ReplayError("MessagePack cannot hold it") from error
    commands(read_cassette(BytesIO(SIGNATURE + b"".join(map(framed, packed)))), clean, data[0])


MESSAGE = {"headers": {"a": ["b"]}, "body": {"string": "{}"}}
EXCHANGE = {"request": MESSAGE | {"method": "GET", "uri": "http://a/"}, "response": MESSAGE | {"status": 200}}
LINES = b"".join(write_lines(SAMPLE))
HAR = b"".join(write_har(SAMPLE))
DOCUMENTS = [{"interactions": [EXCHANGE]}, json.loads(HAR), json.loads(LINES.split(b"\n")[1])]
FLOW = tflow.twebsocketflow().get_state() | {"response": tflow.tresp().get_state()}
FLOW = {key: FLOW[key] for key in ("type", "request", "response", "websocket", "error")}
FLOW = tnetstring.loads(tnetstring.dumps(FLOW))  # With lists for its tuples.
RUBY = b"""http_interactions:
- request: &sent {method: post, uri: "http://a/", body: {encoding: ASCII-8BIT, string: !binary "e30="}}
  response:
    status: {code: 200}
    headers: {Content-Encoding: [gzip]}
    body: {base64_string: H4sIAAAAAAAAA6uuBQBDv6ajAgAAAA==}
- {request: *sent, response: {status_code: 200, content: !!python/unicode "\\u00e9", parsed_body: {a: 1.5}}}
"""
SPECS = [
    *(f"{name}{aim}".encode() for name in FAULTS for aim in ("", "@*/refunds,times=2,start=1s")),
    *(f'{name},{key}="1"'.encode() for name, fault in catalogue().items() for key in fault.model_fields),
]
CONDITIONS = [
    f"{name}{rest}".encode()
    for name in METRICS
    for rest in (" <= 1.5 * baseline + 2", "(a) > 5%", " within 3s")
]
MUTATOR = Mutator(build_trace(Cassette((MODELS[1], *TOOLS, MODELS[4]), Outcome(0)), Settings()))
# What a fuzzer is slow to spell by chance.
WORDS = [
    *(
        b"\\ud800",
        b"\xed\xa0\x80",
        b"\xef\xbb\xbf",
        b"\r\n",
        b"NaN",
        b"1e999",
        b"null",
        b"9" * 30,
        "²".encode(),
    ),
    *(b"data:", b"event:", b"@model:last", b"@tool:", b",path=$", b"!!binary ", b"!!float ", b"<<: ", b"? "),
]
RECIPES = [
    bytes([number, 7 * number % 256, 11 * number % 256, 13 * number % 256, number]) for number in range(54)
]
SECRETS = b'{"password":"hunter2hunter2","to":"ann@shop.example +1 415 555 0132 4242 4242 4242 4242"}'
TARGETS = {
    "cassette": (
        cassette,
        [cassette_seed(SAMPLE), *(cassette_seed(Cassette((each,) * 2)) for each in TOOLS)],
    ),
    "sse": text_framing(SSE),
    "ndjson": text_framing(NDJSON),
    "jsonarray": text_framing(JSON_ARRAY),
    "eventstream": (eventstream, list(map(eventstream_seed, streams(EVENT_STREAM, WRAPPED_CHUNKS)))),
    "compression": (compressed, list(map(compressed_seed, range(len(CODINGS))))),
    "codecs": (codecs, RECIPES),
    "specs": (spec, SPECS),
    "applied-specs": (applied_spec, [bytes([number, 0, 0, number]) for number in range(len(FAULTS))]),
    "conditions": (condition, CONDITIONS),
    "paths": (
        json_path,
        [b"items[0].sku", b"$..n", b"$.items[-1:0:-1]", b"$.items[?@.n > 1 && match(@.sku, 'x')]"],
    ),
    "import-json": (imported, [*RECIPES[:8], LINES, json.dumps(DOCUMENTS[0]).encode(), HAR]),
    "import-yaml": (imported, [yaml.dump(DOCUMENTS[0]).encode(), RUBY]),
    "import-flows": (flows, [bytes([number, 2 * number]) for number in range(100)]),
    "redaction": (
        redaction,
        [
            SEPARATOR.join(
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
