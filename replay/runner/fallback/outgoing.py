"""Whether a request may leave, where it goes, and under which key."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import SplitResult, parse_qsl, unquote_plus, urlsplit

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.runner.fallback.options import KEY_VARIABLE
from replay.traffic.http import TRANSFER_HEADERS, Headers, Request
from replay.traffic.jsonvalue import Json, get, get_dict, get_list, get_text
from replay.traffic.text import one_line

# Tools that the agent itself runs, and those of the provider's that only search. Others may do anything.
_SAFE_TOOL = re.compile(
    r"function|custom|namespace|shell|functiondeclarations|toolspec|cachepoint|localshell|applypatch"
    r"|computer(use\w*)?|(bash|texteditor|computer|memory)\d+|(web|file|google|tool)search\w*"
)
# With these the provider runs tools that the request does not list, or changes something that it keeps.
_UNSAFE_MEMBERS = (
    *("mcp_servers", "conversation", "conversation_id", "background", "container", "plugins"),
    *("agent", "environment", "connectors", "webhook_config"),
)
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")
_NOT_PASSED_ON = (
    "host",
    "accept-encoding",
    "expect",
    "te",
    "upgrade",
    "proxy-authorization",
    "replay-run",
    "replay-transport",
)
_PORTS = {"http": ":80", "https": ":443"}
_VERSION = re.compile(r"/v\d+\w*(?=/|$)")


def outgoing(request: Request, model_url: str | None, key: str) -> Request:
    """The request as it is sent. Its host is the user's choice or the agent's, and never a cassette's."""
    if unsafe := next(_unsafe_parts(request.json()), None):
        raise ReplayError(
            f"the agent's request would let the provider act for it ({one_line(unsafe, 60)}), where Replay "
            "cannot stand in, so it was not sent. Switch that off in the agent, or leave out --live."
        )
    address = _rebased(request.address, urlsplit(model_url)) if model_url else request.address
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ReplayError("the agent uses Replay as its base URL, and so names no provider. Add --model-url.")
    headers = request.headers.without(*TRANSFER_HEADERS, *_NOT_PASSED_ON)
    sent = Request(request.method, address.geturl(), headers)
    if _origin(address) != _origin(request.address):
        sent = _without_credentials(sent)
    if key:
        if not (key.isascii() and key.isprintable()):
            raise ReplayError(f"{KEY_VARIABLE} holds characters that no header can. Set it to the key alone.")
        name = next((each for each in _KEY_HEADERS if headers.get(each)), "")
        name = name or "x-goog-api-key" * ("key" in dict(parse_qsl(address.query, keep_blank_values=True)))
        field = (name, key) if name else ("authorization", f"Bearer {key}")
        others = sent.headers.without("authorization", "cookie", *_KEY_HEADERS)
        sent = Request(sent.method, _without_parameters(sent.address, {"key"}), others.with_value(*field))
    return replace(sent, body=request.body)


def _origin(address: SplitResult) -> tuple[str, str]:
    host = address.netloc.rpartition("@")[2].lower()
    return address.scheme, host.removesuffix(_PORTS.get(address.scheme, ""))


def _without_credentials(head: Request) -> Request:
    """They were meant for the host that the agent named. A credential is whatever a cassette would lose."""
    clean = Redactor().request(head)
    kept = Headers.of(
        field for field, after in zip(head.headers, clean.headers, strict=True) if field == after
    )
    changed = set(parse_qsl(head.address.query)) - set(parse_qsl(clean.address.query))
    return Request(head.method, _without_parameters(head.address, {"key", *dict(changed)}), kept)


def _without_parameters(address: SplitResult, names: set[str]) -> str:
    kept = (field for field in address.query.split("&") if unquote_plus(field.partition("=")[0]) not in names)
    return address._replace(query="&".join(kept)).geturl()


def _rebased(asked: SplitResult, base: SplitResult) -> SplitResult:
    """A base that names an API version, as SDKs take it, stands for the agent's path up to its own."""
    prefix, path = base.path.rstrip("/"), asked.path
    if _VERSION.search(prefix) and (version := _VERSION.search(path)):
        path = path[version.end() :]
    return base._replace(path=prefix.removesuffix(path) + path, query=asked.query)


def _unsafe_parts(body: Json) -> Iterator[str]:
    yield from (name for name in _UNSAFE_MEMBERS if get(body, name))
    if get(body, "prompt", "id"):
        yield "a stored prompt"
    tools = get(body, "tools")
    for tool in (
        [tools] if isinstance(tools, dict) else [*get_list(tools), *get_list(body, "toolConfig", "tools")]
    ):
        if get(tool, "type") == "shell" and get(tool, "environment", "type") != "local":
            yield "a shell that is not marked as local"
        fields = {name: value for name, value in get_dict(tool).items() if value is not None}
        kinds = [get_text(tool, "type")] if "type" in fields else [] if "name" in fields else list(fields)
        yield from (f"the tool {k}" for k in kinds if not _SAFE_TOOL.fullmatch(k.lower().replace("_", "")))
