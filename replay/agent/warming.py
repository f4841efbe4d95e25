"""Does once, in the fork server, the work that libraries would otherwise do in every run."""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import random
import re
import sys
import warnings

from .clients import trust
from .learning import MOST_PATTERNS
from .parses import parse_ahead

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_SPARE_CONTEXTS = 16


class Unforkable(Exception):
    """Has a package, and what importing it did that forked runs would share or lose."""


def load_libraries(profile: dict[str, Any]) -> list[random.Random]:
    """Returns the random generators that they made and did not seed."""
    unseeded = []
    generator: Any = random.Random
    seed, environments = generator.seed, profile["environments"]

    def noting_seed(self: random.Random, a: Any = None, *args: Any, **kwargs: Any) -> None:
        if a is None:
            unseeded.append(self)
        seed(self, a, *args, **kwargs)

    generator.seed = noting_seed
    vars(re)["_MAXCACHE"] = MOST_PATTERNS
    own, descriptors = set(profile["own"]), _descriptors()
    for name in own:
        sys.modules.pop(name, None)  # A standard module that we use, and that one of the agent's hides.
    for name, environment in profile["libraries"]:
        if name in sys.modules:
            continue
        # What cannot be imported here, for whatever reason, is left for the run to import or to fail on.
        with (
            _environment(environments[environment], environments[0]),
            contextlib.suppress(Exception, SystemExit),
        ):
            importlib.import_module(name)
        package = name.partition(".")[0]
        if len(sys._current_frames()) > 1:
            raise Unforkable(package, "starts a thread")
        if _descriptors() - descriptors:
            raise Unforkable(package, "opens a file or socket")
        if not own.isdisjoint(sys.modules):
            raise Unforkable(package, "loads the agent's own code")
    generator.seed = seed
    return unseeded


@contextlib.contextmanager
def _environment(then: dict[str, str], at_start: dict[str, str]) -> Iterator[None]:
    """With what the agent had changed by then. What a library sets as it loads stays."""
    changed = {name for name in {*then, *at_start} if then.get(name) != at_start.get(name)}
    before = {name: os.environ[name] for name in changed if name in os.environ}

    def assign(values: dict[str, str]) -> None:
        for name in changed:
            if name in values:
                os.environ[name] = values[name]
            else:
                os.environ.pop(name, None)

    assign(then)
    try:
        yield
    finally:
        assign(before)


def _descriptors() -> set[str]:
    return {name for name in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{name}")}


def warm(profile: dict[str, Any]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Whatever fails here is left for the run to do.
        for model in filter(None, map(_named, profile["models"])):
            with contextlib.suppress(Exception):
                model.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
        for function, argument, keywords in profile["memos"]:
            if _named(function) and _named(argument):
                with contextlib.suppress(Exception):
                    _named(function)(_named(argument), **keywords)
        for pattern, flags in profile["patterns"]:
            re.compile(pattern, flags)
        _load_encodings(profile["encodings"])
        parse_ahead(profile["parses"])
    if profile["asks_platform"]:
        with contextlib.suppress(Exception):
            sys.modules["platform"].platform()  # SDKs name it in a header, and it starts `uname` to find out.


def shake_hands(ca_file: str, leaf: str) -> None:
    """With itself, since OpenSSL loads each algorithm as a handshake first needs it."""
    if not (ssl := sys.modules.get("ssl")):
        return
    # A library may have put another class in the place of this one.
    with contextlib.suppress(Exception):
        client, server = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        client.check_hostname = False
        client.load_verify_locations(ca_file)
        server.load_cert_chain(leaf)
        there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
        for end in [client.wrap_bio(back, there), server.wrap_bio(there, back, server_side=True)] * 2:
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()


def _load_encodings(names: list[str]) -> None:
    """Those of tiktoken's that it has in its cache. A download belongs to the run's traffic."""
    loading: Any = sys.modules.get("tiktoken.load")
    if not hasattr(loading, "read_file"):
        return
    download, loading.read_file = loading.read_file, None
    for name in names:
        with contextlib.suppress(Exception):
            sys.modules["tiktoken"].get_encoding(name)
    loading.read_file = download


def _named(place: tuple[str, str]) -> Any:
    return getattr(sys.modules.get(place[0]), "__dict__", {}).get(place[1])


def compile_ahead(paths: list[str]) -> None:
    """The agent's own modules, for where no bytecode is kept on disk. Code objects hold no state."""
    loader: Any = importlib.machinery.SourceFileLoader
    original, compiled = loader.source_to_code, {}
    for path in paths:
        # One that warns as it is compiled must do so in every run.
        with (
            contextlib.suppress(OSError, SyntaxError, Warning),
            warnings.catch_warnings(),
            open(path, "rb") as file,
        ):
            warnings.simplefilter("error")
            source = file.read()
            compiled[source, path] = compile(source, path, "exec", dont_inherit=True)

    def source_to_code(self: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        known = compiled.get((data, path)) if type(data) is bytes and not kwargs else None
        return known or original(self, data, path, *args, **kwargs)

    loader.source_to_code = source_to_code


def cheapen_tls(ca_file: str) -> None:
    """A contained agent reaches only Replay, so it needs neither certifi's roots nor a choice of curves."""
    if not (ssl := sys.modules.get("ssl")):
        return
    load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(self: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        is_public = isinstance(cafile, str) and cafile.endswith(os.path.join("certifi", "cacert.pem"))
        if (is_public or cafile == ca_file) and not capath and not cadata:
            # Our CA is added when the context is first used, and most contexts never are.
            self.set_ecdh_curve("prime256v1")  # Some builds of OpenSSL take thrice as long over X25519.
        else:
            load(self, cafile, capath, cadata)

    ssl.SSLContext.load_verify_locations = load_verify_locations
    _make_contexts_ahead(ssl, ca_file)


def _make_contexts_ahead(ssl: Any, ca_file: str) -> None:
    """An httpx client makes one for each proxy variable."""
    kind, new = ssl.SSLContext, ssl.SSLContext.__new__
    if kind.__module__ != "ssl":
        return  # A library has put its own in its place.
    spare = [new(kind, ssl.PROTOCOL_TLS_CLIENT) for _ in range(_SPARE_CONTEXTS)]
    for context in spare:
        context.set_ecdh_curve("prime256v1")
        trust(context, ca_file)

    def take(cls: Any, *args: Any, **kwargs: Any) -> Any:
        is_usual = cls is kind and args == (ssl.PROTOCOL_TLS_CLIENT,) and not kwargs
        return spare.pop() if is_usual and spare else new(cls, *args, **kwargs)

    kind.__new__ = staticmethod(take)
