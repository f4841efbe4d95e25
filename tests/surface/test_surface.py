"""Every Python name, command and option that the manual shows exists."""

import inspect
import re
from typing import get_args

import click
import pytest

import replay
from replay import extend
from replay.cli.main import cli
from replay.judge.change import Change
from replay.judge.result import Check
from replay.trace.steps import Effect
from replay.traffic.cassette import Outcome
from replay.traffic.conversation import Turn
from replay.traffic.exchange import Difference, Exchange
from replay.traffic.http import Headers
from replay.traffic.state import State, StateChange
from tests.support.agents import ROOT

PAGE = "\n".join((ROOT / "docs" / page).read_text() for page in ("python.md", "contributing/extending.md"))
MANUAL = "\n".join(page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")))
AN_AGENTS_OWN = {"--api-key", "--token", "--use-openssl-ca"}
REACHED = (Change, Check, Difference, Effect, Exchange, Headers, Outcome, State, StateChange, Turn)
NAMES = {
    **{each.__name__: each for each in REACHED},
    **vars(extend),
    **{name: getattr(replay, name) for name in replay.__all__},
}


def parts_of(thing):
    """A class's members, or a function's arguments with those that its `**options` takes."""
    if inspect.isclass(thing):
        return {name for base in thing.__mro__ for name in (*vars(base), *inspect.get_annotations(base))}
    taken = inspect.signature(thing).parameters
    return {*taken, *(get_args(taken["options"].annotation)[0].__annotations__ if "options" in taken else ())}


def test_the_python_names_exist():
    calls = re.findall(r"`@?([a-z_]+)\(([^`]*)\)`", PAGE)
    shown = [(name, re.findall(r"(\w+)(?:=\w+)?", arguments)) for name, arguments in calls]
    for names, parts in re.findall(r"(?m)^\| ((?:`\w+(?:\(\.\.\.\))?`,? )+)\|([^|]*)\|", PAGE):
        shown += [(name, re.findall(r"`(\w+)`", parts)) for name in re.findall(r"\w+", names)]
    bare = re.findall(r"`([A-Z][a-z]\w+|register)`", PAGE) + re.findall(r"\breplay\.(\w+)\(", MANUAL)

    assert len(shown) > 40 and set(bare) - {*NAMES, "True", "AssertionError"} == set()
    assert [(name, part) for name, parts in shown for part in set(parts) - parts_of(NAMES[name])] == []


def options_by_command(command=cli, name="replay"):
    found = {name: {"--help", *(flag for each in command.params for flag in each.opts + each.secondary_opts)}}
    context = click.Context(command)
    for word in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= options_by_command(command.get_command(context, word), f"{name} {word}")
    return found


def test_the_commands_and_options_exist():
    known = options_by_command()
    code = "\n".join(map("".join, re.findall(r"(?s)```\w*(.*?)```|`(.*?)`", MANUAL)))
    lines = re.findall(r"(?m)^(?:\$ )?(replay [a-z]+\b(?![:.]))( [a-z]+)?([^\n#|]*)", code)
    missing = set()
    for command, word, rest in lines:
        options = known.get(command, set()) | known.get(command + word, set())
        shown = re.findall(r"(?<![\w-])--[a-z][\w-]*", rest.partition(" -- ")[0])
        missing |= {(command, each) for each in ("--help", *shown) if each not in options}
    alone = set(re.findall(r"`(--[a-z][\w-]*)", MANUAL)).difference(*known.values())
    # The manual also names options of the pytest plugin, and of the scripts that measure.
    sources = [*(ROOT / "replay/pytest_plugin").glob("*.py"), *(ROOT / "scripts").rglob("*.py")]
    elsewhere = "".join(path.read_text() for path in sources)

    assert len(lines) > 100 and missing == set()
    assert {each for each in alone if f'"{each}"' not in elsewhere} <= AN_AGENTS_OWN


@pytest.mark.parametrize("function", ["run", "diff", "run_campaign"])
def test_a_misspelt_option_is_refused_and_not_ignored(function):
    with pytest.raises(TypeError, match=rf"{function}\(\) .*'policy'. Did you mean 'policies'"):
        getattr(replay, function)("a", "b", policy="shop.yaml")
