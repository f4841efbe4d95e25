import os
import shlex
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli
from tests.support.commands import REPLAY, run
from tests.support.library import LIBRARY

REFUND = LIBRARY["refund"]


def text_of(path):
    done = CliRunner().invoke(cli, ["textconv", str(path)])
    assert done.exit_code == 0 and done.output, done.output
    return done.output


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_shows_a_changed_cassette_as_lines(tmp_path):
    def git(*arguments):
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": 1}
        done = run("git", *arguments, cwd=tmp_path, env=env)
        assert done.status == 0, done.output
        return done.stdout

    git("init")
    git("config", "diff.replay.textconv", f"{shlex.quote(REPLAY)} textconv")
    (tmp_path / ".gitattributes").write_text("*.cassette binary diff=replay\n")
    shutil.copy(REFUND.cassette, tmp_path / "a.cassette")
    git("add", ".")
    shutil.copy(LIBRARY["retrieval"].cassette, tmp_path / "a.cassette")

    lines = git("diff").splitlines()

    assert {"-  user: Please refund order A-1001.", "+  user: Please refund the blue kettle."} <= set(lines)
    assert not [line for line in lines if line[0] in "+-" and "system:" in line]


def test_two_recordings_of_the_same_behaviour_give_the_same_text(recorded):
    assert text_of(recorded(tls=False).cassette) == text_of(REFUND.cassette)


def test_recorded_escapes_are_spelled_out_and_other_dates_stay(tmp_path):
    cassette = replay.load(REFUND.cassette)
    replay.save(
        replace(cassette, outcome=replace(cassette.outcome, stdout=b"\x1b[2Jgpt-4o-2024-08-06")),
        tmp_path / "a",
    )

    assert "  stdout: \\x1b[2Jgpt-4o-2024-08-06\n" in text_of(tmp_path / "a")


def test_a_file_that_is_no_cassette_does_not_end_the_diff(tmp_path):
    (tmp_path / "a").write_text("one")
    (tmp_path / "b").write_text("two")

    assert text_of(tmp_path / "a") != text_of(tmp_path / "b")
