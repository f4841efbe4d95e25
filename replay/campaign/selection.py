"""Which faults a campaign tries."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from replay.errors import ReplayError
from replay.faults.base import Fault
from replay.faults.mutation.spec import Spec, build_spec
from replay.faults.registry import catalogue
from replay.store.files import AnyPath
from replay.store.rules import load_faults, load_rules

_NAME = re.compile(r"[^@,]*")


def selected(faults: Sequence[str], rules: Sequence[AnyPath]) -> list[list[Spec]]:
    """One list for each thing that the user named. At least one spec of each has to apply."""
    return [*map(specs_matching, faults), *([spec] for path in rules for spec in load_rules(path))]


def default_specs() -> list[Spec]:
    return [build_spec(name, "", {}) for name, fault in catalogue().items() if _is_default(fault)]


def specs_matching(text: str) -> list[Spec]:
    """A spec whose name may be a glob, which stands for the faults that take its parameters."""
    name = _NAME.findall(text)[0]
    pattern = name.strip().lower()
    if not set(pattern) & set("*?["):
        return load_faults([text])
    matching = [fault for fault in catalogue().values() if fnmatchcase(fault.name, pattern)]
    if not matching:
        raise ReplayError(f"no fault matches {name!r}. `replay faults` lists them.")
    chosen = [fault for fault in matching if _is_default(fault)] or matching
    return unrefused(lambda fault: load_faults([fault.name + text[len(name) :]]), chosen)


def unrefused[T](specs_of: Callable[[T], list[Spec]], items: Sequence[T]) -> list[Spec]:
    """Raises the first refusal only if no item gives a spec."""
    specs, refusals = [], []
    for item in items:
        try:
            specs += specs_of(item)
        except ReplayError as refusal:
            refusals.append(refusal)
    if refusals and not specs:
        raise refusals[0]
    return specs


def _is_default(fault: type[Fault]) -> bool:
    return not (fault.is_preset or fault.opt_in)
