"""The Python objects that vcrpy leaves in its YAML, read as the text or bytes that they hold.

No class is looked up and nothing is called: a tag only picks one of the readers here.
"""

from replay.traffic.jsonvalue import Json, get
from replay.traffic.wire.yamltext import ObjectReaders


def _argument(content: Json) -> Json:
    return get(content, 0) if isinstance(content, list) else get(content, "args", 0)


def _text(content: Json) -> str | None:
    return text if isinstance(text := _argument(content), str) else None


def _buffer(content: Json) -> bytes | None:
    return _joined(get(content, "state", 0))


def _iterator(content: Json) -> bytes | None:
    return _joined(_argument(content))


def _joined(held: Json) -> bytes | None:
    pieces = held if isinstance(held, list) else [held]
    if not all(isinstance(piece, str | bytes) for piece in pieces):
        return None
    return b"".join(
        each.encode("utf-8", "surrogatepass") if isinstance(each, str) else each for each in pieces
    )


# aiohttp's header names, in each module that has defined them; and two kinds of upload.
_CLASSES = {
    **{f"multidict{module}.istr": _text for module in ("", "._multidict", "._multidict_py", "._istr")},
    "_io.BytesIO": _buffer,
    "builtins.iter": _iterator,
}
VCRPY_OBJECTS: ObjectReaders = {
    f"tag:yaml.org,2002:python/object/{how}:{name}": reader
    for name, reader in _CLASSES.items()
    for how in ("new", "apply")
}
