"""`replay calibrate`, on an agent whose own values change with every run."""

import sys
from functools import partial

import pytest

from replay import api
from replay.store.settings import load_settings
from tests.support.agents import ROOT, Agent
from tests.support.upstream import Reply

pytestmark = pytest.mark.slow

RESTLESS = Agent(ROOT / "tests/agents/restless.py")


@pytest.fixture
def calibrate(take, upstream, cli, tmp_path):
    """Records once, and leaves each proposal in replay.yaml."""
    upstream.routes["GET /jobs/*"] = lambda request: Reply.of_json({"job": request.path.split("/")[-1]})

    def start(*varying):
        recording = take(RESTLESS.using("--vary", *varying))

        def run(*flags, env=None):
            done = cli("calibrate", recording.path, *flags, "--", *recording.command, env=env)
            (tmp_path / "replay.yaml").write_text(done.stdout)
            return done, load_settings().masks

        return recording, run

    return start


def test_the_proposal_is_narrow_and_makes_the_replay_the_same(calibrate, monkeypatch):
    recording, run = calibrate("prompt", "job", "read", "output")
    once = partial(api.run, recording.path, recording.command, contain=False)  # It learns nothing from runs.
    assert once().verdict == "needs_model"

    done, masks = run()

    assert done.status == 0, done.output
    assert masks.model_dump() == {
        "fields": ("$.nonce",),
        "patterns": (r"(?<=codename is )[\w-]+", r"(?<=^Using )\d+"),
        "ids": (r"job_[0-9a-f]{12}\b",),
    }
    assert once().verdict == "same"
    assert once("call.duplicate@model:2").verdict == "harm"
    monkeypatch.setenv("LIMIT", "900")
    assert once().verdict == "needs_model"


def test_an_effects_arguments_are_masked_only_when_asked_and_only_if_they_vary(calibrate):
    _, run = calibrate("read", "effect")

    unasked, masks = run()
    assert (unasked.status, masks.fields, masks.ids, masks.patterns) == (1, ("$.nonce",), (), ())
    assert "POST /refunds, body.job" in unasked.stderr
    assert "--mask-effects" in unasked.stderr

    asked, masks = run("--mask-effects", env={"TIP": "5"})
    assert (masks.fields, masks.ids, masks.patterns) == (("$.nonce",), (r"job_[0-9a-f]{12}\b",), ())
    assert "not masked: POST /refunds, body.amount: 49, then 54" in asked.stderr
    assert (asked.status, "`harm`" in asked.stderr) == (1, True)

    settled, _ = run()
    assert (settled.status, settled.stdout) == (0, ""), settled.stderr


def test_a_changed_prompt_is_reported_and_what_varies_beyond_it_is_still_found(calibrate):
    _, run = calibrate("prompt", "read")

    done, masks = run(env={"LIMIT": "900"})

    assert done.status == 1
    assert (masks.fields, masks.patterns) == (("$.nonce",), (r"(?<=codename is )[\w-]+",))
    assert 'not masked: model call 1, messages[0].system: "100", then "900"' in done.stderr


def test_an_agent_that_fails_is_not_called_calibrated(recorded, cli, tmp_path):
    done = cli("calibrate", recorded().cassette, "--", sys.executable, "-c", "1 / 0", cwd=tmp_path)

    assert (done.status, done.stdout) == (1, "")
    assert "`crash`" in done.stderr
