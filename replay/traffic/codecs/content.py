"""Message content, which most providers take as a string or as a list of blocks."""

from collections.abc import Iterator

from replay.traffic.conversation import Item, Role, ToolDeclaration
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text

OPENAI_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}


def content_items(role: Role, content: Json, path: Path) -> Iterator[Item]:
    if isinstance(content, str) and content:
        yield Item(role, "text", content, path)
    for index, block in enumerate(get_list(content)):
        yield from block_items(role, block, (*path, index))


def block_items(role: Role, block: Json, path: Path) -> Iterator[Item]:
    text = get(block, "text")
    if not isinstance(text, str):
        yield Item(role, "other", block, path)
    elif text:
        yield Item(role, "text", text, (*path, "text"))


def result_content(content: Json) -> Json:
    """A tool's result, with a list of text blocks read as the text that it holds."""
    blocks = get_list(content)
    if blocks and all(get_text(block, "type").endswith("text") for block in blocks):
        return "".join(get_text(block, "text") for block in blocks)
    return content


def options(asked: Json, *read: str) -> dict[str, Json]:
    """The request's members, but for the model, the tools, `stream` and those that are `read`."""
    known = ("model", "tools", "stream", *read)
    return {name: value for name, value in get_dict(asked).items() if name not in known and value is not None}


def declaration(tool: Json, parameters: Json, unnamed: str = "") -> ToolDeclaration:
    return ToolDeclaration(get_text(tool, "name") or unnamed, get_text(tool, "description"), parameters)
