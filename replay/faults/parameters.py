"""Parameter types that faults share."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from replay.traffic.jsonvalue import dump

_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|s|m|h|d)", re.IGNORECASE)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
MAX_SECONDS = 7 * 86400
# Not round figures, as timeouts are: a reply that comes just as its client gives up may go either way.
SHORT_WAIT, LONG_WAIT = 2.5, 31


def read_seconds(value: Any) -> Any:
    """`250ms`, `30s` or `3m` as seconds. A bare number is seconds already."""
    found = _DURATION.fullmatch(value.strip()) if isinstance(value, str) else None
    return float(found[1]) * _UNITS[found[2].lower()] if found else value


def _as_text(value: Any) -> Any:
    return value if isinstance(value, str) else dump(value)


JsonText = Annotated[str, BeforeValidator(_as_text)]
"""Text, for which a rules file may also give the JSON value itself."""
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(read_seconds)]
