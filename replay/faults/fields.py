"""What faults on the fields of a JSON value share: finding the value, and telling its fields apart."""

import re
from itertools import islice
from typing import NamedTuple

from replay.traffic.jsonvalue import Json, Path, parse, walk

_MOST_READ = 2000
_FEW_FIELDS, _MOST_TRIED = 40, 200
_FENCED = re.compile(r"^```\w*\n(.*?)\n```", re.DOTALL | re.MULTILINE)


class JsonField(NamedTuple):
    path: Path
    value: Json
    is_repeat: bool
    """An earlier element of a list has the same field and, if it is a flag, the same value."""


def fields_of(document: Json) -> list[JsonField]:
    """At any depth, parents first."""
    fields, seen = [], set()
    for path, value in islice(walk(document), 1, _MOST_READ):
        sort = tuple(step if isinstance(step, str) else 0 for step in path), value is True, value is False
        fields.append(JsonField(path, value, sort in seen))
        seen.add(sort)
    return fields


def worth_trying(document: Json) -> int:
    """Every field of a small document. In a large one, a list's first element stands for the others."""
    fields = fields_of(document)
    distinct = sum(not field.is_repeat for field in fields)
    return min(max(distinct, min(len(fields), _FEW_FIELDS)), _MOST_TRIED)


def json_in(text: str) -> tuple[str, Json, str]:
    """The object or array that an answer is, or holds in a code fence, between the text around it."""
    spans = [(0, len(text)), *(found.span(1) for found in islice(_FENCED.finditer(text), 8))]
    for start, end in spans:
        if isinstance(value := parse(text[start:end]), (dict, list)):
            return text[:start], value, text[end:]
    return text, None, ""
