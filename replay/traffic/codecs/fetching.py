"""An answer that is made in the background, and fetched with a GET. The pattern has a group called `id`."""

import re
from urllib.parse import parse_qsl

from replay.traffic.conversation import Prompt
from replay.traffic.http import Request
from replay.traffic.jsonvalue import get
from replay.traffic.wire.body import Body


def is_pending(body: Body) -> bool:
    return any(
        get(value, "status") in ("queued", "in_progress") for _, value in body.values() if not body.streamed
    )


def fetch_prompt(pattern: re.Pattern[str], request: Request) -> Prompt:
    found, query = pattern.search(request.path), dict(parse_qsl(request.address.query))
    streamed = query.pop("stream", "").lower() == "true"
    # A stream that is taken up again is another answer than the whole one.
    start = query.pop("starting_after", "") or query.pop("last_event_id", "")
    follows = (found["id"] if found else "") + f" after {start}" * bool(start)
    return Prompt(streamed=streamed, follows=follows)
