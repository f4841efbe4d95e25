"""The kinds of item by which a Responses model asks the client to run something."""

from collections.abc import Iterator
from dataclasses import dataclass

from replay.traffic.conversation import ToolCall
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body


@dataclass(frozen=True, slots=True)
class CallKind:
    type: str
    arguments: str
    """The member that holds them."""
    subject: str = ""
    """That of the events which stream them, if they are text."""
    tool: str = ""
    """For a tool that the API defines. Its calls have no name."""


FUNCTION = CallKind("function_call", "arguments", "function_call_arguments")
_CUSTOM = CallKind("custom_tool_call", "input", "custom_tool_call_input")
_COMPUTER_BATCH = CallKind("computer_call", "actions", tool="computer")
KINDS = {
    kind.type: kind
    for kind in (
        FUNCTION,
        _CUSTOM,
        CallKind("shell_call", "action", tool="shell"),
        CallKind("local_shell_call", "action", tool="local_shell"),
        CallKind("apply_patch_call", "operation", tool="apply_patch"),
        CallKind("computer_call", "action", tool="computer"),
        CallKind("tool_search_call", "arguments", tool="tool_search"),
    )
}
_BY_TOOL = {"custom": _CUSTOM, **{kind.tool: kind for kind in KINDS.values() if kind.tool}}
_COMMAND, _DIFF = "response.shell_call_command.", "response.apply_patch_call_operation_diff."

type _Change = tuple[int, Path, Json]


def kind_of(item: Json) -> CallKind | None:
    """None for any other item, and for a call that the provider runs itself."""
    if get(item, "execution") == "server" or get(item, "environment", "type") not in (None, "local"):
        return None
    if get(item, "type") == _COMPUTER_BATCH.type and get(item, "actions"):
        return _COMPUTER_BATCH
    return KINDS.get(get_text(item, "type"))


def declared_tools(tools: list[Json]) -> Iterator[tuple[str, str, Json]]:
    """Each tool's namespace and name, and the tool."""
    for tool in tools:
        kind = get_text(tool, "type")
        if kind == "namespace":
            yield from (
                (get_text(tool, "name"), get_text(each, "name"), each) for each in get_list(tool, "tools")
            )
        else:
            yield "", get_text(tool, "name") or kind.replace("computer_use_preview", "computer"), tool


def call_item(call: ToolCall, offered: list[Json]) -> tuple[CallKind, dict[str, Json]]:
    """Of the kind that the call had. A new one is of the kind that its tool was offered as."""
    form, namespace = get_dict(call.form), call.namespace
    kind = kind_of(form)
    if kind is None or kind.tool not in ("", call.name):
        fitting = (
            each for each in declared_tools(offered) if each[1] == call.name and namespace in ("", each[0])
        )
        namespace, _, tool = next(fitting, (namespace, "", None))
        form, kind = {}, _BY_TOOL.get(get_text(tool, "type").removesuffix("_use_preview"), FUNCTION)
        if kind.tool == "computer":
            form = {"pending_safety_checks": []}
            kind = _COMPUTER_BATCH if isinstance(call.arguments, list) else kind
        elif kind.tool == "tool_search":
            form = {"execution": "client"}
    named = {} if kind.tool else {"name": call.name, **({"namespace": namespace} if namespace else {})}
    arguments = call.arguments if kind.tool else call.arguments_text
    return kind, {**form, "type": kind.type, "call_id": call.id, **named, kind.arguments: arguments}


def with_previews_agreeing(body: Body) -> Body:
    """A stream spells out a command or a patch before the whole call comes. Both are to say the same."""
    events: dict[str, list[tuple[int, Json]]] = {}
    for frame, event in body.values():
        events.setdefault(str(get(event, "output_index")), []).append((frame, event))
    changes = [change for its_events in events.values() for change in _preview_changes(its_events)]
    return body.with_values(change for change in changes if body.get(*change[:2]) != change[2])


def _preview_changes(events: list[tuple[int, Json]]) -> Iterator[_Change]:
    done = (get(event, "item") for _, event in events if get(event, "type") == "response.output_item.done")
    kind = kind_of(item := next(done, None))
    if not (kind and kind.tool):
        return
    arguments = get(item, kind.arguments)
    spelled: dict[Path, list[tuple[int, str, str]]] = {}
    for frame, event in events:
        name, index = get_text(event, "type"), get(event, "command_index")
        if name.startswith(_COMMAND) and type(index) is int:
            at: Path = ("commands", index)
        elif name.startswith(_DIFF):
            at = ("diff",)
        else:
            if name == "response.output_item.added":
                yield from _opening_changes(frame, get(event, "item", kind.arguments), kind, arguments)
            continue
        whole = "command" if name.startswith(_COMMAND) else "diff"
        key = "delta" if name.endswith(".delta") else whole
        if name.endswith(".done"):
            yield from [(frame, (key,), get_text(arguments, *at))] * (key in event)
        else:
            spelled.setdefault(at, []).append((frame, key, get_text(event, key)))
    for at, pieces in spelled.items():
        if (text := get_text(arguments, *at)) != "".join(piece for _, _, piece in pieces):
            yield from ((frame, (key,), text if frame == pieces[-1][0] else "") for frame, key, _ in pieces)


def _opening_changes(frame: int, said: Json, kind: CallKind, arguments: Json) -> Iterator[_Change]:
    """What the opening event leaves empty stays so."""
    at = ("item", kind.arguments)
    if isinstance(said, dict) and isinstance(arguments, dict):
        yield from ((frame, (*at, key), arguments.get(key)) for key, value in said.items() if value)
    elif said:
        yield frame, at, arguments
