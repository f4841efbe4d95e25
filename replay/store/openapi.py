"""Reading from an OpenAPI file which operations write. Settings keep the result, so it is read once."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from replay.errors import ReplayError
from replay.settings.schema import Operation, Settings
from replay.store.documents import error_at
from replay.store.files import AnyPath, read_bytes
from replay.trace.verbs import describes_read, describes_write, is_command, is_read_name, is_write_name, words
from replay.traffic.jsonvalue import Json, get, get_dict, get_list, get_text, parse
from replay.traffic.limits import MAX_OPENAPI_BYTES, MAX_OPENAPI_OPERATIONS
from replay.traffic.wire.text import decode_text
from replay.traffic.wire.yamltext import parse_yaml

_VARIABLE = re.compile(r"\{[^{}]*\}")
_KEY_DESCRIPTION = re.compile(r"idempoten|de-?duplicat", re.IGNORECASE)


def with_operations(settings: Settings, file: AnyPath, keys: tuple[str, ...] = ()) -> Settings:
    """`keys` lead to the settings in the file that holds them."""
    effects = settings.effects
    if not effects.openapi:
        return settings
    operations = list(effects.operations)
    for index, name in enumerate(effects.openapi):
        try:
            if "://" in name:
                raise ReplayError(f"{name} is an address. Download the file, and give its path.")
            operations += _read(Path(file).parent / name)
            if len(operations) > MAX_OPENAPI_OPERATIONS:
                raise ReplayError(f"there are more operations than the limit of {MAX_OPENAPI_OPERATIONS:,}.")
        except ReplayError as error:
            raise error_at(file, (*keys, "effects", "openapi", index), str(error)) from error
    kept = effects.model_copy(update={"operations": tuple(operations)})
    return settings.model_copy(update={"effects": kept})


def _read(path: Path) -> list[Operation]:
    text = decode_text(read_bytes(path, MAX_OPENAPI_BYTES), str(path))
    document = parse(text) or parse_yaml(text, str(path))
    if not get(document, "openapi") and not get(document, "swagger"):
        raise ReplayError(f"{path} is no OpenAPI file: it has no `openapi` or `swagger` key.")
    if not (operations := list(dict.fromkeys(_operations(document)))):
        raise ReplayError(f"{path} describes no operation under `paths`. Bundle a split file into one.")
    return operations


def _operations(document: Json) -> Iterator[Operation]:
    for template, linked in get_dict(document, "paths").items():
        item = _resolved(document, linked)
        for method in ("get", "post", "patch"):
            if isinstance(operation := get(item, method), dict):
                given = (*get_list(item, "parameters"), *get_list(operation, "parameters"))
                keys = (each for each in (_resolved(document, one) for one in given) if _is_key(each))
                said = {"writes": _writes(method, operation), "key": get_text(next(keys, None), "name")}
                fields = {name: value for name, value in said.items() if value not in (None, "")}
                for base in _bases(document, get_list(operation, "servers") or get_list(item, "servers")):
                    call = f"{method.upper()} {_VARIABLE.sub('*', base + template)}"
                    yield Operation.model_validate({"call": call, **fields})


def _bases(document: Json, servers: list[Json]) -> list[str]:
    """Hosts are left out, since a recording is often made against another than the file lists."""
    bases = []
    for server in servers or get_list(document, "servers"):
        url = get_text(server, "url")
        for name, variable in get_dict(server, "variables").items():
            url = url.replace(f"{{{name}}}", get_text(variable, "default"))
        bases.append(re.sub(r"^([^/]*//)?[^/]*", "", url).rstrip("/"))
    return list(dict.fromkeys(bases)) or [get_text(document, "basePath").rstrip("/")]


def _resolved(document: Json, value: Json) -> Json:
    if not (link := get_text(value, "$ref")).startswith("#/"):
        return value
    return get(
        document, *(unquote(step).replace("~1", "/").replace("~0", "~") for step in link[2:].split("/"))
    )


def _is_key(parameter: Json) -> bool:
    is_beside_path = get(parameter, "in") in ("header", "query")
    return is_beside_path and bool(_KEY_DESCRIPTION.search(get_text(parameter, "description")))


def _writes(method: str, operation: Json) -> bool | None:
    # Generators put the method into the id, where it says nothing new.
    name = " ".join(
        word for word in words(get_text(operation, "operationId")) if word != method or word == "get"
    )
    summary = get_text(operation, "summary") or get_text(operation, "description")
    is_stated = get(operation, "x-openai-isConsequential") is True
    if method == "get":
        return (
            is_stated or "201" in get_dict(operation, "responses") or is_command(name) or is_command(summary)
        )
    if is_stated or is_write_name(name) or describes_write(summary):
        return True
    if describes_read(summary) or is_read_name(name):
        return False
    return "201" in get_dict(operation, "responses") or None
