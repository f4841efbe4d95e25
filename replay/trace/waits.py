"""How long a response asks its client to wait."""

import math
from email.utils import parsedate_to_datetime

from replay.traffic.http import Response


def asked_wait(response: Response) -> float | None:
    """In seconds. A date counts from the response's own `Date`."""
    headers = response.headers
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            wait = float(headers.get(name)) * unit
        except ValueError:
            continue
        return wait if math.isfinite(wait) and wait >= 0 else None
    try:
        until, sent = (parsedate_to_datetime(headers.get(name)) for name in ("retry-after", "date"))
        return min(max(0.0, (until - sent).total_seconds()), 10**8)
    except (ValueError, TypeError):
        return None
