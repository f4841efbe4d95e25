"""Runs what the docs show, in a folder that `replay demo --keep` filled.

In a `sh` block each line is a command, which must exit 0 unless it ends in `# exits N`. A `sh slow` block
is left to the slow suite, where the scripted model and shop listen, and where a line that ends in
`# until Ctrl-C` stays running.

A command in a `text` block needs more than that folder, and is parsed by the real command line. The guides'
commands also run on real agents: those for coding agents below, and those for services in `test_deployed.py`
and `test_conversations.py` of `tests/service`.
"""

import os
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from configparser import ConfigParser
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli as group
from replay.faults.mutation.spec import parse_spec
from replay.settings.schema import Settings
from replay.store.settings import load_settings
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from tests.service.services import free_port, listening
from tests.support.agents import ROOT
from tests.support.builders import model, question, recording, request, user
from tests.support.commands import REPLAY, run
from tests.support.real_agents import project
from tests.support.real_agents.box import why_no_box
from tests.support.real_agents.catalogue import LANGGRAPH
from tests.support.real_agents.trial import Trial
from tests.support.recordings import demo_once

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CONTRIBUTORS = ROOT / "docs/contributing/README.md"
MANUAL = "\n".join(page.read_text() for page in PAGES)


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page, *languages):
    found = re.findall(r"^```([\w ]+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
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


def lines_of(page, *languages):
    return [line for _, text in blocks(page, *languages) for line in text.splitlines()]


def assert_exits_as_shown(line, status, output):
    expected = re.search(r"# exits (\d)", line)
    assert status == (int(expected[1]) if expected else 0), f"{line}\n{output}"


@pytest.fixture
def folder(shared_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(demo_once(shared_folder)[0], tmp_path / "work")
    shutil.copytree(ROOT / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(REPLAY).parent), prepend=os.pathsep)
    # The plugins that come with the SDKs take seconds to load, and a pinned test needs none.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if RUNNABLE[page]], ids=name_of)
def test_the_commands_on_a_page_work(page, folder):
    for language, text in RUNNABLE[page]:
        if language == "python":
            (folder / "example.py").write_text(text)
            runpy.run_path("example.py", run_name="__main__")
            continue
        for line in text.splitlines():
            assert_exits_as_shown(line, *outcome_of(line))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh slow")], ids=name_of)
def test_the_slow_commands_on_a_page_work(page, folder, plain_upstream, monkeypatch):
    agent, port = folder / "agent.py", str(free_port())
    agent.write_text(re.sub(r"http://127.0.0.1:\d+", plain_upstream.url, agent.read_text()))
    # `replay stop` reaches every server of this home, and leaves its mark there.
    monkeypatch.setenv("REPLAY_HOME", str(folder.parent / "home"))
    with ExitStack() as servers:
        for line in (shown.replace("8080", port) for shown in lines_of(page, "sh slow")):
            if line.endswith("# until Ctrl-C"):
                servers.enter_context(
                    listening(shlex.split(line, comments=True), folder, {}, "control API: ")
                )
            else:
                done = run("sh", "-c", line, timeout=600)
                assert_exits_as_shown(line, done.status, done.output)


@pytest.mark.slow
def test_the_guide_for_coding_agents_works(tmp_path):
    """LangGraph takes the place of Codex, which `scripts/trials/real_agents.py` installs and tries."""
    if reason := why_no_box():
        pytest.skip(reason)
    shown = [words for words in map(replay_words, lines_of(ROOT / "docs/coding-agents.md", "text")) if words]
    record, clean, campaign = (words[: words.index("--") + 1] for words in shown[:-1])
    trial = Trial(LANGGRAPH, Path(sys.executable).parent, tmp_path, cassette=record[2])
    trial.create()
    trial.record()
    recorded = project.every_byte(trial.box)

    same, found = (
        trial.box.run(REPLAY, *words, *trial.command, env=LANGGRAPH.env) for words in (clean, campaign)
    )
    changed = project.differences(project.every_byte(trial.box), recorded)
    pinned = trial.box.run(REPLAY, *shown[-1][:-1], re.search(r"f-[0-9a-f]{8}", found.stdout)[0])

    assert record == ["record", "-o", "task.cassette", "--"] and (trial.box.project / "task.start").exists()
    assert (same.returncode, found.returncode, pinned.returncode) == (0, 1, 0), pinned.stderr
    assert same.stdout.startswith("SAME") and "a repeated change" in found.stdout
    assert [path for path in changed if ".replay" not in path] == []


def replay_words(line):
    """The arguments of a `replay` command, and none for any other line."""
    return shlex.split(line, comments=True)[1:] if re.match(r"(\S+/)?replay ", line) else []


def parse(words):
    command, context = group, click.Context(group)
    while isinstance(command, click.Group):
        command, words = command.get_command(context, words[0]), words[1:]
    command.make_context(command.name, list(words))
    return [parse_spec(spec) for option, spec in pairwise(words) if option == "--fault"]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "text")], ids=name_of)
def test_the_commands_that_cannot_run_here_are_well_formed(page):
    for line in lines_of(page, "text"):
        if words := replay_words(line):
            parse([word.replace("model.shouting", "model.empty") for word in words])
        if line.startswith("mitmdump "):
            assert (ROOT / re.search(r" -s (\S+)", line)[1]).is_file()


@pytest.mark.parametrize(
    "line", ["replay test -- a", "replay serve a --pace", "replay run a --fault model.504 -- b"]
)
def test_a_wrong_command_would_not_pass_for_well_formed(line):
    with pytest.raises((click.UsageError, replay.ReplayError)):
        parse(replay_words(line))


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
    (tmp_path / "replay.yaml").write_text(blocks(ROOT / "docs/judging.md", "yaml")[0][1])

    settings = load_settings(tmp_path / "replay.yaml")

    assert settings.steps.pairs[0].end == ("unlock_order", "cancel_order")
    assert all(f"{name}:" in MANUAL for name in Settings.model_fields)


def test_the_contributor_guides_fault_and_codec_work_as_a_package(tmp_path, cli):
    guide = ROOT / "docs/contributing/extending.md"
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
