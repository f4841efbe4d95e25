"""What a Responses request asks."""

from collections.abc import Iterator

from replay.traffic.codecs.content import OPENAI_ROLES, content_items, declaration, options, result_content
from replay.traffic.codecs.openai_responses_calls import KINDS, declared_tools, kind_of
from replay.traffic.conversation import Item, Prompt, ToolDeclaration, parse_arguments
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text

_READ = ("input", "instructions", "prompt", "previous_response_id", "conversation")
_NAMED_TOOLS = ("function", "custom", "namespace")
# The member of each kind of result that holds it.
_RESULTS = {f"{kind}_output": "output" for kind in KINDS} | {"tool_search_output": "tools"}


def read_prompt(asked: Json) -> Prompt:
    items = list(content_items("system", get(asked, "instructions"), ("instructions",)))
    if stored := get_dict(asked, "prompt"):
        items.append(Item("user", "other", stored, ("prompt",)))
    items += content_items("user", get_text(asked, "input"), ("input",))
    for index, entry in enumerate(get_list(asked, "input")):
        items += _items(entry, ("input", index))
    conversation = get_text(asked, "conversation") or get_text(asked, "conversation", "id")
    wants_json = get_text(asked, "text", "format", "type").startswith("json")
    built_in = [tool for tool in get_list(asked, "tools") if get(tool, "type") not in _NAMED_TOOLS]
    return Prompt(
        model=get_text(asked, "model"),
        items=tuple(items),
        tools=tool_declarations(asked),
        streamed=get(asked, "stream") is True,
        follows=get_text(asked, "previous_response_id") or conversation,
        answer_schema=get_dict(asked, "text", "format", "schema") if wants_json else None,
        options=options(asked, *_READ) | ({"tools": built_in} if built_in else {}),
    )


def tool_declarations(holder: Json) -> tuple[ToolDeclaration, ...]:
    tools = declared_tools(get_list(holder, "tools"))
    return tuple(declaration(tool, get(tool, "parameters"), name) for _, name, tool in tools)


def _items(entry: Json, path: Path) -> Iterator[Item]:
    # The result of a local shell call has the call's id as its own.
    name, call_id = get_text(entry, "type") or "message", get_text(entry, "call_id") or get_text(entry, "id")
    if kind := kind_of(entry):
        arguments, at = parse_arguments(get(entry, kind.arguments)), (*path, kind.arguments)
        yield Item("assistant", "call", arguments, at, kind.tool or get_text(entry, "name"), call_id)
    elif (key := _RESULTS.get(name)) and get(entry, "execution") != "server":
        is_error = get(entry, "status") == "failed"
        yield Item("tool", "result", result_content(get(entry, key)), (*path, key), "", call_id, is_error)
    elif name == "message":
        role = OPENAI_ROLES.get(get_text(entry, "role"), "user")
        yield from content_items(role, get(entry, "content"), (*path, "content"))
    elif name != "reasoning":
        yield unread_item(entry, path)


def unread_item(entry: Json, path: Path) -> Item:
    return Item("tool" if get_text(entry, "type").endswith("_output") else "assistant", "other", entry, path)
