"""JSONPath (RFC 9535), as users write it."""

from functools import lru_cache
from typing import TYPE_CHECKING

from replay.traffic.jsonvalue import Json, Path

if TYPE_CHECKING:
    from jsonpath_rfc9535 import JSONPathQuery


@lru_cache(maxsize=1024)
def compile_path(text: str) -> "JSONPathQuery":
    """Raises ValueError for a bad path. The leading `$.` may be left out."""
    import jsonpath_rfc9535

    try:
        return jsonpath_rfc9535.compile(text if text.startswith("$") else f"$.{text}")
    except (jsonpath_rfc9535.JSONPathError, RecursionError, OverflowError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"{text!r} is not a JSONPath such as $.items[0].total ({reason})") from error


def find_paths(text: str, value: Json) -> list[Path]:
    """The places that the path selects, each once, in document order."""
    from jsonpath_rfc9535 import JSONPathError

    try:
        return list(dict.fromkeys(tuple(node.location) for node in compile_path(text).finditer(value)))
    # The library's regular expressions cannot hold half of a surrogate pair, as JSON can.
    except (JSONPathError, UnicodeError):
        return []
