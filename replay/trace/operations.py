"""The operation that a request names, where one address serves many."""

import re

from replay.traffic.codecs.http import form_fields
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, get_dict, get_text

# Elsewhere `action` is data: `POST /permissions {"action": "read"}` writes.
_DISPATCHER = re.compile(r"(^|/)(api|rest|\w*rpc|exec|[^/]+\.(php|cgi|aspx?))(/v?\d+)?/?$|^/$")
_FIELDS = ("action", "method", "operation", "op", "cmd", "command")
_XML_RPC = re.compile(r"<methodName>\s*([\w.:/]+)")
_NAME = re.compile(r"[A-Za-z][\w.:/-]{0,199}")


def operations(request: Request, payload: Json) -> list[str]:
    """None for a request whose path says what it does, and several for a batch."""
    headers = request.headers
    if target := headers.get("x-amz-target") or headers.get("soapaction").strip('"'):
        return [re.split(r"[/.#:]", target)[-1]]
    messages = payload if isinstance(payload, list) else [payload]
    if calls := [get_text(each, "method") for each in messages if "jsonrpc" in get_dict(each)]:
        return list(dict.fromkeys(calls))
    if isinstance(payload, str) and (found := _XML_RPC.search(payload[:1000])):
        return [found[1]]
    for fields in (form_fields(request.address.query), get_dict(payload)):
        if get_text(fields, "Action") and "Version" in fields:
            return [get_text(fields, "Action")]
        if (name := named_operation(fields)) and _DISPATCHER.search(request.path[-200:]):
            return [name]
    return []


def named_operation(arguments: Json) -> str:
    named = (value for key, value in get_dict(arguments).items() if key.lower() in _FIELDS)
    return next((value for value in named if isinstance(value, str) and _NAME.fullmatch(value)), "")
