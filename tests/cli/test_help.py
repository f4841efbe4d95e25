import re

import click
import pytest
from click.testing import CliRunner

from replay.cli.main import cli

CONTEXT = click.Context(cli)
TOP = {name: cli.get_command(CONTEXT, name) for name in cli.list_commands(CONTEXT)}
COMMANDS = TOP | {
    f"{name} {word}": each
    for name, group in TOP.items()
    for word, each in getattr(group, "commands", {}).items()
}


def sections(*words):
    """The first word of each row, by heading."""
    shown = CliRunner().invoke(cli, [*words, "--help"], terminal_width=80).stdout
    assert max(map(len, shown.splitlines())) <= 80
    found = re.findall(r"(?m)^([A-Z].*):\n((?:  .*\n)+)", shown)
    return {title: re.findall(r"(?m)^  (?:-\w, )?(\S+)", rows) for title, rows in found}


def test_each_command_is_in_one_group_and_the_first_four_come_first():
    _, *groups = sections().items()

    assert groups[0] == ("Start here", ["demo", "record", "run", "test"])
    assert sorted(name for _, names in groups for name in names) == list(TOP)
    assert "Other commands" not in dict(groups)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_shows_each_option_once_and_in_no_long_list(name):
    groups = [rows for title, rows in sections(*name.split()).items() if title != "Commands"]
    options = [each.opts[-1] for each in COMMANDS[name].params if isinstance(each, click.Option)]

    assert sorted(flag for rows in groups for flag in rows) == sorted([*options, "--help"])
    assert max(map(len, groups)) <= 9, "give the command `cls=Grouped`, and its options a place in help.py"


def test_the_options_of_a_real_model_stand_together():
    assert {"--live", "--model-url", "--max-cost"} <= set(sections("test")["A real model"])
