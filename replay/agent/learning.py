"""Watches a plain run, and tells Replay how the interpreter was started and what it loaded."""

from __future__ import annotations

import atexit
import marshal
import os
import sys
import time

from . import parses
from .holding import note_holds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_MARSHAL_VERSION = 4
MOST_PATTERNS = 20_000
"""`re` keeps 512, and a syntax highlighter alone compiles more."""


class _Watcher:
    """An import hook that finds nothing."""

    def __init__(self) -> None:
        self.environments = [dict(os.environ)]
        self.imports: dict[str, int] = {}
        """Each module, with the environment that it met: a library may read settings as it loads."""
        self.imported_by_main: set[str] = set()
        self.hold = "", 0
        """The last import at which the process could have been held, and how many came before it."""
        self._raw = dict(self._raw_environment())

    @staticmethod
    def _raw_environment() -> Any:
        return getattr(os.environ, "_data", os.environ)

    def note_hold(self, module: str) -> None:
        self.hold = module, len(self.imports)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if (raw := self._raw_environment()) != self._raw:
            self._raw = dict(raw)
            self.environments.append(dict(os.environ))
        self.imports.setdefault(name, len(self.environments) - 1)
        if hasattr(module := sys.modules.get("re"), "_MAXCACHE"):
            vars(module)["_MAXCACHE"] = MOST_PATTERNS
        frame: Any = sys._getframe(1)
        while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame and frame.f_globals.get("__name__") == "__main__":
            self.imported_by_main.add(name.partition(".")[0])


def watch(address: str) -> None:
    watcher = _Watcher()
    sys.meta_path.insert(0, watcher)
    start = {
        "pid": os.getpid(),
        "began": time.time(),
        "executable": sys.executable,
        "arguments": _original_arguments()[1:],
        "own_arguments": sys.argv[1:],
        "cwd": os.getcwd(),
    }
    atexit.register(_tell, address, watcher, start, sys.argv[0])
    note_holds(watcher.note_hold, _is_library_file)


def _original_arguments() -> list[str]:
    if hasattr(sys, "orig_argv"):
        return sys.orig_argv
    import ctypes

    count, words = ctypes.c_int(), ctypes.POINTER(ctypes.c_wchar_p)()
    ctypes.pythonapi.Py_GetArgcArgv(ctypes.byref(count), ctypes.byref(words))
    return words[: count.value]


def _tell(address: str, watcher: _Watcher, start: dict[str, Any], script: str) -> None:
    if os.getpid() != start["pid"] or sys.implementation.name != "cpython":
        return
    loaded = {name: sys.modules[name] for name in list(watcher.imports) if name in sys.modules}
    packages = _own_packages(watcher, start, script)
    own = [
        name
        for name, module in loaded.items()
        if name.partition(".")[0] in packages or not _is_library(module)
    ]
    libraries = [name for name in loaded if name not in own and not name.startswith("_replay_agent")]
    profile = {
        **start,
        "environments": watcher.environments,
        "libraries": [(name, watcher.imports[name]) for name in libraries],
        "own": [name for name in own if not name.startswith("_replay_agent")],
        "sources": [place for name in own if (place := _place(loaded[name])).endswith(".py")],
        # Holding costs a clean run, which pays only if it spares each later one most of its imports.
        "hold": watcher.hold[0] if 2 * watcher.hold[1] >= len(watcher.imports) else "",
        "models": _built_models(set(libraries)),
        "memos": _memos(set(libraries)),
        "patterns": _compiled_patterns(),
        "parses": parses.seen,
        "encodings": list(getattr(sys.modules.get("tiktoken.registry"), "ENCODINGS", ())),
        "asks_platform": bool(getattr(sys.modules.get("platform"), "_platform_cache", None)),
    }
    import _socket

    line = _socket.socket(_socket.AF_UNIX)
    try:
        line.settimeout(None)
        line.connect(address)
        line.sendall(marshal.dumps(profile, _MARSHAL_VERSION))
    except OSError:
        pass  # Replay then runs fresh processes, and says so.
    finally:
        line.close()


def _own_packages(watcher: _Watcher, start: dict[str, Any], script: str) -> set[str]:
    """An agent that is installed lies among the libraries, and is known by how it was started."""
    if script == "-m":
        spec = getattr(sys.modules.get("__main__"), "__spec__", None)
        return {spec.name.partition(".")[0]} if spec else set()
    if script.endswith(".py") or script == "-c":
        return set()
    return {name for name in watcher.imported_by_main if _is_installed(_place(sys.modules.get(name)))}


def _place(module: object) -> str:
    names = getattr(module, "__dict__", {})
    return str(names.get("__file__") or next(iter(names.get("__path__") or ()), ""))


def _is_installed(place: str) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(place.split(os.sep))


def _is_library(module: object) -> bool:
    return not (place := _place(module)) or _is_library_file(place)


def _is_library_file(place: str) -> bool:
    return _is_installed(place) or place.startswith(("<frozen ", os.path.dirname(os.__file__) + os.sep))


def _built_models(libraries: set[str]) -> list[tuple[str, str]]:
    """SDKs put off building a pydantic model's schema until it is used."""
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    models: list[Any] = [base] if base else []
    for model in models:
        models.extend(type.__subclasses__(model))
    return [
        (model.__module__, model.__qualname__)
        for model in dict.fromkeys(models)
        if model.__module__ in libraries and vars(model).get("__pydantic_complete__")
    ]


def _memos(libraries: set[str]) -> list[tuple[tuple[str, str], tuple[str, str], dict[str, Any]]]:
    """Calls of the form `cached(LibraryClass, flag=...)`, by which SDKs look into their own types."""
    import functools
    import gc

    found = []
    kind = type(functools.lru_cache(len))
    for function in [each for each in gc.get_objects() if type(each) is kind]:
        place = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
        if place[0] not in libraries:
            continue
        # A key is the arguments, a marker, and then the names and values of the keywords.
        for key in [key for held in gc.get_referents(function) if type(held) is dict for key in held]:
            if type(key) is not tuple or not key or not issubclass(type(key[0]), type):
                continue
            is_plain = len(key) == 1 or type(key[1]) is object
            if is_plain and key[0].__module__ in libraries and all(type(x) in (str, bool) for x in key[2:]):
                found.append(
                    (place, (key[0].__module__, key[0].__qualname__), dict(zip(key[2::2], key[3::2])))
                )
    return found


def _compiled_patterns() -> list[tuple[Any, int]]:
    cache = getattr(sys.modules.get("re"), "_cache", {})
    return [(key[1], int(key[2])) for key in list(cache) if type(key[1]) in (str, bytes)]
