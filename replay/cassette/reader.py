"""A cassette from bytes that anyone may have written."""

from collections import deque
from dataclasses import replace
from typing import BinaryIO

from replay.cassette.frames import (
    Allowance,
    BadCassette,
    Record,
    damaged,
    has_more_frames,
    most_bytes,
    read_frames,
    read_signature,
)
from replay.cassette.records import BINARY, expect
from replay.cassette.spans import Span, join_spans, measure_spans
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.collector import collector_paused
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.limits import MAX_RECORDS
from replay.traffic.rope import Rope
from replay.traffic.start import Start


@collector_paused()
def read_cassette(source: BinaryIO) -> Cassette:
    read_signature(source)
    records = _measured_records(source)
    cassette = Cassette((), cut=True)
    ranked: list[tuple[int, Exchange]] = []
    inbound: list[tuple[int, Exchange]] = []
    bodies: list[Rope] = []
    edits: list[Edit] = []
    for number in range(1, len(records) + 1):
        record = records.popleft()
        try:
            if not cassette.cut or (record.get("type") == "header") != (number == 1):
                raise ValueError("it is out of place")
            match record.get("type"):
                case "header":
                    cassette = BINARY.read(
                        Cassette, {**record, "exchanges": [], "outcome": None, "cut": True}
                    )
                case "exchange":
                    bodies.append(join_spans(_spans(record), bodies))
                    record["request"]["body"] = bodies[-1]
                    ranked.append((expect(int, record.get("order")), BINARY.read(Exchange, record)))
                case "inbound":
                    inbound.append((expect(int, record.get("order")), BINARY.read(Exchange, record)))
                case "edit":
                    edits.append(BINARY.read(Edit, record))
                case "start":
                    cassette = replace(cassette, start=BINARY.read(Start, record))
                case "outcome":
                    cassette = replace(cassette, outcome=BINARY.read(Outcome, record))
                case "end":
                    cassette = replace(cassette, cut=False)
        except ValueError as error:
            raise _malformed(number, error) from error

    def in_order(pairs: list[tuple[int, Exchange]]) -> tuple[Exchange, ...]:
        ordered = (exchange for _, exchange in sorted(pairs, key=lambda pair: pair[0]))
        return tuple(_without_lost_edit(each, len(edits)) if cassette.cut else each for each in ordered)

    cassette = replace(cassette, exchanges=in_order(ranked), inbound=in_order(inbound), edits=tuple(edits))
    if problem := broken_reference(cassette):
        raise damaged(problem)
    return cassette


def is_derived(source: BinaryIO) -> bool:
    """Whether the header names a recording that this one came from, as a mutant's or a run's does."""
    read_signature(source)
    return bool(next(read_frames(source, Allowance()), {}).get("parent"))


def _measured_records(source: BinaryIO) -> deque[Record]:
    """Every record, once it is known that the bodies which their spans stand for will fit."""
    too_many = BadCassette(f"has more records than the limit of {MAX_RECORDS:,}.")
    if has_more_frames(source, MAX_RECORDS):
        raise too_many
    allowance, size, total = Allowance(), most_bytes(source), 0
    records: deque[Record] = deque()
    lengths: list[int] = []
    for record in read_frames(source, allowance):
        records.append(record)
        if len(records) > MAX_RECORDS:
            raise too_many
        if record.get("type") == "exchange":
            try:
                lengths.append(measure_spans(_spans(record), lengths))
            except ValueError as error:
                raise _malformed(len(records), error) from error
            total += lengths[-1]
            allowance.check_bodies(total, size)
    allowance.check_bodies(total, allowance.file_bytes)
    return records


def _spans(record: Record) -> list[Span]:
    return expect(list, expect(dict, record.get("request")).get("body", []))


def _malformed(number: int, error: ValueError) -> BadCassette:
    return damaged(f"record {number} is malformed ({error})")


def _without_lost_edit(exchange: Exchange, edit_count: int) -> Exchange:
    """Edits come after the exchanges, so a cut can take the edit that an exchange names."""
    served = exchange.served
    if served and served.edit is not None and served.edit >= edit_count:
        return replace(exchange, served=replace(served, edit=None))
    return exchange


def broken_reference(cassette: Cassette) -> str:
    """What, if anything, refers to a part that the cassette lacks."""
    for name, exchanges in (("exchange", cassette.exchanges), ("inbound exchange", cassette.inbound)):
        for number, exchange in enumerate(exchanges, 1):
            index = exchange.served.edit if exchange.served else None
            if index is not None and not 0 <= index < len(cassette.edits):
                return f"{name} {number} names an edit that is not there"
    if cassette.exchanges and not cassette.is_run:
        for edit in cassette.edits:
            if not 1 <= edit.exchange <= len(cassette.exchanges):
                return f"an edit names exchange {edit.exchange}, which is not there"
    return ""
