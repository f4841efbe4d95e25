"""The catalogue. Third parties add a Fault class under the entry point group `replay.faults`."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module

from replay.errors import ReplayError, did_you_mean
from replay.faults import library
from replay.faults.base import Fault
from replay.plugins import load_plugins

_faults: dict[str, type[Fault]] = {}


def register[F: type[Fault]](name: str) -> Callable[[F], F]:
    def add(fault: F) -> F:
        if name in _faults:
            raise ReplayError(f"two faults are named {name!r}; rename the one in {fault.__module__}.")
        fault.name = name
        _faults[name] = fault
        return fault

    return add


@cache
def catalogue() -> Mapping[str, type[Fault]]:
    for module in pkgutil.walk_packages(library.__path__, f"{library.__name__}."):
        import_module(module.name)
    load_plugins("replay.faults")
    return dict(sorted(_faults.items()))


def fault_named(name: str) -> type[Fault]:
    if fault := catalogue().get(name.lower()):
        return fault
    raise ReplayError(
        f"there is no fault {name!r}.{did_you_mean(name, catalogue())} `replay faults` lists them."
    )
