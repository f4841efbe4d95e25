"""Faults from the command line, from rule tables and from packs, with the files that they name."""

import os
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import entry_points
from importlib.resources import as_file, files
from pathlib import Path

from replay.errors import ReplayError, did_you_mean
from replay.faults.mutation.spec import BadParameter, Spec, UnknownParameter, build_spec, parse_spec
from replay.faults.probes import ProbeFault
from replay.settings.rules import Rule, RuleTable
from replay.store.files import AnyPath, explained
from replay.store.probes import load_probes

MAX_RULES = 10_000
_PACKS = "replay.packs"
_SUFFIXES = (".yaml", ".yml", ".json")


def load_faults(faults: Iterable[str | Spec], rules: Iterable[AnyPath] = ()) -> list[Spec]:
    """What `--fault` and `--rules` say, in that order."""
    given = [_with_probes(parse_spec(each) if isinstance(each, str) else each, Path()) for each in faults]
    return given + [spec for path in rules for spec in load_rules(path)]


def load_rules(path: AnyPath) -> list[Spec]:
    """The rules of a file, of a folder's files in order of name, or of the installed pack of that name."""
    from replay.store.documents import load_document

    if not os.path.exists(path):
        return _installed_pack(os.fspath(path))
    sources = _rule_files(Path(path)) if os.path.isdir(path) else [Path(path)]
    specs = [spec for source in sources for spec in table_specs(source, load_document(source, RuleTable))]
    if not specs:
        raise ReplayError(f"{path} holds no rules. List them under `rules:` in a YAML or JSON file.")
    return specs


def table_specs(path: AnyPath, table: RuleTable) -> list[Spec]:
    """The specs of a table that was read from `path`."""
    from replay.store.documents import error_at

    if len(table.rules) > MAX_RULES:
        raise error_at(path, ("rules",), f"there are more than the limit of {MAX_RULES:,}.")
    specs = []
    for index, rule in enumerate(table.rules):
        try:
            spec = _with_probes(parse_spec(rule) if isinstance(rule, str) else _spec(rule), Path(path).parent)
        except ReplayError as error:
            key = (
                () if isinstance(rule, str) else (error.key if isinstance(error, BadParameter) else "fault",)
            )
            raise error_at(path, ("rules", index, *filter(None, key)), str(error)) from error
        specs.append(replace(spec, origin=f"{path}, rule {index + 1}"))
    return specs


def _spec(rule: Rule) -> Spec:
    if "@" in rule.fault or "," in rule.fault:
        raise ReplayError("give the name alone, with `target` and each parameter as keys beside it.")
    parameters = rule.model_extra or {}
    try:
        spec = build_spec(rule.fault.strip(), rule.target.strip(), parameters)
    except UnknownParameter as error:
        if hint := did_you_mean(error.key, ["target", "optional"]):
            raise BadParameter(f"unknown key.{hint}", error.key) from error
        raise
    return replace(spec, optional=rule.optional)


def _with_probes(spec: Spec, folder: Path) -> Spec:
    fault = spec.fault
    if not isinstance(fault, ProbeFault) or fault.file is None or fault.texts:
        return spec
    try:
        texts = load_probes(folder / fault.file)
    except ReplayError as error:
        raise BadParameter(str(error), "file") from error
    if (fault.pick or 0) > len(texts):
        raise BadParameter(f"pick={fault.pick} does not fit: {fault.file} holds {len(texts)}.", "pick")
    return replace(spec, fault=fault.given(texts=texts))


def _rule_files(folder: Path) -> list[Path]:
    with explained("read", folder):
        found = [each for each in folder.iterdir() if each.suffix.lower() in _SUFFIXES]
    return sorted(each for each in found if each.is_file() and not each.name.startswith("."))


def _installed_pack(name: str) -> list[Spec]:
    packs = {point.name: point for point in entry_points(group=_PACKS)}
    if name not in packs:
        raise ReplayError(
            f"cannot read {name}: there is no such file, folder or installed pack."
            f"{did_you_mean(name, packs) or ' Check the path.'}"
        )
    try:
        package = files(packs[name].module)
    except ImportError as error:
        raise ReplayError(
            f"the pack {name!r} failed to load: {error}. Fix or uninstall its package."
        ) from error
    with as_file(package) as folder:
        return load_rules(folder)
