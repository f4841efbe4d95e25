"""The class of a call, from what it sends. What it says of itself comes before what it is called."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from replay.settings.schema import Effects, Operation
from replay.trace.idempotency import idempotency_key
from replay.trace.nature import (
    BARE_POST,
    FORBIDDEN,
    TOKEN_GRANT,
    UNKNOWN_MODEL,
    UNKNOWN_TOOL,
    Classed,
    Nature,
)
from replay.trace.operations import named_operation
from replay.trace.selector import KEYWORDS, Selectable, Selector, selects
from replay.trace.sql import by_sql
from replay.trace.unknown_models import asks_a_model
from replay.trace.verbs import (
    EXAMINES,
    RUNS,
    describes_read,
    describes_write,
    is_command,
    is_read_name,
    is_write_name,
    names_collection,
    names_fact,
    opens_with_write,
    words,
)
from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.http import form_fields
from replay.traffic.conversation import ToolCall, ToolDeclaration
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, dump, get, get_dict, get_text, leaves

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
    r"|/(models?|endpoints|pipeline)/.{0,2048}embed|/embedding$"
)
_MAY_ANSWER = re.compile(r"(/completions|:predict)/?$")
_TOKEN_PATH = re.compile(r"(^|/)(o?auth2?/(\w+/)?)token/?$|^/token/?$")
_GRAPHQL_COMMENT = re.compile(r"#[^\n]*")
_GRAPHQL_QUERY = re.compile(r"\s*(\{|(query|fragment)\b)")
_PATH_SUFFIX = re.compile(r"(\.(json|xml|php|aspx?|cgi|do)|/v\d+)?/?$")
_KEYED = Classed(Nature.EFFECT, "an idempotency key")
_UPSERT = Classed(Nature.EFFECT, "an upsert by id", is_idempotent=True)


def by_settings(effects: Effects, call: Selectable, classed: Classed) -> Classed:
    """`call` has the nature of `classed`. To `forbidden`, `effect` means what the other keys leave of it."""
    for selectors, nature, key in (
        (effects.ignored, Nature.TELEMETRY, "ignored"),
        (effects.writes, Nature.EFFECT, "writes"),
        (effects.reads, Nature.READ, "reads"),
    ):
        if selects(selectors, call):
            why = f"effects.{key} in the settings"
            classed = replace(classed, nature=nature, why=why, is_guess=False, is_by_name=False)
            break
    is_forbidden = any(
        classed.nature in KEYWORDS[each.glob] if each.kind == "keyword" else each.matches(call)
        for each in map(Selector.of, effects.forbidden)
    )
    return FORBIDDEN if is_forbidden else classed


def by_call(call: ToolCall, declared: ToolDeclaration | None, read_only: bool | None = None) -> Classed:
    """`read_only` is the word of whoever wrapped the function; a hint speaks of the tool, not of the call."""
    name, arguments = call.name, call.arguments
    declared = declared or ToolDeclaration(name)
    classed = _by_statement(name, arguments) if read_only is None else None
    if not classed and (hint := declared.read_only if read_only is None else read_only) is not None:
        classed = Classed(Nature.READ, "read-only hint") if hint else Classed(Nature.EFFECT, "not read-only")
    classed = classed or _by_name(name, arguments, "its name") or _by_fact(name, arguments, "its name")
    if not classed and idempotency_key(None, arguments):
        classed = _KEYED
    if not classed and describes_write(declared.description):
        classed = Classed(Nature.EFFECT, "its description", is_by_name=True)
    if not classed and (operation := named_operation(arguments)):
        classed = _by_name(operation, arguments, f"the operation {operation}")
    if not classed and describes_read(declared.description):
        classed = Classed(Nature.READ, "its description", is_by_name=True)
    classed = classed or UNKNOWN_TOOL
    if classed.nature is Nature.EFFECT and declared.idempotent:
        return Classed(Nature.EFFECT, "idempotent hint", is_idempotent=True)
    return _UPSERT if classed.nature is Nature.EFFECT and _is_upsert(name, arguments) else classed


def plumbing(codec: ToolCodec, request: Request) -> Classed | None:
    host = request.address.netloc.partition(":")[0]
    if _TELEMETRY_PATH.search(request.path) or _TELEMETRY_HOST.search(host):
        return Classed(Nature.TELEMETRY, "a telemetry address")
    return Classed(Nature.PROTOCOL, "runs the protocol") if codec.is_housekeeping(request) else None


def by_request(
    request: Request, payload: Json, named: Sequence[str], described: Sequence[Operation]
) -> Classed:
    override = request.headers.get("x-http-method-override").upper() if request.method == "POST" else ""
    method, entry = override or request.method, _described(request, described)
    if method in ("PUT", "PATCH", "DELETE"):
        classed = Classed(Nature.EFFECT, method, is_idempotent=method != "PATCH")
    elif method == "POST":
        classed = _by_post(request, payload, named, entry)
    elif method == "GET":
        classed = _by_get(request, named, entry)
    else:
        classed = Classed(Nature.READ, method)
    if classed.nature is Nature.EFFECT and _cannot_apply_twice(request, payload, named):
        classed = replace(classed, is_idempotent=True, is_guess=False, is_by_name=False)
    return replace(classed, key_name=entry.key) if entry and entry.key else classed


def _by_post(request: Request, payload: Json, named: Sequence[str], entry: Operation | None) -> Classed:
    is_work = _INFERENCE_PATH.search(request.path)
    is_described = bool(named) or (entry is not None and entry.writes is not None)
    if (
        not is_described
        and (not is_work or _MAY_ANSWER.search(request.path))
        and asks_a_model(request.path, payload)
    ):
        return UNKNOWN_MODEL
    if is_work:
        return Classed(Nature.READ, "a model's work")
    segment, member = _last_segment(request)
    if classed := _by_statement(" ".join(named) or member, [form_fields(request.address.query), payload]):
        return classed
    if get(payload, "grant_type") or _TOKEN_PATH.search(request.path):
        return TOKEN_GRANT
    if named:
        arguments = get(payload, "params") if "jsonrpc" in get_dict(payload) else payload
        found = [_by_operation(name, arguments, f"the operation {name}") or BARE_POST for name in named]
        classed = max(found, key=lambda each: (each.nature is Nature.EFFECT, not each.is_guess))
    elif entry and entry.writes is not None:
        classed = Classed(Nature.EFFECT if entry.writes else Nature.READ, "the OpenAPI file")
    elif "." in segment or member[:1].isupper():
        classed = _by_operation(segment, payload, "its name")
    elif not (names_collection(member) and is_read_name(member)):
        # In a path a noun is a resource: `POST /orders/7/status` sets it.
        classed = _by_name(member, payload, "its name")
    classed = classed or BARE_POST
    return _KEYED if classed.is_guess and idempotency_key(request, payload) else classed


def _by_get(request: Request, named: Sequence[str], entry: Operation | None) -> Classed:
    if entry and entry.writes is not None and not named:
        return Classed(Nature.EFFECT if entry.writes else Nature.READ, "the OpenAPI file")
    name = named[0] if named else _last_segment(request)[1]
    if name in ("sql", "query", "exec", "execute"):
        return _by_statement(name, form_fields(request.address.query)) or Classed(Nature.READ, "GET")
    # A command needs something to act on. Without that, `/packages/send` is the name of a thing.
    has_object = request.address.query or re.search(
        r"/(?!v\d+/)[^/\d]*\d[^/]*/[a-z]+/?$", request.path[-200:]
    )
    if has_object and is_command(re.split(r"[./]", name)[-1]):
        return Classed(Nature.EFFECT, f"a GET that says {name}", is_by_name=True)
    return Classed(Nature.READ, "GET")


def _last_segment(request: Request) -> tuple[str, str]:
    """The path's last segment, and its end after any colon or dot: `jobs/7:cancel`, `chat.postMessage`."""
    segment = _PATH_SUFFIX.sub("", request.path[-200:], 1).rpartition("/")[2].rpartition(":")[2]
    return segment, segment.rpartition(".")[2]


def _by_statement(name: str, arguments: Json) -> Classed | None:
    parts = arguments if isinstance(arguments, list) else [arguments]
    parts = [each for part in parts for each in (part if isinstance(part, list) else [part])]
    queries = [_GRAPHQL_COMMENT.sub("", text) for each in parts if "{" in (text := get_text(each, "query"))]
    if any(re.search(r"(^|\})\s*mutation\b", query) for query in queries):
        classed: Classed | None = Classed(Nature.EFFECT, "a GraphQL mutation")
    elif any(map(_GRAPHQL_QUERY.match, queries)):
        classed = Classed(Nature.READ, "a GraphQL query")
    else:
        classed = by_sql(arguments)
    if classed and classed.nature is Nature.READ:
        # `save_report` keeps the query that it is given.
        is_kept = is_write_name(
            " ".join(word for word in words(name) if word not in {*RUNS, "start", "post"})
        )
        return None if is_kept else replace(classed, is_by_name=True)
    return None if is_read_name(name) and EXAMINES.intersection(words(name)) else classed


def _by_operation(name: str, arguments: Json, why: str) -> Classed | None:
    """The part after the namespace comes first: `search.save` writes, and `search.messages` reads."""
    member = re.split(r"[./]", name)[-1]
    by_member = _by_name(member, arguments, why) or _by_fact(member, arguments, why)
    if not by_member and opens_with_write(member):
        return Classed(Nature.EFFECT, why, is_by_name=True)
    return by_member or (_by_name(name, arguments, why) if is_read_name(name) else None)


def _by_name(name: str, arguments: Json, why: str) -> Classed | None:
    if is_read_name(name):
        return Classed(Nature.READ, why, is_by_name=True)
    if is_write_name(name) and not _by_fact(name, arguments, why):
        return Classed(Nature.EFFECT, why, is_by_name=True)
    return None


def _by_fact(name: str, arguments: Json, why: str) -> Classed | None:
    """A fact is asked for with references alone. A call that brings a value for it, or prose, sets it."""
    if not names_fact(name):
        return None
    for path, value in leaves(arguments):
        field = words(str(path[-1])) if path else []
        is_prose = isinstance(value, str) and len(value.split(None, 4)) > 4
        if is_prose or {words(name)[-1], "amount", "value", "new", "state"}.intersection(field):
            return None
    return Classed(Nature.READ, why, is_by_name=True)


def _is_upsert(name: str, arguments: Json) -> bool:
    """Without an id of its own, each record would be given a new one."""
    return "upsert" in words(name) and bool(ids_in(arguments))


def ids_in(arguments: Json) -> list[str]:
    """The values that say which records a call is about."""
    return [
        dump(value)
        for path, value in leaves(arguments)
        if value is not None
        if any(words(str(step))[-1:] in (["id"], ["ids"], ["key"], ["email"]) for step in path[-2:])
    ]


def _cannot_apply_twice(request: Request, payload: Json, named: Sequence[str]) -> bool:
    headers = request.headers
    if headers.get("if-match") not in ("", "*") or headers.get("if-none-match") == "*":
        return True
    # The header is FHIR's conditional create.
    if headers.media_type == "application/merge-patch+json" or headers.get("if-none-exist"):
        return True
    if re.fullmatch(r"DynamoDB_\d+\.(PutItem|DeleteItem|BatchWriteItem)", headers.get("x-amz-target")):
        return True
    # PostgREST asks for an upsert in a header, and Elasticsearch by an id in the path.
    if "resolution=" in headers.get("prefer"):
        return "on_conflict=" in request.address.query or any(
            path[-1:] == ("id",) for path, _ in leaves(payload)
        )
    if re.search(r"/_doc/[^/]+$", request.path):
        return True
    return all(_is_upsert(name, payload) for name in named or [_last_segment(request)[0]])


def _described(request: Request, described: Sequence[Operation]) -> Operation | None:
    """As in OpenAPI, a fixed segment comes before a variable one."""
    sent = f"{request.method} {request.path}".rstrip("/").split("/")
    fitting = (
        each
        for each in described
        if len(parts := each.call.rstrip("/").split("/")) == len(sent)
        and all(a == b or ("*" in b and fnmatchcase(a, b)) for a, b in zip(sent, parts, strict=True))
    )
    return min(fitting, key=lambda each: (each.call.count("*"), -len(each.call)), default=None)
