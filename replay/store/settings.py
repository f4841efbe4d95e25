"""Finding and reading `replay.yaml`, and adding what a caller gives beside it."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from replay.errors import ReplayError, did_you_mean
from replay.settings.checks import Checks
from replay.settings.schema import Settings
from replay.store.files import AnyPath

type GivenChecks = Mapping[str, Any] | Iterable[Mapping[str, Any]] | None

_NAMES = ("replay.yaml", "replay.yml")


def settings_file(named: AnyPath | None = None) -> AnyPath | None:
    return named or next((name for name in _NAMES if Path(name).exists()), None)


def load_settings(
    path: AnyPath | None = None, checks: GivenChecks = (), policies: Iterable[AnyPath] = ()
) -> Settings:
    """The named file, or else the one in the current folder, or else the defaults; then the additions."""
    path = settings_file(path)
    if path is None and not checks and not policies:
        return Settings()
    from replay.store.policies import load_policies
    from replay.store.selectors import checked

    settings = Settings() if path is None else _from_file(path)
    written = checked(settings, str(path))
    if groups := tuple(_validated(checks or ())):
        written += tuple(each for group in groups for each in checked(group))
        settings = settings.model_copy(update={"checks": (*settings.checks, *groups)})
    if files := load_policies(policies):
        written += tuple(each for places in files.values() for each in places)
        settings = settings.model_copy(update={"policies": (*settings.policies, *files)})
    return settings.written_at(written)


def _from_file(path: AnyPath) -> Settings:
    from replay.store.documents import error_at, load_document
    from replay.store.openapi import with_operations

    settings = load_document(path, Settings)
    for index, group in enumerate(settings.checks):
        if problem := _unknown_fault(group):
            raise error_at(path, ("checks", index, "faults"), problem)
    return with_operations(settings, path)


def _validated(given: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Iterator[Checks]:
    from replay.store.documents import read_mapping

    for each in [given] if isinstance(given, (Mapping, str)) else given:
        group = read_mapping("in checks=", each, Checks)
        if problem := _unknown_fault(group):
            raise ReplayError(f"in checks=: {problem}")
        yield group


def _unknown_fault(group: Checks) -> str:
    """Assertions for a misspelt fault would never run, and so never fail."""
    from replay.faults.registry import catalogue

    for glob in group.faults:
        name = glob.lower().partition(",")[0].partition("@")[0]
        if not any(fnmatchcase(known, name) for known in catalogue()):
            return f"{glob!r} names no fault.{did_you_mean(name, catalogue())} `replay faults` lists them."
    return ""
