import re
import sys

import pytest

from replay.demo import tour
from tests.support.upstream import ANSWER, REFUND


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def demo(cli, folder):
    # Settings that are meant for the user's own agent must not change the story.
    (folder / "replay.yaml").write_text("not: [valid")
    done = cli("demo", "--keep", "my files", cwd=folder)
    assert done.status == 0, done.output
    return done


def test_the_demo_shows_harm_and_then_a_fixed_agent(demo):
    verdicts = re.findall(r"^(SAME|HARM|SILENT|RECOVERED)\b", demo.stdout, re.MULTILINE)

    assert verdicts == ["SAME", "HARM", "HARM", "HARM", "SILENT", *["RECOVERED"] * 4]
    assert "$ replay record -o refund.cassette -- python agent.py\n" in demo.stdout


def test_the_demo_leaves_only_what_it_was_asked_to_keep(demo, folder):
    assert {path.name for path in folder.rglob("*")} == {"replay.yaml", "my files", *tour.KEPT}


def replay_kept(cli, folder, fault):
    arguments = ["run", "refund.cassette", "--json", "--fault", fault, "--", sys.executable, "agent.py"]
    return cli(*arguments, cwd=folder / "my files").json()


@pytest.mark.parametrize(("trial", "amounts"), [(0, [4949]), (1, [49, 49]), (2, [49, 49])])
def test_the_kept_agent_really_pays_what_the_story_says(demo, cli, folder, trial, amounts):
    report = replay_kept(cli, folder, tour.TRIALS[trial].fault)

    assert [effect["body"] for effect in report["effects"]] == [{**REFUND, "amount": a} for a in amounts]


def test_the_kept_agent_really_prints_a_part_of_its_answer(demo, cli, folder):
    outcome = replay_kept(cli, folder, tour.TRIALS[3].fault)["outcome"]

    assert outcome["exit_code"] == 0
    assert ANSWER.startswith(outcome["stdout"].strip())
    assert 0 < len(outcome["stdout"].strip()) < len(ANSWER)


def test_the_demo_fails_when_a_verdict_is_not_as_told(monkeypatch):
    untrue = tour.Trial("Chunk borders move.", "stream.rechunk@model", "harm", "")
    monkeypatch.setattr(tour, "TRIALS", [untrue])

    with pytest.raises(tour.DemoFailed, match=r"stream\.rechunk.* the verdict harm"):
        list(tour.tour())


@pytest.mark.parametrize(("keep", "problem"), [(".", "would be overwritten"), ("agent.py", "is a file")])
def test_the_demo_never_overwrites_the_users_agent(cli, tmp_path, keep, problem):
    (tmp_path / "agent.py").write_text("mine")

    done = cli("demo", "--keep", keep, cwd=tmp_path)

    assert (done.status, done.stdout) == (2, "")
    assert problem in done.stderr
    assert (tmp_path / "agent.py").read_text() == "mine"
