"""`@tool` makes a function recordable and mutable by Replay. Outside a run it only calls the function.

This file needs nothing but the standard library of Python 3.9, and can be copied into an agent.
"""

from __future__ import annotations

import base64
import contextvars
import functools
import inspect
import io
import json
import os
import re
import socket
import sys
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Callable, NamedTuple, TypeVar, overload
from urllib.parse import quote

__all__ = ["tool"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_inside = contextvars.ContextVar("inside_a_recorded_tool", default=False)


@overload
def tool(function: _Function, /) -> _Function: ...
@overload
def tool(
    *, name: str | None = None, read_only: bool | None = None, ignore: Collection[str] = ()
) -> Callable[[_Function], _Function]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    read_only: bool | None = None,
    ignore: Collection[str] = (),
) -> Any:
    """While recording, the function runs and its outcome is kept. At replay it never runs.

    `name` is the tool's name for the model, if that is not the function's. `read_only` says whether it
    changes the world, which is otherwise judged by its name. `ignore` names parameters to leave out.
    """
    if function is None:
        return functools.partial(tool, name=name, read_only=read_only, ignore=ignore)
    if not callable(function):
        raise TypeError(f"@tool wraps a function, not {function!r}. For a name, write @tool(name=...).")
    url = f"http://tool.replay.invalid/{quote(name or function.__name__, safe='')}"
    headers = {} if read_only is None else {"Replay-Read-Only": str(bool(read_only)).lower()}
    ignored = {"self", "cls", *([ignore] if isinstance(ignore, str) else ignore)}

    def request(args: Any, kwargs: Any) -> bytes:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {key: value for key, value in bound.arguments.items() if key not in ignored}
        return post(url, _dump(_Flattener(for_arguments=True).flatten(arguments)), headers)

    def call(work: Any, args: Any, kwargs: Any) -> Any:
        if (run := _intercepting_run()) is None:
            return work(*args, **kwargs)
        answer = _exchange(run, request(args, kwargs))
        if not run.is_recording:
            return _outcome(answer)
        with _recording(run, answer) as keep:
            return keep(work(*args, **kwargs))

    async def call_async(work: Any, args: Any, kwargs: Any) -> Any:
        if (run := _intercepting_run()) is None:
            return await work(*args, **kwargs)
        if not run.is_recording:
            return _outcome(await _exchange_async(run, request(args, kwargs)))
        with _recording(run, _exchange(run, request(args, kwargs))) as keep:
            return keep(await work(*args, **kwargs))

    async def collect(*args: Any, **kwargs: Any) -> list[Any]:
        return [item async for item in function(*args, **kwargs)]

    def plain(*args: Any, **kwargs: Any) -> Any:
        return call(function, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await call_async(function, args, kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        if _intercepting_run() is None:
            return (yield from function(*args, **kwargs))
        return (yield from call(lambda *a, **k: list(function(*a, **k)), args, kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if _intercepting_run() is None:
            async for item in function(*args, **kwargs):
                yield item
        else:
            for item in await call_async(collect, args, kwargs):
                yield item

    kinds: list[tuple[Callable[[Any], bool], Any]] = [
        (inspect.iscoroutinefunction, coroutine),
        (inspect.isgeneratorfunction, generator),
        (inspect.isasyncgenfunction, async_generator),
    ]
    return functools.wraps(function)(next((each for fits, each in kinds if fits(function)), plain))


# Talking to Replay. Plain sockets, since an agent's HTTP libraries may be patched or traced.


class Run(NamedTuple):
    port: int
    is_recording: bool


def run_in_environment() -> Run | None:
    """Only the environment can say that this is a recording: a response could come from a cassette."""
    port = os.environ.get("REPLAY_PROXY_PORT")
    return Run(int(port), os.environ.get("REPLAY_RECORDING_PORT") == port) if port else None


def post(url: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    fields = {"Host": url.split("/")[2], "Content-Type": "application/json", **headers}
    lines = [f"POST {url} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "Connection: close", "", ""]).encode() + body


def connect(run: Run, request: bytes) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", run.port), timeout=None)
    connection.sendall(request)
    return connection


def begin(run: Run, request: bytes) -> str:
    """While recording: says that a call begins, and returns the ticket for its `report`."""
    return _ticket(_exchange(run, request))


def report(run: Run, ticket: str, status: int, body: bytes = b"", **headers: str) -> None:
    """While recording: what came of a call. `headers` may give its `ending` and media `type`."""
    fields = {f"Replay-{name}": value for name, value in {"status": str(status), **headers}.items()}
    _exchange(run, post(f"http://report.replay.invalid/{ticket}", body, fields))


def _intercepting_run() -> Run | None:
    return None if _inside.get() else run_in_environment()


def _exchange(run: Run, request: bytes) -> bytes:
    with connect(run, request) as connection, connection.makefile("rb") as stream:
        return stream.read()


async def _exchange_async(run: Run, request: bytes) -> bytes:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _exchange(run, request)
    reader, writer = await asyncio.open_connection("127.0.0.1", run.port)
    try:
        writer.write(request)
        return await reader.read()
    finally:
        writer.close()


class _Received(NamedTuple):
    """Stands in for the socket that `http.client` reads a response from."""

    data: bytes

    def makefile(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.data)


def _read(answer: bytes) -> tuple[int, bytes]:
    from http.client import HTTPException, HTTPResponse

    response = HTTPResponse(_Received(answer))  # type: ignore[arg-type]
    try:
        response.begin()
        return response.status, response.read()
    except HTTPException:
        raise ConnectionResetError("The connection to the tool broke.") from None


def _ticket(answer: bytes) -> str:
    status, body = _read(answer)
    if status != 202:
        raise ConnectionError(f"Replay could not record this call (status {status}).")
    return body.decode()


def _dump(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


@contextmanager
def _recording(run: Run, answer: bytes) -> Iterator[Callable[[Any], Any]]:
    ticket, outcome = _ticket(answer), {}

    def keep(result: Any) -> Any:
        flattener = _Flattener()
        outcome["result"] = flattener.flatten(result)
        outcome.update({"types": flattener.types} if flattener.types else {})
        return result

    token = _inside.set(True)
    try:
        yield keep
    except (Exception, SystemExit) as error:
        outcome = {"exception": described_exception(error)}
        raise
    finally:
        _inside.reset(token)
        if outcome:
            report(run, ticket, 200, _dump(outcome))
        else:
            # Cancelled: the caller gave up waiting, and must get to do so at replay too.
            report(run, ticket, 0, ending="stall")


def _outcome(answer: bytes) -> Any:
    status, body = _read(answer)
    try:
        outcome = json.loads(body)
    except ValueError:
        outcome = None
    if isinstance(outcome, dict) and isinstance(outcome.get("exception"), dict):
        raise rebuilt_exception(outcome["exception"])
    if status >= 300 or not isinstance(outcome, dict) or "result" not in outcome:
        raise RuntimeError(f"The tool failed (status {status}): {body[:200].decode('utf-8', 'replace')}")
    for path, type_name in outcome.get("types", ()):
        # A fault may have removed the value, or changed it into one that the type cannot hold.
        with suppress(LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            parent, key = outcome, "result"
            for step in path:
                parent, key = parent[key], step
            parent[key] = _rebuilt(parent[key], type_name)
    return outcome["result"]


# Values. They are stored as plain JSON, which faults can edit, with a list of the types that they had.

_DEEPEST = 40
_FRAMEWORK_CONTEXT = re.compile(r"(agents|pydantic_ai|lang\w+|mcp|fastmcp|google)\b.*:\w*(Context|Runtime)")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_FROM_ISO = ("datetime:datetime", "datetime:date", "datetime:time")
_FROM_TEXT = re.compile(r"decimal:Decimal|uuid:UUID|pathlib(\._local)?:(Pure)?(Posix|Windows)Path")
_BUILT_IN: dict[str, Callable[[Any], Any]] = {
    "builtins:tuple": tuple,
    "builtins:set": set,
    "builtins:frozenset": frozenset,
    "builtins:bytes": base64.b64decode,
    "builtins:dict": lambda value: {json.loads(key): member for key, member in value.items()},
}


class _Flattener:
    def __init__(self, for_arguments: bool = False) -> None:
        self.types: list[tuple[list[str | int], str]] = []
        """Innermost first, which is the order to rebuild them in."""
        self._for_arguments = for_arguments
        self._open: set[int] = set()

    def flatten(self, value: Any, *path: str | int) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        name = _name(type(value))
        is_context = self._for_arguments and _FRAMEWORK_CONTEXT.match(name)
        if is_context or id(value) in self._open or len(path) > _DEEPEST:
            return f"<{type(value).__name__}>"
        self._open.add(id(value))
        flat = self._members(value, name, path)
        self._open.remove(id(value))
        is_json = type(value) is list or (type(value) is dict and all(isinstance(key, str) for key in value))
        if not is_json:
            self.types.append((list(path), name))
        return flat

    def _members(self, value: Any, name: str, path: tuple[str | int, ...]) -> Any:
        kind = type(value)
        if _derives(kind, "enum:Enum"):
            return _Flattener().flatten(value.value)
        if isinstance(value, (bytes, bytearray)):
            return base64.b64encode(value).decode()
        if name in _FROM_ISO:
            return value.isoformat()
        if (fields := _field_names(kind)) is not None:
            value = {field: getattr(value, field) for field in fields if hasattr(value, field)}
        if isinstance(value, Mapping):
            is_plain = all(isinstance(key, str) for key in value)
            keys = [key if is_plain else _dump(_Flattener().flatten(key)).decode() for key in value]
            return {key: self.flatten(member, *path, key) for key, member in zip(keys, value.values())}
        if isinstance(value, (list, tuple, set, frozenset)):
            members = value if isinstance(value, (list, tuple)) else sorted(value, key=repr)
            return [self.flatten(member, *path, index) for index, member in enumerate(members)]
        return value if isinstance(value, (int, float, str)) else _ADDRESS.sub("", str(value))


def _name(kind: type) -> str:
    return f"{getattr(kind, '__module__', '')}:{kind.__qualname__}"


def _derives(kind: type, ancestor: str) -> bool:
    return any(_name(each) == ancestor for each in kind.__mro__)


def _field_names(kind: Any) -> list[str] | None:
    if hasattr(kind, "__dataclass_fields__"):
        return [field.name for field in sys.modules["dataclasses"].fields(kind)]
    if _derives(kind, "pydantic.main:BaseModel"):
        return list(kind.model_fields if hasattr(kind, "model_fields") else kind.__fields__)
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


_found: dict[tuple[str, type], type] = {}


def _loaded(name: str, base: type) -> Any:
    """The class of that name, or None. It is looked for among those that exist, so nothing is imported."""
    waiting, seen = [base], set()
    while waiting and (name, base) not in _found:
        kind = waiting.pop()
        if _name(kind) == name:
            _found[name, base] = kind
        elif id(kind) not in seen:
            seen.add(id(kind))
            waiting += type.__subclasses__(kind)
    return _found.get((name, base))


def _rebuilt(value: Any, name: str) -> Any:
    """Only the standard library's constructors run: any other object is filled in without its own."""
    if name in _BUILT_IN:
        return _BUILT_IN[name](value)
    if (kind := _loaded(name, object)) is None:
        return value
    if name in _FROM_ISO:
        return kind.fromisoformat(value)
    if _FROM_TEXT.fullmatch(name):
        return kind(str(value)) if value is not None else None
    if _derives(kind, "enum:Enum"):
        return next((each for each in kind if _Flattener().flatten(each.value) == value), value)
    if (fields := _field_names(kind)) is None or not isinstance(value, dict):
        return value
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [value[field] for field in fields])
    rebuilt = object.__new__(kind)
    members = {field: value[field] for field in fields if field in value}
    if hasattr(kind, "__pydantic_fields_set__"):
        members.update(
            __pydantic_fields_set__=set(members), __pydantic_extra__=None, __pydantic_private__=None
        )
    for field, member in members.items():
        object.__setattr__(rebuilt, field, member)
    return rebuilt


# Exceptions.


def described_exception(error: BaseException) -> dict[str, Any]:
    own, *bases = (_name(kind) for kind in type(error).__mro__ if issubclass(kind, BaseException))
    attributes = {key: value for key, value in vars(error).items() if not key.startswith("_")}
    flat = _Flattener().flatten({"args": error.args, "attributes": attributes})
    return {"type": own, "bases": bases, "message": str(error), **flat}


def rebuilt_exception(described: dict[str, Any]) -> BaseException:
    """Of its own type if that is loaded, and else of a namesake under its nearest loaded base."""
    own, message = str(described.get("type")), str(described.get("message"))
    module, _, name = own.rpartition(":")
    namesake = {"__module__": module, "__str__": lambda self: message}
    for candidate in (own, *described.get("bases", ()), "builtins:Exception"):
        if (kind := _loaded(str(candidate), BaseException)) is None:
            continue
        # The class's own __str__ may need something that JSON could not hold.
        with suppress(Exception):
            if candidate == own and str(error := _filled_in(kind, described)) == message:
                return error
        with suppress(TypeError, ValueError):
            return _filled_in(type(name.rpartition(".")[2], (kind,), namesake), described)
    return RuntimeError(message)


def _filled_in(kind: type, described: dict[str, Any]) -> BaseException:
    built_in: Any = next(
        each for each in kind.__mro__ if each.__module__ == "builtins" and not each.__flags__ & _HEAP_TYPE
    )
    arguments = described.get("args", ())
    error: BaseException = built_in.__new__(kind, *arguments)
    built_in.__init__(error, *arguments)
    vars(error).update(described.get("attributes", {}))
    return error


_HEAP_TYPE = 1 << 9
