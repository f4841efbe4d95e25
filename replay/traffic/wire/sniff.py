"""Tell a body's framing from its bytes, since recordings often lack or misstate the content type.

A JSON array is one document here. Only a codec knows from the request that it is a stream.
"""

import re

from replay.traffic import jsonvalue
from replay.traffic.wire.eventstream import EVENT_STREAM, message_size
from replay.traffic.wire.framing import WHOLE, Framing
from replay.traffic.wire.ndjson import NDJSON
from replay.traffic.wire.sse import SSE

_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*(?:(?:data|event|id|retry):|:[^\r\n]*[\r\n])")
_TWO_OBJECTS = re.compile(rb"(\{[^\n]*+)\n\s*+\{")
_OBJECT_START = re.compile(rb"\s*\{")
_LINE_TYPES = (NDJSON.media_type, "application/ndjson", "application/jsonl", "application/x-jsonlines")


def sniff(media_type: str, body: bytes) -> Framing:
    is_object = _OBJECT_START.match(body)
    if message_size(body) or (media_type == EVENT_STREAM.media_type and not is_object):
        return EVENT_STREAM
    if _SSE_START.match(body) or (media_type == SSE.media_type and not is_object):
        return SSE
    if media_type in _LINE_TYPES or ((two := _TWO_OBJECTS.match(body)) and jsonvalue.parse(two[1])):
        return NDJSON
    return WHOLE
