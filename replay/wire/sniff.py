"""Tell a body's framing from its bytes, since recordings often lack or misstate the content type."""

import re

from replay.wire.framing import WHOLE, Framing
from replay.wire.sse import SSE

_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*(?:(?:data|event|id|retry):|:[^\r\n]*[\r\n])")


def sniff(media_type: str, body: bytes) -> Framing:
    if _SSE_START.match(body) or (media_type == SSE.media_type and not body.lstrip().startswith(b"{")):
        return SSE
    return WHOLE
