"""A cassette as bytes, a frame at a time."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import msgpack

from replay.cassette.frames import SIGNATURE, pack_frame
from replay.cassette.records import BINARY
from replay.cassette.spans import SpanWriter
from replay.errors import ReplayError
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.limits import MAX_BODY_BYTES, MAX_RECORDS, MIB


class CassetteWriter:
    """Returns bytes to append, so that a recorder can put each exchange on disk as it ends."""

    def __init__(self, written: int = 0) -> None:
        """`written` is the number of outbound exchanges that the file holds already."""
        self._spans = SpanWriter(written)

    def start(self, cassette: Cassette) -> bytes:
        return SIGNATURE + pack_frame(
            {"type": "header", **BINARY.header(replace(cassette, cut=False, start=None))}
        )

    def exchange(self, exchange: Exchange, order: int) -> bytes:
        """`order` ranks the request among the others, since exchanges may end in any order."""
        if len(exchange.request.body) > MAX_BODY_BYTES:
            raise ReplayError(f"a request body is larger than the limit of {MAX_BODY_BYTES // MIB} MiB.")
        record = BINARY.write(exchange)
        record["request"]["body"] = self._spans.spans(exchange.request.body)
        return pack_frame({"type": "exchange", "order": order, **record})

    def inbound(self, exchange: Exchange, order: int) -> bytes:
        """The same for a request to the agent."""
        return pack_frame({"type": "inbound", "order": order, **BINARY.write(exchange)})

    def finish(self, cassette: Cassette) -> bytes:
        records = [{"type": "edit", **BINARY.write(edit)} for edit in cassette.edits]
        if cassette.start:
            records.append({"type": "start", **BINARY.write(cassette.start)})
        if cassette.outcome:
            records.append({"type": "outcome", **BINARY.write(cassette.outcome)})
        if not cassette.cut:
            records.append({"type": "end"})
        return b"".join(map(pack_frame, records))


def encode(cassette: Cassette) -> Iterator[bytes]:
    # Further records hold the header, the start, the outcome and the end.
    count = len(cassette.exchanges) + len(cassette.inbound) + len(cassette.edits)
    if count + 3 + bool(cassette.start) > MAX_RECORDS:
        raise ReplayError(f"the cassette would have more records than the limit of {MAX_RECORDS:,}.")
    writer = CassetteWriter()
    yield writer.start(cassette)
    for order, exchange in enumerate(cassette.exchanges, 1):
        yield writer.exchange(exchange, order)
    for order, exchange in enumerate(cassette.inbound, 1):
        yield writer.inbound(exchange, order)
    yield writer.finish(cassette)


def digest(cassette: Cassette) -> str:
    """Names a recording by its exchanges, so that its mutants and runs can say where they came from."""
    total = hashlib.sha256()
    for exchange in cassette.exchanges:
        head = replace(exchange, request=replace(exchange.request, body=b""))
        total.update(
            msgpack.packb([BINARY.write(head), len(exchange.request.body)], unicode_errors="surrogatepass")
        )
        total.update(exchange.request.body)
    return total.hexdigest()
