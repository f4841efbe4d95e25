"""From a message as it crossed the wire to the form that a cassette holds."""

from dataclasses import replace

from replay.traffic.http import TRANSFER_HEADERS, Request, Response
from replay.traffic.wire.compression import decompress


def plain_request(request: Request) -> Request:
    """The request without its compression and transfer headers."""
    headers = request.headers.without(*TRANSFER_HEADERS)
    plain = decompress(headers.coding, [request.body])
    if plain is None:
        return replace(request, headers=headers)
    return replace(request, headers=headers.without("content-encoding"), body=plain[0])


def plain_response(response: Response, method: str) -> Response:
    """The response without its compression and transfer headers. Bytes that do not decode are kept."""
    if method == "HEAD":
        # Its headers describe a body that is never sent, so they cannot be worked out again.
        return response
    headers = response.headers.without(*TRANSFER_HEADERS)
    plain = decompress(headers.coding, [chunk.data for chunk in response.chunks])
    if plain is None:
        return replace(response, headers=headers)
    pairs = zip(response.chunks, plain, strict=True)
    chunks = tuple(replace(chunk, data=data) for chunk, data in pairs if data)
    return replace(
        response, headers=headers.without("content-encoding"), chunks=chunks, coding=headers.coding
    )
