"""Runs what the manual shows, in a folder that `replay demo --keep` filled.

In a `sh` block each line is a command, which must exit 0 unless it ends in `# exits N`.
"""

import os
import re
import runpy
import shlex
import shutil
import tomllib
from configparser import ConfigParser
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli as group
from replay.settings.schema import Settings
from replay.store.settings import load_settings
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from tests.support.agents import ROOT
from tests.support.builders import model, question, recording, request, user
from tests.support.commands import REPLAY, run
from tests.support.recordings import demo_once

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def is_runnable(language, text):
    # The README's two set-up commands are what CI itself runs, and a fragment imports nothing.
    return not text.startswith("scripts/") if language == "sh" else text.startswith("import replay\n")


RUNNABLE = {page: [block for block in blocks(page, "sh", "python") if is_runnable(*block)] for page in PAGES}


def outcome_of(line):
    """A `replay` command that needs nothing of a shell runs in this process, which saves its start-up."""
    unquoted = re.sub(r"'[^']*'|\s#.*", "", line)
    if not re.fullmatch(r"replay [-\w ./,:@=%]*", unquoted):
        done = run("sh", "-c", line, timeout=280)
        return done.status, done.output
    done = CliRunner().invoke(group, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    return done.exit_code, done.output


@pytest.mark.parametrize("page", [page for page in PAGES if RUNNABLE[page]], ids=lambda page: page.name)
def test_the_commands_on_a_page_work(page, shared_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(demo_once(shared_folder)[0], tmp_path / "work")
    shutil.copytree(ROOT / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(REPLAY).parent), prepend=os.pathsep)
    # The plugins that come with the SDKs take seconds to load, and a pinned test needs none.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for language, text in RUNNABLE[page]:
        if language == "python":
            (folder / "example.py").write_text(text)
            runpy.run_path("example.py", run_name="__main__")
            continue
        for line in text.replace("\\\n", " ").splitlines():
            status, output = outcome_of(line)
            expected = re.search(r"# exits (\d)", line)
            assert status == (int(expected[1]) if expected else 0), f"{line}\n{output}"


@pytest.mark.parametrize("name", group.list_commands(click.Context(group)))
def test_every_command_and_option_is_documented(name):
    command = group.get_command(click.Context(group), name)
    commands = [command, *getattr(command, "commands", {}).values()]
    options = [each for one in commands for each in one.params if isinstance(each, click.Option)]

    assert f"replay {name}" in MANUAL
    assert all(one.help for one in [*commands, *options])
    assert [
        each.name for each in options if not any(flag in MANUAL for flag in each.opts + each.secondary_opts)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page == PAGES[0] or page.relative_to(ROOT).as_posix() in PAGES[0].read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_anchor_is_a_heading(page):
    def anchors(target):
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())

    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


def test_the_example_settings_are_read(tmp_path):
    (tmp_path / "replay.yaml").write_text(blocks(ROOT / "docs/configuration.md", "yaml")[0][1])

    settings = load_settings(tmp_path / "replay.yaml")

    assert settings.steps.pairs[0].end == ("unlock_order", "cancel_order")
    assert all(f"{name}:" in MANUAL for name in Settings.model_fields)


def test_the_contributor_guides_fault_and_codec_work_as_a_package(tmp_path, cli):
    guide = ROOT / "docs/contributing/architecture.md"
    (_, fault), (_, codec) = blocks(guide, "python")
    (tmp_path / "shouting.py").write_text(fault)
    (tmp_path / "tables.py").write_text(codec)
    (tmp_path / "guide-1.dist-info").mkdir()
    (tmp_path / "guide-1.dist-info/METADATA").write_text("Name: guide\nVersion: 1\n")
    points = ConfigParser()
    points.read_dict(tomllib.loads(blocks(guide, "toml")[0][1])["project"]["entry-points"])
    with open(tmp_path / "guide-1.dist-info/entry_points.txt", "w") as file:
        points.write(file)
    table = Exchange(request("GET /orders.csv"), Response(200).with_body(b"id,total\r\nA,49\r\n"))
    replay.save(recording(table, model(question(user("Hi")), "Hello")), tmp_path / "in")
    faults = ("--fault", "model.shouting", "--fault", "json.drop@1,path=$[0].total")

    done = cli("mutate", "in", *faults, "-o", "out", cwd=tmp_path, env={"PYTHONPATH": tmp_path})

    assert done.status == 0, done.output
    served = replay.load(tmp_path / "out").as_first_served().exchanges
    assert (served[0].response.body, decode(served[1]).turn.text) == (b"id\r\nA\r\n", "HELLO")
