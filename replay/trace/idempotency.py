"""The keys under which services do a repeated write only once."""

import re

from replay.traffic.codecs.http import form_fields
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, dump, leaves

IDEMPOTENCY_NAME = re.compile(
    r"[\w.-]{0,80}(idempoten(cy|ce|t)|dedup(e|lication)?)[-_]?(key|token|id)"
    r"|(x[-_])?(amzn?-)?client[-_]?(request[-_]?)?token|(paypal-|repeatability-|creator)request-?id"
    r"|callerreference|x-line-retry-key",
    re.IGNORECASE,
)
# These are keys to Google and AWS. To others they are a trace id, or the id of some other request.
_CLOUD_NAME = re.compile(r"request_?id|insertId", re.IGNORECASE)
_CLOUD_HOST = re.compile(r"\.(googleapis|amazonaws)\.com(:\d+)?$")
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


def idempotency_key(request: Request | None, body: Json, declared: str = "") -> str:
    """From a header, the query or the body; a batch has one for each entry. `declared` is one more name."""

    def is_key(name: str) -> bool:
        return bool(IDEMPOTENCY_NAME.fullmatch(name) or (declared and name.lower() == declared.lower()))

    is_cloud = False
    if request:
        for name, text in request.headers:
            if text and is_key(name):
                return text
        for name, value in form_fields(request.address.query).items():
            if value and (is_key(name) or (name.lower() == "requestid" and _UUID.fullmatch(str(value)))):
                return str(value)
        is_cloud = bool(_CLOUD_HOST.search(request.address.netloc))
    fields = ((path[-1], value) for path, value in leaves(body) if path and value)
    return ",".join(
        dump(value)
        for name, value in fields
        if isinstance(name, str) and (is_key(name) or (is_cloud and _CLOUD_NAME.fullmatch(name)))
    )
