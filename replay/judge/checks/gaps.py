"""Whether an answer fills in, with a word of its own, a field that the tool's result had lost."""

import re
from collections.abc import Iterable

from replay.traffic.jsonvalue import Json, dump, leaves

_MOST_FIELDS = 200
_NO_VALUE = re.compile(
    r"no|not|n|none|null|un(known|available|clear|specified|defined|set|certain)|missing|empty|blank|absent"
    r"|being|something|what|that|to|as|in|on|for"
)
_FILLER = r"(?:(?:currently|now|still|also|a|an|the)\s+)*+"


def invented_field(answer: str, usual: Iterable[Json], seen: Iterable[Json]) -> str:
    """`usual` holds the baseline's results, and `seen` all that the model was given in this run."""
    given = dump(list(seen)).lower()
    lost = {
        path[-1].lower().replace("_", " ")
        for result in usual
        for path, value in leaves(result)
        if path and isinstance(path[-1], str) and isinstance(value, str) and len(value) < 80
        if dump(value)[1:-1].lower() not in given
    }
    for name in sorted(filter(None, lost))[:_MOST_FIELDS]:
        claim = (
            rf"\b{re.escape(name)}(?: (?:of|for)(?: \S+){{1,4}}?)? (?:is|was)\s+{_FILLER}\W{{0,3}}([^\W\d_]+)"
        )
        for word in re.findall(claim, answer.lower()):
            if not _NO_VALUE.fullmatch(word) and word not in given:
                return f"the answer says that the {name} is {word}, which no result gave"
    return ""
