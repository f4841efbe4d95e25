"""The docs are whole and their examples are read. `tests/manual` runs their commands."""

import re
import tomllib
from configparser import ConfigParser

import click
import pytest

import replay
from replay.cli.main import cli as group
from replay.settings.schema import Settings
from replay.store.settings import load_settings
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from tests.manual.pages import PAGES, blocks, name_of
from tests.support.agents import ROOT
from tests.support.builders import model, question, recording, request, user

CONTRIBUTORS = ROOT / "docs/contributing/README.md"
MANUAL = "\n".join(page.read_text() for page in PAGES)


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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere_and_an_index_lists_the_page(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    index = CONTRIBUTORS if page.parent == CONTRIBUTORS.parent and page != CONTRIBUTORS else PAGES[0]

    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page == PAGES[0] or f"]({page.relative_to(index.parent)})" in index.read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_each_anchor_is_a_heading(page):
    def anchors(target):
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())

    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


def test_the_example_settings_are_read(tmp_path):
    (tmp_path / "replay.yaml").write_text(blocks(ROOT / "docs/judging.md", "yaml")[0])

    settings = load_settings(tmp_path / "replay.yaml")

    assert settings.steps.pairs[0].end == ("unlock_order", "cancel_order")
    assert all(f"{name}:" in MANUAL for name in Settings.model_fields)


def test_the_contributor_guides_fault_and_codec_work_as_a_package(tmp_path, cli):
    guide = ROOT / "docs/contributing/extending.md"
    fault, codec = blocks(guide, "python")
    (tmp_path / "shouting.py").write_text(fault)
    (tmp_path / "tables.py").write_text(codec)
    (tmp_path / "guide-1.dist-info").mkdir()
    (tmp_path / "guide-1.dist-info/METADATA").write_text("Name: guide\nVersion: 1\n")
    points = ConfigParser()
    points.read_dict(tomllib.loads(blocks(guide, "toml")[0])["project"]["entry-points"])
    with open(tmp_path / "guide-1.dist-info/entry_points.txt", "w") as file:
        points.write(file)
    table = Exchange(request("GET /orders.csv"), Response(200).with_body(b"id,total\r\nA,49\r\n"))
    replay.save(recording(table, model(question(user("Hi")), "Hello")), tmp_path / "in")
    faults = ("--fault", "model.shouting", "--fault", "json.drop@1,path=$[0].total")

    done = cli("mutate", "in", *faults, "-o", "out", cwd=tmp_path, env={"PYTHONPATH": tmp_path})

    assert done.status == 0, done.output
    served = replay.load(tmp_path / "out").as_first_served().exchanges
    assert (served[0].response.body, decode(served[1]).turn.text) == (b"id\r\nA\r\n", "HELLO")
