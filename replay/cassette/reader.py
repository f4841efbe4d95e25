"""A cassette from bytes that anyone may have written."""

from dataclasses import replace
from typing import BinaryIO

from replay.cassette.frames import BadCassette, Record, damaged, read_frames, read_signature
from replay.cassette.records import from_data
from replay.cassette.spans import join_spans
from replay.model.cassette import Cassette, Outcome
from replay.model.edit import Edit
from replay.model.exchange import Exchange
from replay.model.limits import MAX_CASSETTE_BYTES, MAX_EXCHANGES, MIB


def read_cassette(source: BinaryIO) -> Cassette:
    read_signature(source)
    cassette = Cassette((), cut=True)
    ranked: list[tuple[int, Exchange]] = []
    bodies: list[bytes] = []
    edits: list[Edit] = []
    total = 0
    for count, (record, size) in enumerate(read_frames(source), 1):
        try:
            match record.get("type"):
                case "header":
                    cassette = from_data(Cassette, {**record, "exchanges": [], "cut": True})
                case "exchange":
                    exchange = _read_exchange(record, bodies)
                    ranked.append((from_data(int, record.get("order")), exchange))
                    bodies.append(exchange.request.body)
                    total += len(exchange.request.body)
                case "edit":
                    edits.append(from_data(Edit, record))
                case "outcome":
                    cassette = replace(cassette, outcome=from_data(Outcome, record))
                case "end":
                    cassette = replace(cassette, cut=False)
        except ValueError as error:
            raise damaged(f"record {count} is malformed ({error})") from error
        total += size
        if total > MAX_CASSETTE_BYTES or count > MAX_EXCHANGES:
            raise BadCassette(
                f"is past the limit of {MAX_CASSETTE_BYTES // MIB} MiB or {MAX_EXCHANGES} records."
            )
    exchanges = tuple(exchange for _, exchange in sorted(ranked, key=lambda pair: pair[0]))
    return checked(replace(cassette, exchanges=exchanges, edits=tuple(edits)))


def _read_exchange(record: Record, earlier: list[bytes]) -> Exchange:
    request = from_data(dict, record.get("request"))
    body = join_spans(from_data(list, request.get("body", [])), earlier)
    return from_data(Exchange, {**record, "request": {**request, "body": body}})


def checked(cassette: Cassette) -> Cassette:
    """The cassette, once every number by which its parts refer to each other is known to be sound."""
    if cassette.is_run:
        fired = [
            each.served.edit for each in cassette.exchanges if each.served and each.served.edit is not None
        ]
        if not all(0 <= index < len(cassette.edits) for index in fired):
            raise damaged("an exchange names an edit that is not there")
    elif cassette.exchanges and not all(
        1 <= edit.exchange <= len(cassette.exchanges) for edit in cassette.edits
    ):
        raise damaged("an edit names an exchange that is not there")
    return cassette
