"""Replay's own text form: one record a line, for people and scripts to edit."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from replay.cassette.importers.jsontext import documents
from replay.cassette.reader import broken_reference
from replay.cassette.records import Dialect, expect
from replay.errors import ReplayError, did_you_mean
from replay.traffic import jsonvalue
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.jsonvalue import Json
from replay.traffic.limits import MAX_EXCHANGES, MAX_NESTING, MAX_RECORDS

VERSION = 1
_TYPES = ("header", "exchange", "inbound", "edit", "outcome")
# How deep a body sits in its record, at most.
_BODY_DEPTH = 8


def _write_bytes(data: bytes) -> Json:
    """The most readable form that gives the very same bytes again."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}
    if text.startswith(("{", "[")) and "NaN" not in text and "Infinity" not in text:
        value = padded = jsonvalue.parse(text)
        if len(text) > MAX_NESTING:
            for _ in range(_BODY_DEPTH):
                padded = [padded]
        if jsonvalue.dump(value) == text and not jsonvalue.too_deep(padded):
            return {"json": value}
    return text


def _read_bytes(data: Json) -> bytes:
    match data:
        case str():
            return data.encode("utf-8", "surrogatepass")
        case {"json": value} if len(data) == 1:
            return jsonvalue.dump(value).encode()
        case {"base64": str(text)} if len(data) == 1:
            try:
                return base64.b64decode(text, validate=True)
            except ValueError:
                raise ValueError("this is not valid base64") from None
    raise ValueError('expected text, {"json": VALUE} or {"base64": TEXT}')


class _Typed(Dialect):
    """A person wrote the keys, so an unknown one is a mistake and must not be skipped."""

    def field_named(self, key: Any, known: Mapping[str, object]) -> str:
        name: str = key.strip().lower().replace("-", "_")
        if name not in known:
            raise ValueError(f"unknown key {key[:80]!r}.{did_you_mean(name[:100], known)}")
        return name


_TEXT = _Typed(bytes, _write_bytes, _read_bytes)


def write_lines(cassette: Cassette) -> Iterator[bytes]:
    yield _line("header", {"version": VERSION, **_TEXT.header(cassette)})
    for exchange in cassette.exchanges:
        yield _line("exchange", _TEXT.write(exchange))
    for exchange in cassette.inbound:
        yield _line("inbound", _TEXT.write(exchange))
    for edit in cassette.edits:
        yield _line("edit", _TEXT.write(edit))
    if cassette.outcome:
        yield _line("outcome", _TEXT.write(cassette.outcome))


def _line(kind: str, members: dict[str, Json]) -> bytes:
    return f"{jsonvalue.dump({'type': kind, **members})}\n".encode()


def is_record(value: Json) -> bool:
    return isinstance(value, dict) and any(key.lower() == "type" for key in value)


def read_lines(text: str, name: str) -> Cassette:
    header, outcome = Cassette(()), None
    exchanges: list[Exchange] = []
    inbound: list[Exchange] = []
    edits: list[Edit] = []
    for count, (line, record) in enumerate(_counted_records(text, name)):
        try:
            match _take(record, "type"):
                case "header" if count == 0:
                    header = _read_header(record)
                case "exchange":
                    exchanges.append(_sound(_TEXT.read(Exchange, record)))
                case "inbound":
                    inbound.append(_sound(_TEXT.read(Exchange, record)))
                case "edit":
                    edits.append(_TEXT.read(Edit, record))
                case "outcome" if outcome is None:
                    outcome = _TEXT.read(Outcome, record)
                case "header" | "outcome":
                    raise ValueError("a recording has at most one header, which comes first, and one outcome")
                case other:
                    hint = did_you_mean(str(other)[:100], _TYPES)
                    raise ValueError(f"`type` must be one of {', '.join(_TYPES)}.{hint}")
        except ValueError as error:
            problem = str(error) if str(error).endswith((".", "?")) else f"{error}."
            raise ReplayError(f"{name}, line {line}: {problem}") from error
    cassette = replace(
        header, exchanges=tuple(exchanges), inbound=tuple(inbound), edits=tuple(edits), outcome=outcome
    )
    if problem := broken_reference(cassette):
        raise ReplayError(f"{name}: {problem}. Correct the number, or remove the line.")
    return cassette


def _counted_records(text: str, name: str) -> list[tuple[int, Json]]:
    """Counted before any is read, which takes far longer."""
    records, exchanges = [], 0
    for line, record in documents(text, name):
        records.append((line, record))
        exchanges += isinstance(record, dict) and "request" in map(str.lower, record)
        if exchanges > MAX_EXCHANGES or len(records) > MAX_RECORDS:
            kind, limit = (
                ("exchanges", MAX_EXCHANGES) if exchanges > MAX_EXCHANGES else ("records", MAX_RECORDS)
            )
            raise ReplayError(f"{name}, line {line}: there are more {kind} than the limit of {limit:,}.")
    return records


def _take(record: Json, wanted: str) -> Json:
    key = next((key for key in expect(dict, record) if key.lower() == wanted), wanted)
    value = record.pop(key, None)
    return value.strip().lower() if isinstance(value, str) else value


def _read_header(record: dict[str, Json]) -> Cassette:
    if (version := _take(record, "version")) not in (None, VERSION, str(VERSION)):
        raise ValueError(
            f"this Replay reads version {VERSION}, not {jsonvalue.brief(version)}. Upgrade Replay"
        )
    for key in record:
        if key.lower() in ("exchanges", "inbound", "edits", "outcome"):
            raise ValueError(f"{key} cannot be in the header. Give each a line of its own")
    return _TEXT.read(Cassette, {**record, "exchanges": []})


def _sound(exchange: Exchange) -> Exchange:
    if exchange.response.status != 0 and exchange.response.status not in range(100, 1000):
        raise ValueError(f"response: status: {exchange.response.status} is not an HTTP status")
    return exchange
