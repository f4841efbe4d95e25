"""Where a replay begins when the start file is elsewhere, or missing, or the project has moved."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import replay
from replay.errors import ReplayError
from replay.runner.beginning import begin, roots_for
from replay.runner.record import record
from replay.store.cassettes import save
from replay.store.interchange import export_file, import_file
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.start import Start
from tests.start.runs import begun, files, in_world, watched
from tests.support.commands import REPLAY

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def agent(origin):
    """Sends what it finds, and then changes it."""
    files(count="1")
    return ["sh", "-c", f"ls -A; curl -sS -d @count {origin.url}/echo; echo 1 >> count; echo > made"]


def test_without_the_start_file_only_files_that_differ_are_refused():
    files(same="old", edited="old", gone="old", d__g="old")
    cassette, _, _ = watched("for f in same edited made; do echo new > $f; done; rm -r gone d")
    os.remove("a.start")
    files(same="old")

    with pytest.raises(ReplayError, match=r"were:\n  d/g, edited, gone\nTheir content is in a.start"):
        begun(cassette)
    files(edited="old", gone="old", d__g="old")
    assert in_world("ls", cassette) == "a.cassette\nd\nedited\ngone\nsame\n"


def test_an_absent_folder_that_now_holds_the_program_is_left_there():
    cassette, _, _ = watched("mkdir ~/.local")
    program = Path("~/.local/agent").expanduser()
    program.touch()

    def laid(command):
        return [entry.path for entry in begin(cassette, command, None, os.environ).beginning.entries]

    assert str(program.parent) in set(laid(["sh"])) - set(laid([str(program)]))


def test_a_project_has_moved_only_if_nothing_ties_the_run_to_the_old_place(project):
    clone, start = project.parent / "project2", Start(str(project))
    files(sub__x="", **{".venv/pyvenv.cfg": "", ".venv/bin/python": "", "../project2/x": ""})

    def where(cwd, *command):
        return Path(roots_for(start, command, str(cwd), os.environ).project)

    assert where(project / "sub", "sh") == where(project.parent, "sh") == project
    assert where(clone, "sh", "../project/agent.sh") == where(clone, "x", f"--in={project}") == project
    assert where(clone, "sh", "agent.sh") == where(clone, f"{project}/.venv/bin/python", "a.py") == clone
    for output, recorded_in in ((b"done", ""), (f"wrote {project}/x".encode(), str(project))):
        cassette = Cassette((), Outcome(0, output), start=start)
        assert begin(cassette, ["sh"], str(clone), os.environ).beginning.recorded_in == recorded_in


def test_what_is_made_from_a_recording_finds_its_start(agent, project, cli):
    subprocess.run(["git", "init", "-q"], check=True)
    done = cli("record", "-o", "a.cassette", "--", *agent)
    assert "a.start holds the changed files" in done.stderr and "git is set to ignore it" in done.stderr
    assert subprocess.check_output(["git", "status", "-s"]) == b"?? a.cassette\n?? count\n?? made\n"
    assert Path("count").read_text() == "11\n"

    result = replay.run(replay.load("a.cassette"), agent)
    assert result.verdict == "same"

    elsewhere = project.parent
    for name in ("a.cassette", "a.start"):
        shutil.move(name, elsewhere / name.replace("a.", "moved."))
    moved = elsewhere / "moved.cassette"
    save(replay.mutate(moved, "http.reset"), elsewhere / "mutant.cassette")
    save(replay.run(moved, agent).cassette, elsewhere / "run.cassette")
    export_file(moved, elsewhere / "a.jsonl")
    import_file(elsewhere / "a.jsonl", elsewhere / "imported.cassette")
    assert cli("redact", moved, "-o", elsewhere / "redacted.cassette").status == 0
    for name in ("mutant", "run", "imported", "redacted"):
        entries = begun(replay.load(elsewhere / f"{name}.cassette")).beginning.entries
        assert {entry.path: entry.data for entry in entries}[str(project / "count")] == b"1"

    sent = (elsewhere / "moved.start").read_bytes()
    cassette = replace(replay.load(moved), edits=())
    os.remove(elsewhere / "moved.start")
    assert begin(cassette, agent, None, os.environ, sent).beginning.entries == entries


def test_a_file_outside_the_project_is_named_only_if_the_replay_then_fails(origin):
    files(**{"../home/name": "ann"})
    agent = ["sh", "-c", f"curl -sS -d @$HOME/name {origin.url}/echo; echo x >> ~/name"]
    replay.record(agent, "a.cassette")
    os.remove("a.start")

    result = replay.run("a.cassette", agent)

    assert result.verdict != "same" and any("~/name" in note for note in result.notes)


def test_a_failed_recording_leaves_the_old_start_and_a_good_one_replaces_it(agent):
    save(watched("echo 1 >> count")[0], "a.cassette")
    old = Path("a.start").read_bytes()

    failed = record([*agent[:2], f"{agent[2]}; exit 1"], "a.cassette", stdin=b"", echo=False)
    assert (failed.start_file, Path("a.start").read_bytes()) == (Path("a.failed.start"), old)
    assert b"11\n" in [entry.data for entry in begun(failed.cassette).beginning.entries]

    assert replay.record(agent, "a.cassette", keep_start=False).start is None
    assert sorted(os.listdir()) == ["a.cassette", "a.failed.cassette", "a.failed.start", "count", "made"]


def test_a_file_of_another_kind_under_that_name_stops_the_recording_before_it_begins(agent):
    files(**{"a.start": "#!/bin/sh"})

    with pytest.raises(ReplayError, match=r"a\.start is not the start of a recording"):
        replay.record(agent, "a.cassette")

    assert (sorted(os.listdir()), Path("a.start").read_text()) == (["a.start", "count"], "#!/bin/sh")


def test_a_recording_that_cannot_be_watched_goes_on_and_says_so(agent):
    _, output, _ = watched(f"{REPLAY} record -o inner.cassette -- sh -c '{agent[2]}' 2>&1")

    assert "No file that the agent changed was kept as it was, since another program" in output
    assert replay.load("inner.cassette").exchanges and not Path("inner.start").exists()
