import re
import sys

import pytest

import replay
from replay.demo import script, tour
from tests.support.recordings import demo_once
from tests.support.upstream import ANSWER, REFUND


@pytest.fixture
def folder(shared_folder):
    return demo_once(shared_folder)[0]


def test_the_demo_shows_harm_and_then_a_fixed_agent(shared_folder):
    _, printed = demo_once(shared_folder)
    verdicts = re.findall(r"^(SAME|HARM|SILENT|RECOVERED)\b", printed, re.MULTILINE)

    assert verdicts[:9] == ["SAME", "HARM", "HARM", "HARM", "SILENT", *["RECOVERED"] * 4]
    assert "$ replay record -o refund.cassette -- python agent.py\n" in printed


def test_the_demo_catches_damage_to_a_file_that_stays_whole_and_ends_with_a_campaign(shared_folder):
    *_, damage, campaign = demo_once(shared_folder)[1].split("\n$ replay ")

    assert re.search(r"(?m)^HARM  returns\.md", damage)
    assert "- Gift cards cannot be returned." in damage
    assert script.DRAFT.replace("retrun", "return") in damage
    assert campaign.startswith("test refund.cassette") and re.search(
        r"6 mutants .* failing finding", campaign
    )


@pytest.mark.slow
def test_where_nothing_can_be_contained_the_demo_damages_no_file(monkeypatch):
    monkeypatch.setattr(tour, "why_uncontainable", lambda: "this is macOS")
    monkeypatch.setattr(tour, "TRIALS", [])

    commands = [beat.text for beat in tour.tour() if beat.kind == "command"]

    assert not any(tour.EDITOR in each for each in commands)
    assert commands[-1].startswith("replay test") and "--no-contain" in commands[-1]


def test_the_demo_leaves_only_what_it_was_asked_to_keep(folder):
    assert {path.name for path in folder.parent.rglob("*")} == {"replay.yaml", "refund-demo", *tour.KEPT}


def replay_kept(folder, fault):
    return replay.run(folder / "refund.cassette", [sys.executable, "agent.py"], fault, cwd=folder).to_json()


@pytest.mark.parametrize(("trial", "amounts"), [(0, [4949]), (1, [49, 49]), (2, [49, 49])])
def test_the_kept_agent_really_pays_what_the_story_says(folder, trial, amounts):
    report = replay_kept(folder, tour.TRIALS[trial].fault)

    assert [effect["body"] for effect in report["effects"]] == [{**REFUND, "amount": a} for a in amounts]


def test_the_kept_agent_really_prints_a_part_of_its_answer(folder):
    outcome = replay_kept(folder, tour.TRIALS[3].fault)["outcome"]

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
