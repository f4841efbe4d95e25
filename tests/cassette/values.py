"""Cassettes for tests: seeded random ones that follow the model's own fields, and a fixed sample."""

from dataclasses import is_dataclass, replace
from enum import Enum
from random import Random
from types import UnionType
from typing import get_args, get_origin, get_type_hints

from replay.cassette.records import stored_fields
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.edit import Edit, Schedule
from replay.traffic.exchange import Difference, Exchange, Label, Message, Served
from replay.traffic.http import Chunk, Ending, Headers, Request, Response

_TEXTS = ["", "a", "é😀", "line\nbreak\r\u2028", "\ud800!", "\0", '"quoted" \\', "NaN", " # no comment"]
_BODIES = [
    *(b"", b"\xff\x00\xfe", b"\xef\xbb\xbf{}", "é😀\r\n".encode(), b"\xed\xa0\x80", b"[" * 198 + b"]" * 198),
    *(b'{"a":1}', b'{"a": 1}', b'{"a":1,"a":2}', b"[1.0,1e3,-0.0]", b"[NaN]", b'["\\ud800"]', b'{"json":1}'),
]


def random_value(kind, rng):
    if kind is Headers:
        return Headers.of((rng.choice(_TEXTS), rng.choice(_TEXTS)) for _ in range(rng.randrange(3)))
    if isinstance(kind, UnionType):
        return rng.choice([None, random_value(get_args(kind)[0], rng)])
    if get_origin(kind) is tuple:
        return tuple(random_value(get_args(kind)[0], rng) for _ in range(rng.randrange(4)))
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        value = kind(**{field.name: random_value(hints[field.name], rng) for field in stored_fields(kind)})
        return replace(value, status=rng.choice([0, 200, 529])) if kind is Response else value
    if issubclass(kind, Enum):
        return rng.choice(list(kind))
    return rng.choice(
        {
            str: _TEXTS,
            bytes: [*_BODIES, rng.randbytes(40)],
            int: [0, 1, -9, 2**63 - 1],
            float: [0.0, 1.0, rng.randrange(10**9) / 1e6],
            bool: [True, False],
        }[kind]
    )


def random_cassette(seed):
    """Any cassette whose parts refer to each other soundly."""
    rng = Random(seed)
    cassette = random_value(Cassette, rng)
    edits = tuple(replace(edit, exchange=1) for edit in cassette.edits)

    def sound(exchange):
        edit = rng.choice([None, *range(len(edits))])
        return replace(exchange, served=exchange.served and replace(exchange.served, edit=edit))

    exchanges, inbound = (tuple(map(sound, each)) for each in (cassette.exchanges, cassette.inbound))
    return replace(cassette, exchanges=exchanges, inbound=inbound, edits=edits)


def model_classes(kind=Cassette):
    """Every dataclass and enumeration that a cassette can hold."""
    found = {each for argument in get_args(kind) for each in model_classes(argument)}
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        return {kind}.union(*(model_classes(hints[field.name]) for field in stored_fields(kind)))
    return {kind} if isinstance(kind, type) and issubclass(kind, Enum) else found


_JSON = Headers.of([("Content-Type", "application/json")])
_FIRST = '{"role":"system","content":"You refund orders, and never twice."},{"role":"user","content":"Café"}'
_CHAT = "https://model.example/v1/chat/completions"

# What samples/v1.cassette and samples/v1.jsonl hold. Neither it nor they may change.
SAMPLE = Cassette(
    exchanges=(
        Exchange(
            Request("POST", _CHAT, _JSON, f'{{"messages":[{_FIRST}]}}'.encode()),
            Response(
                200,
                Headers.of([("content-type", "text/event-stream"), ("vary", "a"), ("vary", "b")]),
                (Chunk(b'data: {"n":1}\n\n', 0.25), Chunk(b"data: [DONE]\n\n", 0.375001, 2.0)),
                at=0.125,
                coding="gzip",
            ),
            served=Served(Label.EXACT, 1, committed=True),
        ),
        Exchange(
            Request("POST", _CHAT, _JSON, f'{{"messages":[{_FIRST},{{"role":"user"}}]}}'.encode()),
            Response(0, ending=Ending.RESET, delay=0.5),
            started=1.5,
            branch="worker",
            served=Served(Label.ALIGNED, 2, (Difference("$.n", "1", None),), edit=0, beyond=True),
        ),
        Exchange(
            Request("GET", "https://shop.example/live"),
            Response(101),
            started=2.0,
            messages=(Message(True, b"hello", at=0.5), Message(False, b"\xff\x00", False, 0.75)),
            served=Served(Label.STUB),
        ),
    ),
    outcome=Outcome(
        -9, b"Refunded.\n", b"\xfe", b"yes\n", 3.5, Stopped.TIMEOUT, ("sleep",), ("a:1",), ("7",)
    ),
    edits=(
        Edit(
            2,
            ("net.reset@2",),
            "The connection broke.",
            Response(0, ending=Ending.RESET),
            Schedule(None, 0.5),
            7,
        ),
    ),
    parent="ab" * 32,
    created=1_700_000_000.5,
)
