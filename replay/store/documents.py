"""The one reader of what users type: YAML and JSON files, and the same mappings given in Python."""

import json
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import ErrorDetails

from replay.errors import ReplayError, did_you_mean
from replay.store.files import AnyPath, read_bytes
from replay.traffic import jsonvalue
from replay.traffic.jsonvalue import Json, Path
from replay.traffic.limits import MAX_SETTINGS_BYTES, MAX_SETTINGS_VALUES
from replay.traffic.text import one_line
from replay.traffic.wire.text import decode_text
from replay.traffic.wire.yamltext import parse_yaml

_EXPECTED = {
    "dict_type": "expected keys with values",
    "model_type": "expected keys with values",
    "model_attributes_type": "expected keys with values",
    "list_type": "expected a list",
    "tuple_type": "expected a list",
    "set_type": "expected a list",
    "frozen_set_type": "expected a list",
    "string_type": "expected text (use quotes)",
}


def load_document[M: BaseModel](path: AnyPath, model: type[M]) -> M:
    """The file as a model. Field names may be in any letter case, and have `-` for `_`."""
    return _file_source(path).validated(model)


def read_mapping[M: BaseModel](name: str, given: object, model: type[M]) -> M:
    """The same for a value from Python. `name` begins the message of a mistake."""
    return _Source(name, dict(given) if isinstance(given, Mapping) else given, {}).validated(model)


def error_at(path: AnyPath, keys: Path, problem: str) -> ReplayError:
    """An error, for the caller to raise, at the line of a key path such as `("rules", 2, "tool")`."""
    return _file_source(path).error(keys, problem)


def _file_source(path: AnyPath) -> "_Source":
    name, lines = str(path), dict[Path, int]()
    text = decode_text(read_bytes(path, MAX_SETTINGS_BYTES), name)
    exact = jsonvalue.parse(text)
    if exact is not None:
        text = text.replace("\t", " ")
    # JSON is read as YAML too, which finds its lines and repeated keys.
    parsed = parse_yaml(text, name, lines, MAX_SETTINGS_VALUES)
    lines.setdefault((), 1)
    data = parsed if exact is None else exact
    return _Source(name, {} if data is None else data, lines)


class _Source:
    def __init__(self, name: str, data: Json, lines: Mapping[Path, int]) -> None:
        self._name, self.data, self._lines = name, data, lines
        self._fields: dict[Path, list[str]] = {}

    def validated[M: BaseModel](self, model: type[M]) -> M:
        self.check_top(model)
        data = self.respelled(self.data, model, ())
        try:
            return model.model_validate(data)
        except ValidationError as error:
            raise self.explain(data, error.errors()) from error

    def error(self, keys: Path, problem: str) -> ReplayError:
        node, typed = self.data, list[str | int]()
        for step in keys:
            if isinstance(node, dict) and step not in node:
                step = next((key for key in node if _fold(key) == _fold(step)), step)
            node = jsonvalue.get(node, step)
            typed.append(step)
        prefixes = (tuple(typed[:length]) for length in range(len(typed), -1, -1))
        line = next((f", line {self._lines[prefix]}" for prefix in prefixes if prefix in self._lines), "")
        place = one_line("".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in typed))
        place = place.removeprefix(".")
        return ReplayError(f"{self._name}{line}: {f'{place}: ' if place else ''}{problem}")

    def check_top(self, model: type[BaseModel]) -> None:
        """Refuses a newer version before its unknown keys, and a list that lacks its key."""
        kinds = {name: list(_alternatives(field.annotation)) for name, field in model.model_fields.items()}
        known = [
            each
            for kind in kinds.get("version", ())
            if get_origin(kind) is Literal
            for each in get_args(kind)
        ]
        if known and type(version := jsonvalue.get(self.data, "version")) is int and version > max(known):
            raise ReplayError(
                f"{self._name} has version {version} of its format, "
                f"and this Replay reads version {max(known)}. Upgrade Replay."
            )
        if isinstance(self.data, list):
            homes = " or ".join(f"`{name}:`" for name in kinds if any(map(_lists_sections, kinds[name])))
            hint = f" Put the list under {homes}." if homes else ""
            raise self.error((), f"expected keys with values; found a list.{hint}")

    def respelled(self, value: Json, annotation: Any, keys: Path) -> Json:
        """The value with field names and fixed choices spelled as the annotation has them."""
        kinds = list(_alternatives(annotation))
        if isinstance(value, str):
            return _choice(value, kinds)
        if isinstance(value, (list, tuple)):
            items = [get_args(kind)[0] for kind in kinds if _is_sequence(kind)]
            return [self.respelled(item, items, (*keys, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if members := [get_args(kind)[1] for kind in kinds if _is_a(get_origin(kind), Mapping)]:
            return {key: self.respelled(member, members, (*keys, key)) for key, member in value.items()}
        models = [kind for kind in kinds if _is_a(kind, BaseModel)]
        return self._as_fields(value, models, keys) if models else value

    def _as_fields(self, value: dict[str, Json], models: list[type[BaseModel]], keys: Path) -> Json:
        fields = [
            (field.validation_alias if isinstance(field.validation_alias, str) else name, field)
            for model in models
            for name, field in model.model_fields.items()
        ]
        names = {_fold(name): name for name, _ in fields}
        self._fields[keys] = list(names.values())
        result, seen = {}, set()
        for key, member in value.items():
            name = names.get(_fold(key), key)
            if name in seen:
                raise self.error((*keys, key), f"the key {name!r} appears twice. Keep one of them.")
            seen.add(name)
            matching = [field for known, field in fields if known == name]
            if not matching and not any(model.model_config.get("extra") for model in models):
                raise self._unknown((*keys, key))
            kinds = list(_alternatives([field.annotation for field in matching]))
            if member is None and kinds and all(_is_section(kind) for kind in kinds):
                # A section whose entries are all commented out.
                continue
            result[name] = self.respelled(member, kinds, (*keys, name))
        return result

    def _unknown(self, keys: Path) -> ReplayError:
        known = self._fields.get(keys[:-1], [])
        listed = f" The keys here are {', '.join(known)}. A newer Replay may know more." if known else ""
        return self.error(keys, f"unknown key.{did_you_mean(_fold(keys[-1])[:100], known) or listed}")

    def explain(self, data: Json, errors: list[ErrorDetails]) -> ReplayError:
        # The deepest error is in the member of a union that was meant; a misspelt key explains a missing one.
        keys, error = max(
            ((_keys_of(data, error), error) for error in errors),
            key=lambda pair: (len(pair[0]), pair[1]["type"] == "extra_forbidden"),
        )
        match error["type"]:
            case "extra_forbidden":
                return self._unknown(keys)
            case "missing":
                return self.error(keys, "this key is required. Add it.")
            case "value_error" | "assertion_error":
                return self.error(keys, f"{str(error['ctx']['error']).rstrip('.')}.".replace("?.", "?"))
        expected = _EXPECTED.get(error["type"], error["msg"].replace("Input should be", "expected"))
        found = one_line(json.dumps(error["input"], ensure_ascii=False, default=repr), 60)
        return self.error(keys, f"{expected}; found {found}.")


def _keys_of(data: Json, error: ErrorDetails) -> Path:
    """The error's location without the names that pydantic adds for the members of a union."""
    keys: list[str | int] = []
    for step in error["loc"][: -1 if error["type"] == "missing" else None]:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            data = data[step]
            keys.append(step)
    return (*keys, error["loc"][-1]) if error["type"] == "missing" else tuple(keys)


def _fold(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def _choice(text: str, kinds: list[Any]) -> str:
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    choices += [member.value for kind in kinds if _is_a(kind, Enum) for member in kind]
    if str not in kinds and text not in choices:
        return next((each for each in choices if isinstance(each, str) and _fold(each) == _fold(text)), text)
    return text


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types that an annotation, or a list of them, allows."""
    if isinstance(annotation, list):
        for member in annotation:
            yield from _alternatives(member)
    elif isinstance(annotation, TypeAliasType):
        yield from _alternatives(annotation.__value__)
    elif get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        yield from _alternatives(list(get_args(annotation)))
    elif _is_a(annotation, RootModel):
        yield from _alternatives(annotation.model_fields["root"].annotation)
    else:
        yield NoneType if annotation is None else annotation


def _is_a(kind: Any, base: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _is_sequence(kind: Any) -> bool:
    return _is_a(get_origin(kind), (Sequence, set, frozenset))


def _lists_sections(kind: Any) -> bool:
    return _is_sequence(kind) and any(_is_a(item, BaseModel) for item in _alternatives(get_args(kind)[0]))


def _is_section(kind: Any) -> bool:
    return _is_sequence(kind) or _is_a(get_origin(kind) or kind, (Mapping, BaseModel))
