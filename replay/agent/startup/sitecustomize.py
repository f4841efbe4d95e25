"""Python imports this at start-up. It sends HTTP clients that ignore the proxy variables to Replay.

Nothing is patched, or even loaded, until the agent imports such a client.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_PORT = os.environ.get("REPLAY_PROXY_PORT", "")
_CA_FILE = os.environ.get("REPLAY_CA_FILE", "")
# The function in clients.py that patches each module.
_PATCHES = {
    "ssl": "trust_authority",
    "http.client": "route_http_client",
    "urllib3.connection": "route_urllib3",
    "httpcore": "route_httpcore",
    "httpcore2": "route_httpcore",
    "aiohttp.client": "route_aiohttp",
    "websockets.asyncio.client": "route_async_websockets",
    "websockets.legacy.client": "route_async_websockets",
    "websockets.sync.client": "route_sync_websockets",
}


def _ours(name: str) -> Any:
    if "_replay_agent" not in sys.modules:
        package = type(sys)("_replay_agent")
        package.__path__ = [os.path.dirname(_HERE)]
        sys.modules["_replay_agent"] = package
    return getattr(__import__(f"_replay_agent.{name}"), name)


def _patch(name: str, module: ModuleType) -> None:
    if _PATCHES[name]:
        getattr(_ours("clients"), _PATCHES[name])(module, _ours("tunnel").Proxy(int(_PORT), _CA_FILE))
    if "REPLAY_CONTEXT" in os.environ and name in _ours("context").PATCHES:
        _ours("context").PATCHES[name](module)
    if "REPLAY_LEARN" in os.environ and name in _ours("parses").PARSERS:
        _ours("parses").watch(module)


class _PatchingLoader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name, module)


class _PatchingFinder:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another finder of this sort, such as a tracer's, may in turn ask us.
        if name not in _PATCHES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            specs = (
                each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec")
            )
            spec: Any = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec)
        return spec  # type: ignore[no-any-return]


def _import_shadowed() -> None:
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if _PORT.isdigit() and sys.version_info >= (3, 9):
        if "REPLAY_CONTEXT" in os.environ:
            _PATCHES = {**dict.fromkeys(_ours("context").PATCHES, ""), **_PATCHES}
        if "REPLAY_LEARN" in os.environ:
            _PATCHES = {**dict.fromkeys(_ours("parses").PARSERS, ""), **_PATCHES}
        sys.meta_path.insert(0, _PatchingFinder())
        for _name in [name for name in _PATCHES if name in sys.modules]:
            _patch(_name, sys.modules[_name])
        if "REPLAY_NOTES" in os.environ:
            _ours("notes").keep_notes(os.environ["REPLAY_NOTES"], int(_PORT))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    try:
        _import_shadowed()
    finally:
        if "REPLAY_HOLD" in os.environ:
            _ours("holding").hold(os.environ.pop("REPLAY_HOLD"), os.environ.pop("REPLAY_FORK_SERVER"))
        elif "REPLAY_FORK_SERVER" in os.environ:
            _ours("forkserver").serve(os.environ.pop("REPLAY_FORK_SERVER"), int(_PORT), _CA_FILE)
        elif "REPLAY_LEARN" in os.environ and sys.version_info >= (3, 9):
            _ours("learning").watch(os.environ["REPLAY_LEARN"])
