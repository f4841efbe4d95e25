"""For what depends on a request alone. Runs send the same ones, and judging reads each again."""

from collections.abc import Callable
from functools import lru_cache, wraps

from replay.traffic.http import Request

_LONGEST_BODY, _MOST_KEPT = 4096, 128


def remembered_if_short[*A, R](read: Callable[[Request, *A], R]) -> Callable[[Request, *A], R]:
    """Its other arguments must be hashable."""
    short: Callable[..., R] = lru_cache(_MOST_KEPT)(read)

    @wraps(read)
    def remembered(request: Request, *rest: *A) -> R:
        return short(request, *rest) if len(request.body) <= _LONGEST_BODY else read(request, *rest)

    return remembered
