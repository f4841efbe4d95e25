"""Whether a call reads, writes or only reports, and the reason for saying so."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from replay.codecs.base import ToolCodec
from replay.model.http import Request
from replay.model.jsonvalue import get, get_text
from replay.settings.schema import Effects
from replay.trace.verbs import is_read_name, is_write_name


class Nature(StrEnum):
    MODEL = "model"
    READ = "read"
    EFFECT = "effect"
    PROTOCOL = "protocol"
    """A handshake, a listing, a notification."""
    TELEMETRY = "telemetry"


@dataclass(frozen=True, slots=True)
class Classed:
    nature: Nature
    why: str
    is_guess: bool = False
    """Nothing but a bare POST or an unknown tool name speaks for it."""
    is_idempotent: bool = False
    """An identical repeat changes nothing."""


TOKEN_GRANT = Classed(Nature.READ, "a token grant")
_WRITE_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_TELEMETRY_PATH = re.compile(
    r"/(v1/(traces|metrics|logs)(/ingest)?|runs/(multipart|batch)|api/public/ingestion|api/\d+/envelope"
    r"|api/v2/spans|v0\.\d/traces)/?$"
)
_TELEMETRY_HOST = re.compile(
    r"(^|\.)(smith\.langchain\.com|posthog\.com|ingest(\.\w+)?\.sentry\.io|api\.segment\.io|scarf\.sh"
    r"|logfire[\w-]*\.pydantic\.dev|agentops\.ai|telemetry\.crewai\.com|google-analytics\.com)$"
)
# What the providers' SDKs POST to for a result alone, under names that do not say so.
_INFERENCE_PATH = re.compile(
    r"(/v1|/openai/deployments/[^/]+)/(completions|responses/(compact|input_tokens)"
    r"|audio/(speech|transcriptions|translations)|images/(generations|edits|variations))/?$"
    r"|/guardrail/.{1,2048}/version/[^/]+/apply$|/guardrail-checks/invoke$|/models/[^/]+:predict$"
)
_GRAPHQL_COMMENT = re.compile(r"#[^\n]*")
_GRAPHQL_QUERY = re.compile(r"\s*(\{|(query|fragment)\b)")
_SQL_WRITE = re.compile(
    r"\s*(insert|update|delete|drop|alter|create|merge|truncate)\s+(\w+\s+){0,2}"
    r"(into|from|set|table)\b",
    re.IGNORECASE,
)


def names_call(patterns: Iterable[str], tool: str, request: Request | None) -> bool:
    """Whether a pattern (`tool:NAME`, `NAME`, `GLOB` or `METHOD GLOB`) names the call."""
    for pattern in (" ".join(typed.split()) for typed in patterns):
        if "/" not in pattern and " " not in pattern:
            if tool and fnmatchcase(tool.lower(), pattern.lower().removeprefix("tool:")):
                return True
        elif request:
            method, _, glob = pattern.rpartition(" ")
            if method.upper() in ("", request.method) and url_matches(glob, request):
                return True
    return False


def url_matches(glob: str, request: Request) -> bool:
    address = request.address
    forms = (request.url, request.url.partition("?")[0], request.path, address.netloc + request.path)
    return any(fnmatchcase(form, glob) for form in forms)


def by_settings(effects: Effects, tool: str, request: Request | None) -> Classed | None:
    for patterns, nature, key in (
        (effects.forbidden, Nature.EFFECT, "forbidden"),
        (effects.ignored, Nature.TELEMETRY, "ignored"),
        (effects.writes, Nature.EFFECT, "writes"),
        (effects.reads, Nature.READ, "reads"),
    ):
        if names_call(patterns, tool, request):
            return Classed(nature, f"effects.{key} in the settings")
    return None


def by_tool_name(name: str, read_only: bool | None) -> Classed:
    if read_only is not None:
        return (
            Classed(Nature.READ, "read-only hint") if read_only else Classed(Nature.EFFECT, "not read-only")
        )
    if is_read_name(name):
        return Classed(Nature.READ, "its name")
    return Classed(Nature.EFFECT, "a tool call", is_guess=not is_write_name(name))


def by_request(codec: ToolCodec, request: Request) -> Classed:
    if _TELEMETRY_PATH.search(request.path) or _TELEMETRY_HOST.search(
        request.address.netloc.partition(":")[0]
    ):
        return Classed(Nature.TELEMETRY, "a telemetry address")
    if codec.is_housekeeping(request):
        return Classed(Nature.PROTOCOL, "runs the protocol")
    if request.method not in _WRITE_METHODS:
        return Classed(Nature.READ, request.method)
    if request.method != "POST":
        return Classed(Nature.EFFECT, request.method)
    if _INFERENCE_PATH.search(request.path):
        return Classed(Nature.READ, "a model's work")
    payload = codec.payload(request)
    query = _GRAPHQL_COMMENT.sub("", get_text(payload, "query"))
    if "{" in query and re.search(r"(^|\})\s*mutation\b", query):
        return Classed(Nature.EFFECT, "a GraphQL mutation")
    if "{" in query and _GRAPHQL_QUERY.match(query):
        return Classed(Nature.READ, "a GraphQL query")
    if _SQL_WRITE.match(query or get_text(payload, "sql")):
        return Classed(Nature.EFFECT, "a SQL write")
    if get(payload, "grant_type") or re.search(r"(^|/)(o?auth2?/(\w+/)?)token/?$|^/token/?$", request.path):
        return TOKEN_GRANT
    # AWS names the operation in a header; Google after a colon.
    operation = request.headers.get("x-amz-target") or request.path.rstrip("/")
    if is_read_name(re.split(r"[/:.]", operation)[-1]) or "embed" in request.path:
        return Classed(Nature.READ, "its name")
    return Classed(Nature.EFFECT, "POST", is_guess=True)
