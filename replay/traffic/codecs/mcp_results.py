"""A tool's own value, inside an MCP result that may hold it twice: as text and as structured content."""

from replay.traffic.jsonvalue import Json, dump, get, get_list, get_text, parse, with_value

_STRUCTURED = "structuredContent"


def tool_value(result: Json) -> Json:
    """The result itself if it holds no value that can be told apart, as a listing or an image does."""
    if path := _structured_path(result):
        return _parsed(get(result, *path))
    values = _text_values(result)
    return result if not values else values[0] if len(values) == 1 else values


def with_tool_value(result: Json, value: Json) -> Json:
    """Text that says something else than the structured content is left as it is."""
    path, texts, old = _structured_path(result), _texts(result), tool_value(result)
    if not path and not texts:
        return value
    values = _text_values(result)
    if values == [old]:
        result = _with_texts(result, [_written(value, like=texts[0])])
    elif isinstance(old, list) and values == [_parsed(each) for each in old]:
        # Servers send a list as one block an element.
        result = _with_texts(result, [_written(v) for v in (value if isinstance(value, list) else [value])])
    if not path:
        return result
    held = get(result, *path)
    is_json_text = isinstance(held, str) and old is not held
    return with_value(result, path, dump(value) if is_json_text else value)


def error_text(result: Json) -> str:
    if get(result, "isError") is not True:
        return ""
    return "\n".join(_texts(result)) or "the tool failed"


def _structured_path(result: Json) -> tuple[str, ...]:
    structured = get(result, _STRUCTURED)
    if structured is None:
        return ()
    # Servers wrap a value that is no object as {"result": value}.
    is_wrapped = (
        get(structured, "result") is not None
        and len(structured) == 1
        and _text_values(result) != [structured]
    )
    return (_STRUCTURED, "result") if is_wrapped else (_STRUCTURED,)


def _is_text(block: Json) -> bool:
    return get_text(block, "type") == "text"


def _texts(result: Json) -> list[str]:
    return [get_text(block, "text") for block in get_list(result, "content") if _is_text(block)]


def _text_values(result: Json) -> list[Json]:
    return [_parsed(text) for text in _texts(result)]


def _parsed(value: Json) -> Json:
    parsed = parse(value) if isinstance(value, str) else None
    return value if parsed is None else parsed


def _written(value: Json, like: str = "") -> str:
    is_plain = isinstance(value, str) and parse(like) is None
    return value if is_plain else dump(value)


def _with_texts(result: Json, texts: list[str]) -> Json:
    waiting = list(reversed(texts))
    blocks = [
        {**block, "text": waiting.pop()} if _is_text(block) else block
        for block in get_list(result, "content")
        if waiting or not _is_text(block)
    ]
    return {**result, "content": blocks + [{"type": "text", "text": text} for text in reversed(waiting)]}
