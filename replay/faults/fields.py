"""What faults on one field of a JSON document share: choosing the field."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Fault, mixed
from replay.faults.site import NotApplicable, Site
from replay.settings.section import JsonPath
from replay.traffic.edit import Edit
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import Json, Path, dump, get, is_number, path_text, walk

_MOST_FIELDS = 2000


class FieldFault(Fault):
    """Works on a tool's result, or on the body of a model's response that is not streamed."""

    path: JsonPath | None = Field(None, description="The field, as a JSONPath such as `$.total`.")

    @abstractmethod
    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        """The changed document, and words for what was done to the field, such as "is missing"."""

    def document(self, site: Site) -> Json:
        if site.decoded.is_model and site.body.streamed:
            raise NotApplicable("it is streamed, and so is not one JSON document")
        document = site.body.get(0) if site.decoded.is_model else site.result
        if not isinstance(document, (dict, list)):
            raise NotApplicable("it holds no JSON object or array")
        return document

    def suits(self, value: Json) -> bool:
        return True

    def choices(self, site: Site) -> Iterator[Self]:
        document = self.document(site)
        fields = [
            (path, value) for path, value in islice(walk(document), 1, _MOST_FIELDS) if self.suits(value)
        ]
        # The first element of a list stands for the others.
        fields.sort(
            key=lambda field: (
                any(isinstance(step, int) and step for step in field[0]),
                -_tells(site, field[1]),
            )
        )
        if self.path is not None and self._paths(document):
            yield from self.ways()
        elif self.path is None and fields:
            yield from (way.given(path=path_text(path)) for (path, _), way in mixed(fields, self.ways()))
        else:
            others = ", ".join(path_text(path) for path, _ in fields[:12])
            lacks = f"it has no field {self.path} that suits" if self.path else "it has no field that suits"
            raise NotApplicable(f"{lacks}; it has {others}" if others else lacks)

    def weight(self, site: Site) -> int:
        # What a read returns steers what the agent does next; a write's receipt comes too late.
        return 0 if site.decoded.is_model else 1 if site.is_effect else 2

    def apply(self, site: Site, rng: Random) -> Edit:
        document, words = self.document(site), ""
        paths = self._paths(document)
        # Backwards, so that removing an element does not move the others.
        for path in reversed(paths):
            document, words = self.change(document, path, rng)
        summary = f"{path_text(paths[0]) if len(paths) == 1 else self.path} {words}"
        if site.decoded.is_model:
            return site.edit(summary, site.body.with_value(0, (), document))
        return site.edit_result(summary, document)

    def _paths(self, document: Json) -> list[Path]:
        found = find_paths(self.path or "$", document)
        return [path for path in found if path and self.suits(get(document, *path))]


class ResultFieldFault(FieldFault):
    """Works on a tool's result alone."""

    def document(self, site: Site) -> Json:
        if site.decoded.is_model:
            raise NotApplicable("it is not a tool call")
        return super().document(site)


def _tells(site: Site, value: Json) -> int:
    """A value tells most if the agent goes on to write it, and then if the answer states it."""
    if isinstance(value, (dict, list)) or value is None:
        return 0
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    written = dump(plain) in site.around.written_values
    return 1 + 4 * written + 2 * (str(plain) in site.around.final_answer) + is_number(value)
