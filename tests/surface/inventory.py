"""Every public name, one a line. `python -m tests.surface.inventory` rewrites surface.txt."""

import inspect
import re
import sqlite3
from contextlib import closing
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import click

import replay
from replay import extend, pytest_plugin
from replay.cli.main import cli
from replay.cli.schemas import FILES, schema_of
from replay.comparison.change import Change, Kind
from replay.comparison.result import Check
from replay.faults.registry import catalogue
from replay.model.cassette import Outcome
from replay.model.conversation import Turn
from replay.model.exchange import Difference, Exchange
from replay.model.http import Headers
from replay.model.state import State, StateChange
from replay.mutation.spec import ScheduleParameters, parameters_of
from replay.pytest_plugin.marking import KEYS
from replay.pytest_plugin.replayer import Replayer
from replay.store.results_schema import TABLES
from replay.trace.steps import Effect
from tests.support.agents import ROOT
from tests.surface.documents import documents

LIST = Path(__file__).with_name("surface.txt")
PAGE = (ROOT / "docs/python.md").read_text()
EXPORTED = {
    **{f"replay.{name}": getattr(replay, name) for name in replay.__all__},
    **{f"replay.extend.{name}": each for name, each in vars(extend).items() if not name.startswith("_")},
}
_REACHED = (Change, Check, Difference, Effect, Exchange, Headers, Outcome, State, StateChange, Turn)
CLASSES = {each.__name__: each for each in (*EXPORTED.values(), *_REACHED)}
# What lies under these keys is the user's, the traffic's or another standard's.
_FREE = {"body", "arguments", "result", "default", "verdicts", "messages", "expected_messages"}
_BY_NAME = {"parameters", "pass_k", "places"}
# Each of these is listed once, and not again inside another document or file.
_FINDINGS = {"findings", "new", "fixed", "kept"}
_EMBEDDED = ("#/$defs/Settings", "#/$defs/Policy")


def keywords(function):
    """The names that its `**options` takes."""
    options = inspect.signature(function).parameters.get("options")
    return list(get_args(options.annotation)[0].__annotations__) if options else []


def signature(function):
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    return str(whole.replace(parameters=bare, return_annotation=whole.empty))


def python_lines():
    for name, each in EXPORTED.items():
        if inspect.isfunction(each):
            yield name + signature(each)
            yield from (f"{name} {keyword}=" for keyword in keywords(each))
            continue
        yield name
        if inspect.isclass(each) and issubclass(each, Enum):
            yield from (f"{name}.{member.name} = {member.value}" for member in each)
        # One more of these would break every subclass.
        yield from (f"{name} requires {method}" for method in getattr(each, "__abstractmethods__", ()))
    for name, is_built, members in re.findall(r"(?m)^\| `([A-Z]\w+)(\(\.\.\.\))?` \|([^|]*)\|", PAGE):
        kind = CLASSES[name]
        if is_built:
            yield name + signature(kind)
        for member in re.findall(r"`(\w+)`", members):
            if any(member in {*vars(base), *inspect.get_annotations(base)} for base in kind.__mro__):
                value = getattr(kind, member, None)
                is_method = inspect.isfunction(value) or inspect.ismethod(value)
                yield f"{name}.{member}{signature(value) if is_method else ''}"


def pytest_lines():
    yield from (f"marker replay {key}=" for key in KEYS)
    yield from (f"--replay-record={mode}" for mode in pytest_plugin.RECORD_MODES)
    for fixture, method in re.findall(r"`(?:await )?(\w+)\.(\w+)\(", (ROOT / "docs/pytest.md").read_text()):
        if hasattr(pytest_plugin, fixture) and hasattr(Replayer, method):
            yield f"{fixture}.{method}{signature(getattr(Replayer, method))}"


def command_lines(command=cli, name="replay"):
    context = click.Context(command)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    yield " ".join([name, *(each.make_metavar(context) for each in arguments)])
    for option in (each for each in command.params if isinstance(each, click.Option)):
        value = "" if option.is_flag else " VALUE" + "..." * option.multiple
        flags = "|".join(option.opts + option.secondary_opts)
        yield f"{name} {flags}{value}{' (required)' * option.required}"
    for word in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_lines(command.get_command(context, word), f"{name} {word}")


def json_keys(value, path="", lists_findings=False):
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from json_keys(item, f"{path}[]", lists_findings)
    elif isinstance(value, dict):
        for key, member in value.items():
            inner = f"{path}.{'*' if path.rpartition('.')[2] in _BY_NAME else key}"
            yield inner
            if key not in _FREE and (lists_findings or key not in _FINDINGS):
                yield from json_keys(member, inner, lists_findings)


def file_keys(kind):
    """As dotted paths, in which a list is passed over and `*` is a name of the user's."""
    schema = schema_of(kind)

    def keys(node, path, seen):
        if (link := node.get("$ref")) and link not in seen:
            yield from keys(schema["$defs"][link.rpartition("/")[2]], path, (*seen, link))
        for form in (*node.get("anyOf", ()), node.get("items")):
            yield from keys(form, path, seen) if isinstance(form, dict) else ()
        if isinstance(named := node.get("additionalProperties"), dict):
            yield from keys(named, f"{path}.*", seen)
        for key, member in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from keys(member, f"{path}.{key}", seen)

    return set(keys(schema, "", _EMBEDDED))


def columns():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(";".join(TABLES))
        rows = db.execute("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c")
        return [f"{table}.{column}" for table, column in rows]


def variables():
    """Those that the manual lists and the code names."""
    source = "".join(path.read_text() for path in (ROOT / "replay").rglob("*.py"))
    listed = re.findall(r"`(REPLAY_\w+)`", (ROOT / "docs/configuration.md").read_text())
    return [name for name in listed if f'"{name}"' in source]


def surface(folder):
    faults = {name: fault for name, fault in catalogue().items() if fault.__module__.startswith("replay.")}
    parts = {
        "python": python_lines(),
        "pytest": pytest_lines(),
        "command": command_lines(),
        "json": (
            f"{name}: {key}"
            for name, document in documents(folder)
            for key in json_keys(document, lists_findings=name == "test, merge")
        ),
        "file": (f"{kind}: {key}" for kind in FILES for key in file_keys(kind)),
        "column": columns(),
        "variable": variables(),
        "change": Kind,
        "fault": (
            line
            for name, fault in {**faults, "*": ScheduleParameters}.items()
            for line in (name, *(f"{name},{key}=" for key in parameters_of(fault)))
        ),
    }
    return [f"{part} {line}" for part, lines in parts.items() for line in sorted(set(lines))]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        LIST.write_text("".join(f"{line}\n" for line in surface(scratch)))
