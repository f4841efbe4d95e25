"""From the messages that other tools keep to the form that a cassette holds."""

import re
from collections.abc import Iterable
from dataclasses import replace

from replay.cassette.importers.node import Node
from replay.traffic.exchange import Exchange
from replay.traffic.http import Headers
from replay.traffic.limits import MAX_BODY_BYTES, MAX_EXCHANGES, MAX_IMPORT_BYTES, MIB
from replay.traffic.wire.compression import CODINGS, BodyTooLarge
from replay.traffic.wire.transfer import plain_request, plain_response

GZIP_MAGIC = b"\x1f\x8b"
_MAGICS = {"gzip": GZIP_MAGIC, "zstd": b"\x28\xb5\x2f\xfd"}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def read_headers(fields: Iterable[tuple[str, Node]]) -> Headers:
    """Leaves out HTTP/2's pseudo-headers, and parts the repeats that browsers join with line ends."""
    return Headers.of(
        (name, line)
        for name, value in fields
        if not name.startswith(":")
        for line in re.split(r"[\r\n]+", value.text("").strip("\r\n"))
    )


def exchange_nodes(listing: Node) -> list[Node]:
    """The list's items, if they are not too many to read."""
    if isinstance(listing.value, list) and len(listing.value) > MAX_EXCHANGES:
        raise listing.error(f"there are more exchanges than the limit of {MAX_EXCHANGES:,}")
    return listing.items()


def plain_exchanges(entries: Iterable[tuple[Exchange, Node]]) -> tuple[Exchange, ...]:
    """From each exchange as its recorder kept it, and where it stands in the file."""
    exchanges: list[Exchange] = []
    total = 0
    for kept, place in entries:
        try:
            exchange = _plain(kept)
        except BodyTooLarge as error:
            raise place.error(str(error)) from error
        sizes = len(exchange.request.body), sum(len(chunk.data) for chunk in exchange.response.chunks)
        total += sum(sizes)
        if max(sizes) > MAX_BODY_BYTES:
            raise place.error(f"a body is larger than the limit of {MAX_BODY_BYTES // MIB} MiB")
        if total > MAX_IMPORT_BYTES:
            raise place.error(f"the bodies expand past the limit of {MAX_IMPORT_BYTES // MIB} MiB")
        exchanges.append(exchange)
    return tuple(exchanges)


def _plain(exchange: Exchange) -> Exchange:
    request, response = exchange.request, exchange.response
    request = plain_request(replace(request, headers=_true_coding(request.headers, request.body)))
    if request.method != "HEAD":
        response = replace(response, headers=_true_coding(response.headers, response.body))
    return replace(exchange, request=request, response=plain_response(response, request.method))


def _true_coding(headers: Headers, body: bytes) -> Headers:
    """Recorders decode a body and keep its Content-Encoding, or filter the header and keep the bytes."""
    coding = headers.coding
    if coding not in CODINGS and body.startswith(GZIP_MAGIC):
        media = headers.media_type
        is_archive = "/" in media and "json" not in media and not media.startswith("text/")
        return headers if is_archive else headers.with_value("content-encoding", "gzip")
    if not coding or coding == "aws-chunked":
        return headers
    decoded = _is_text(body) or not body.startswith(_MAGICS.get(coding, b""))
    return headers.without("content-encoding") if decoded else headers


def _is_text(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return not _CONTROL.search(body)
