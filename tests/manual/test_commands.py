"""Runs every command that the docs show. `pages.py` says how a page marks them."""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from replay.cli.main import cli
from replay.demo import agent
from tests.manual.pages import NOT_RUN, PAGES, Command, blocks, commands, name_of, stray_commands
from tests.manual.reader import Reader
from tests.manual.walks import PROGRAMS, WALKS
from tests.support.agents import ROOT
from tests.support.commands import REPLAY, run
from tests.support.real_agents import project
from tests.support.real_agents.box import Box, why_no_box
from tests.support.recordings import DEMO, demo_once

# The plugins that come with the SDKs take seconds to load.
ONLY_OUR_PLUGIN = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p replay"}
# pip builds with the hatchling that is installed. It reads "no" as the value of `build_isolation`.
OFFLINE_PIP = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "no", "PIP_COMPILE": "no"}
# Where a script with these words gets further flags.
SHARED_FLAGS = {"parser_for(": "tests/support/subjects.py", "-m pytest": "tests/conftest.py"}


def programs_on(page):
    return [text for text in blocks(page, "python") if text.startswith("import replay\n")]


def quick_commands(page):
    return [each for each in commands(page) if not each.is_slow]


def outcome_of(line):
    """A `replay` command that needs nothing of a shell runs in this process, which saves its start-up."""
    unquoted = re.sub(r"'[^']*'|\s#.*", "", line)
    if not re.fullmatch(r"replay [-\w ./,:@=%]*", unquoted):
        done = run("bash", "-c", line, timeout=280)
        return done.status, done.output
    done = CliRunner().invoke(cli, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    return done.exit_code, done.output


def add_examples(folder):
    for name in ("examples", "addons"):
        shutil.copytree(ROOT / name, folder / name)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if quick_commands(each) or programs_on(each)], ids=name_of
)
def test_the_quick_commands_on_a_page_work(page, shared_folder, tmp_path, monkeypatch):
    made, printed = demo_once(shared_folder)
    add_examples(shutil.copytree(made, tmp_path / made.name))
    shown = quick_commands(page)
    begins_with_demo = bool(shown) and shown[0].line == DEMO
    monkeypatch.chdir(tmp_path if begins_with_demo else tmp_path / made.name)
    monkeypatch.setenv("PATH", str(Path(REPLAY).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    if begins_with_demo:  # `demo_once` has run this very line, once for all tests.
        shown.pop(0).check(0, printed)
    for command in shown:
        if command.line.startswith("cd "):
            monkeypatch.chdir(command.line.removeprefix("cd "))
        else:
            command.check(*outcome_of(command.line))
    for text in programs_on(page):
        Path("example.py").write_text(text)
        runpy.run_path("example.py", run_name="__main__")


def older_python():
    """Python 3.11 where it is installed and can make an environment, else ours."""
    script = "python3.11 -c 'import ensurepip, sys; print(sys.executable)'"
    return run("sh", "-c", script, env={"PYENV_VERSION": "3.11"}).stdout.strip() or sys.executable


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("name", WALKS)
def test_the_slow_commands_on_a_page_work(name, recorded, tmp_path):
    if reason := why_no_box():
        pytest.skip(reason)
    box = Box(tmp_path, (Path(sys.prefix),))
    box.create()
    project.create(box, {}, {})
    add_examples(box.project)
    # As the demo leaves them, in a tenth of its time.
    made = recorded(tls=False)
    shutil.copy(made.cassette, box.project)
    (box.project / "agent.py").write_text(made.agent.script.read_text().replace(agent.URL, made.url))
    path = os.pathsep.join([str(PROGRAMS), str(Path(REPLAY).parent), os.environ["PATH"]])
    env = {"PATH": path, "OLDER_PYTHON": older_python(), **ONLY_OUR_PLUGIN, **OFFLINE_PIP}
    script = f"import sys; sys.path[0] = {str(ROOT)!r}; from tests.manual.walks import main; main({name!r})"

    done = box.run(sys.executable, "-c", script, env=env, timeout=1100)

    print(done.stdout)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_shows_no_command_that_no_test_runs(page):
    assert stray_commands(page.read_text()) == []
    assert any(each.is_slow for each in commands(page)) == (name_of(page) in WALKS)


@pytest.mark.parametrize("start", NOT_RUN)
def test_a_command_that_is_excused_is_shown_once(start):
    assert sum(page.read_text().count(f"\n{start}") for page in PAGES) == 1


@pytest.mark.parametrize(
    "text",
    [
        "```text\nreplay test a.cassette -- python agent.py\n```\n",
        "```text\nHARM\n$ make\n```\n",
        "```text\n.tools/bin/replay demo\n```\n",
        "```text\nKEY=1 pytest\n```\n",
        "```text\nnewtool run --quickly\n```\n",
        "```bash\nmake\n```\n",
        "- A step:\n\n  ```\n  make\n  ```\n",
        "Type:\n\n    replay demo\n",
        "Now run `replay run a.cassette`.",
        "Now run `pip install .`.",
    ],
)
def test_a_command_in_another_place_is_noticed(text):
    assert len(stray_commands(text)) == 1


def test_a_walk_cannot_leave_out_a_slow_command(tmp_path):
    (page := tmp_path / "page.md").write_text("```sh\nfalse\n```\n\n```sh slow\necho one\necho two\n```\n")
    reader = Reader(page)

    assert reader.run("echo one") == "one\n"
    with pytest.raises(AssertionError, match=r"no test runs .*echo two"):
        reader.finish()
    with pytest.raises(AssertionError, match=r"no test runs .*echo one"):
        Reader(page).run("echo two")


@pytest.mark.parametrize(("status", "output"), [(0, "HARM twice"), (2, "HARM twice"), (1, "HARM once")])
def test_another_status_or_output_than_the_page_shows_is_noticed(status, output):
    with pytest.raises(AssertionError):
        Command("replay run  # exits 1", False, prints="HARM  twice\n").check(status, output)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_trials_and_benchmarks_that_a_page_names_exist_with_their_flags(page):
    spans = re.findall(r"`(?:\S*python )?(scripts/[\w/.]*\w|\w+\.py(?= ))([^`]*)`", page.read_text())
    for name, rest in spans:
        script = ROOT / name if "/" in name else ROOT / "scripts/benchmarks" / name
        assert script.exists(), name
        sources = (
            [script, *(ROOT / path for word, path in SHARED_FLAGS.items() if word in script.read_text())]
            if "--" in rest
            else []
        )
        for flag in re.findall(r"--[\w-]+", rest):
            assert any(f'"{flag}"' in each.read_text() for each in sources), (name, flag)
