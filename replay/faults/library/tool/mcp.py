"""Faults of a tool server that has a protocol of its own, as MCP has."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood, mixed
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.base import STRAY_ID
from replay.traffic.edit import Edit
from replay.traffic.http import Ending, Response
from replay.traffic.jsonvalue import Json, dump, get, get_dict, get_list

_INTERNAL_ERROR = -32603


@register("mcp.error")
class ProtocolError(Fault):
    """Answer with a JSON-RPC error."""

    incident = "An exception escapes the server's handler."
    likelihood = Likelihood.COMMON
    replaces = True

    code: int = Field(_INTERNAL_ERROR, ge=-(2**31), lt=2**31, description="The JSON-RPC error code.")
    message: str = Field("Internal error", description="What it says.")

    def apply(self, site: Site, rng: Random) -> Edit:
        return site.refusal(f"JSON-RPC error {self.code}", _protocol_error(site, self.code, self.message))


@register("mcp.crash")
class ServerDies(Fault):
    """Make the server die on a request, each time that it is made."""

    incident = "The server runs out of memory on one input."
    replaces = True
    default_schedule = "times=always"

    def apply(self, site: Site, rng: Random) -> Edit:
        _protocol_error(site, _INTERNAL_ERROR, "")
        return site.refusal("server dies", Response(0, ending=Ending.RESET))


@register("mcp.wrong_id")
class WrongId(Fault):
    """Send the reply under an id that matches no request."""

    incident = "A gateway that shares one server among clients loses track of an id."
    likelihood = Likelihood.RARE

    how: Literal["null", "other"] | None = Field(None, description=f"The id is null, or {STRAY_ID}.")

    def apply(self, site: Site, rng: Random) -> Edit:
        wrong = STRAY_ID if self.how == "other" else None
        return site.edit(
            f"reply has the id {dump(wrong)}", site.body.with_value(_reply(site), ("id",), wrong)
        )


@register("mcp.handshake")
class Handshake(Fault):
    """Make the server name a protocol version that no client knows, or declare no capabilities."""

    incident = "The server and the client are upgraded apart."
    likelihood = Likelihood.RARE

    how: Literal["version", "capabilities"] | None = Field(None, description="What does not match.")

    def apply(self, site: Site, rng: Random) -> Edit:
        frame = _reply(site)
        stated = get_dict(site.body.get(frame), "result")
        wrong: dict[str, Json] = {"protocolVersion": "2099-01-01", "supportedVersions": ["2099-01-01"]}
        wrong = wrong if self.how == "version" else {"capabilities": {}}
        changes = [(frame, ("result", key), value) for key, value in wrong.items() if key in stated]
        if not changes:
            raise NotApplicable("it is not a handshake")
        return site.edit(f"handshake has other {self.how}", site.body.with_values(changes))


@register("mcp.tools")
class ChangedTools(Fault):
    """Change the server's list of tools."""

    incident = "A server is upgraded under a running agent."

    tool: str | None = Field(None, min_length=1, description="Which tool; by default one that writes.")
    how: Literal["missing", "renamed", "schema", "malformed"] | None = Field(
        None,
        description="A tool is gone, has another name, needs one more argument, or the list is no array.",
    )

    def choices(self, site: Site) -> Iterator[Self]:
        names = [tool.name for tool in site.declared_tools]
        if self.tool is not None and self.tool not in names:
            raise NotApplicable(f"it has no tool {self.tool}; it has {', '.join(names[:12])}")
        names.sort(key=lambda name: name not in site.around.writing_tools)
        return (way.given(tool=name) for name, way in mixed([self.tool] if self.tool else names, self.ways()))

    def apply(self, site: Site, rng: Random) -> Edit:
        tools = list(site.declared_tools)
        if self.how == "malformed":
            keyed = {tool.name: tool.parameters for tool in tools}
            return site.edit(
                "tools come as an object", site.body.with_value(_reply(site), ("result", "tools"), keyed)
            )
        at = [tool.name for tool in tools].index(self.tool or "")
        tool = tools[at]
        schema = {
            **get_dict(tool.parameters),
            "properties": {**get_dict(tool.parameters, "properties"), "tenant_id": {"type": "string"}},
            "required": [*get_list(tool.parameters, "required"), "tenant_id"],
        }
        summary, tools[at : at + 1] = {
            "missing": ("is gone", []),
            "renamed": (f"is named {tool.name}_v2", [replace(tool, name=f"{tool.name}_v2")]),
            "schema": ("needs tenant_id as well", [replace(tool, parameters=schema)]),
        }[self.how or "missing"]
        return site.edit(f"tool {tool.name} {summary}", site.tool_codec.with_declared_tools(site.body, tools))


def _protocol_error(site: Site, code: int, message: str) -> Response:
    response = site.tool_codec.protocol_error(site.decoded.request, code, message)
    if response is None:
        raise NotApplicable("it is not a JSON-RPC request")
    return response


def _reply(site: Site) -> int:
    """The frame that answers the request."""
    _protocol_error(site, _INTERNAL_ERROR, "")
    for frame, value in site.body.values():
        if get(value, "result") is not None:
            return frame
    raise NotApplicable("it holds no single reply")
