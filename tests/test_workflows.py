"""The GitHub Actions examples. They are checked here, and have not been run on GitHub."""

import re
import shlex
import shutil
import tomllib

import click
import pytest
import yaml

from replay.cli.main import cli
from tests.support.agents import ROOT
from tests.support.commands import run

WORKFLOWS = sorted((ROOT / "examples/github-actions").glob("*.yml"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH; conda-forge has it")
def test_actionlint_finds_nothing():
    done = run("actionlint", *WORKFLOWS)

    assert (len(WORKFLOWS), done.status) == (2, 0), done.output


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_their_replay_commands_parse(path):
    lines = re.findall(r"run: replay ([^|\n]+)", path.read_text())

    assert lines
    for name, *arguments in map(shlex.split, lines):
        cli.get_command(click.Context(cli), name).make_context(name, arguments)


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_every_job_has_a_dummy_key(path):
    assert yaml.safe_load(path.read_text())["env"] == {"OPENAI_API_KEY": "dummy"}


def test_the_manual_gives_the_requirement_that_they_install():
    name = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["name"]

    assert f"\n{name} @ git+" in (ROOT / "docs/regression-tests.md").read_text()
