"""A pass over every text that a cassette holds."""

import re
from dataclasses import replace

from replay.cassette.redact.bodies import visit_bytes, visit_chunks, visit_messages, visit_text, visit_texts
from replay.cassette.redact.names import Role, header_role
from replay.cassette.redact.passes import Pass
from replay.cassette.redact.scanning import Form
from replay.cassette.redact.spans import to_bytes
from replay.cassette.redact.states import visit_state
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.edit import Edit
from replay.traffic.exchange import Difference, Exchange
from replay.traffic.http import Headers, Request, Response

_LAST_NAME = re.compile(r"""([\w-]{1,100})["'\]]*\Z""")


def visit_request(request: Request, visit: Pass) -> Request:
    headers = _visit_headers(request.headers, visit)
    url = visit_text(request.url, visit, Form.URL)
    body = visit_bytes(request.body, request.headers, visit)
    if headers is request.headers and url is request.url and body is request.body:
        return request
    return Request(request.method, url, _with_length(headers, len(request.body), len(body)), body)


def visit_exchange(exchange: Exchange, visit: Pass) -> Exchange:
    sent = visit_sent(exchange, visit)
    return replace(sent, response=_visit_response(exchange.request, exchange.response, visit))


def visit_sent(exchange: Exchange, visit: Pass) -> Exchange:
    """All but the response."""
    served = exchange.served
    return replace(
        exchange,
        request=visit_request(exchange.request, visit),
        messages=visit_messages(exchange.messages, visit),
        branch=visit_text(exchange.branch, visit),
        served=served
        and replace(served, differences=tuple(_visit_difference(d, visit) for d in served.differences)),
    )


def visit_outcome(outcome: Outcome, visit: Pass) -> Outcome:
    return replace(
        outcome,
        stdin=visit_bytes(outcome.stdin, Headers(), visit),
        stdout=visit_bytes(outcome.stdout, Headers(), visit),
        stderr=visit_bytes(outcome.stderr, Headers(), visit),
        orphans=visit_texts(outcome.orphans, visit),
        blocked=visit_texts(outcome.blocked, visit),
        given=visit_texts(outcome.given, visit),
        state=outcome.state and visit_state(outcome.state, visit),
    )


def visit_cassette(cassette: Cassette, visit: Pass) -> Cassette:
    requests = _edited_requests(cassette)
    return replace(
        cassette,
        exchanges=tuple(visit_exchange(exchange, visit) for exchange in cassette.exchanges),
        inbound=tuple(visit_exchange(exchange, visit) for exchange in cassette.inbound),
        edits=tuple(
            _visit_edit(requests.get(index, Request("GET", "")), edit, visit)
            for index, edit in enumerate(cassette.edits)
        ),
        outcome=cassette.outcome and visit_outcome(cassette.outcome, visit),
    )


def _edited_requests(cassette: Cassette) -> dict[int, Request]:
    """The request that each edit answers, where the cassette holds it. A run numbers its exchanges anew."""
    if cassette.is_run:
        return {
            e.served.edit: e.request for e in cassette.exchanges if e.served and e.served.edit is not None
        }
    return {
        index: cassette.exchange(edit.exchange).request
        for index, edit in enumerate(cassette.edits)
        if 1 <= edit.exchange <= len(cassette.exchanges)
    }


def _visit_edit(request: Request, edit: Edit, visit: Pass) -> Edit:
    return replace(
        edit,
        specs=visit_texts(edit.specs, visit),
        summary=visit_text(edit.summary, visit),
        response=_visit_response(request, edit.response, visit),
    )


def _visit_response(request: Request, response: Response, visit: Pass) -> Response:
    headers, chunks = _visit_headers(response.headers, visit), visit_chunks(request, response, visit)
    if chunks is not response.chunks:
        headers = _with_length(headers, len(response.body), sum(len(chunk.data) for chunk in chunks))
    return replace(response, headers=headers, chunks=chunks)


def _visit_headers(headers: Headers, visit: Pass) -> Headers:
    fields, plain = list(headers.fields), []
    for index, (name, value) in enumerate(fields):
        if (role := header_role(name)) is Role.PLAIN:
            plain.append(value)
        else:
            fields[index] = name, visit_text(value, visit, role)
    # Most headers hold nothing, and one look at them all shows that.
    if visit(to_bytes("\n".join(plain)), Form.TEXT):
        fields = [(n, visit_text(v, visit) if header_role(n) is Role.PLAIN else v) for n, v in fields]
    return headers if tuple(fields) == headers.fields else Headers(tuple(fields))


def _with_length(headers: Headers, old: int, new: int) -> Headers:
    """A stated length stays as true, or as false, as it was."""
    if old == new:
        return headers
    return Headers.of(
        (name, str(max(0, int(value) + new - old)))
        if name.lower() == "content-length" and re.fullmatch("[0-9]{1,18}", value)
        else (name, value)
        for name, value in headers
    )


def _visit_difference(difference: Difference, visit: Pass) -> Difference:
    name = _LAST_NAME.search(difference.path[-110:])
    member = f'"{name[1] if name else ""}":'

    def side(value: str | None) -> str | None:
        # Under its field's name, a value is judged as it was in the body.
        return value and visit_text(f"{member}{value}}}", visit).partition('":')[2].removesuffix("}")

    return Difference(visit_text(difference.path, visit), side(difference.before), side(difference.after))
