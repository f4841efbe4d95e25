"""The catalogue. Third parties add a Fault class under the entry point group `replay.faults`."""

import pkgutil
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module

from replay.errors import ReplayError, did_you_mean
from replay.faults import library
from replay.faults.base import Fault
from replay.plugins import load_plugins

_NAME = re.compile(r"[a-z0-9_.-]+")
_faults: dict[str, type[Fault]] = {}


def register[F: type[Fault]](name: str) -> Callable[[F], F]:
    def add(fault: F) -> F:
        if name in _faults:
            raise ReplayError(f"two faults are named {name!r}; rename the one in {fault.__module__}.")
        if not _NAME.fullmatch(name) or not hasattr(fault, "incident") or not fault.summary():
            raise ReplayError(
                f"the fault {name!r} in {fault.__module__} needs a lower-case name such as `shop.sold_out`, "
                "a docstring and an `incident`."
            )
        fault.name = name
        _faults[name] = fault
        return fault

    return add


def load_library() -> None:
    """Replay's own faults, without those of plugins."""
    for module in pkgutil.walk_packages(library.__path__, f"{library.__name__}."):
        import_module(module.name)


@cache
def catalogue() -> Mapping[str, type[Fault]]:
    load_library()
    load_plugins("replay.faults")
    return dict(sorted(_faults.items()))


def fault_named(name: str) -> type[Fault]:
    if fault := catalogue().get(name.lower()):
        return fault
    raise ReplayError(
        f"there is no fault {name!r}.{did_you_mean(name, catalogue())} `replay faults` lists them."
    )
