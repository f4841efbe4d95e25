"""Agents that work on real files, with no settings. scripts/trials/real_agents.py tries more."""

import sys
from pathlib import Path

import pytest

from tests.support.real_agents import project
from tests.support.real_agents.box import why_no_box
from tests.support.real_agents.catalogue import LANGGRAPH, SMOLAGENTS
from tests.support.real_agents.trial import Trial


@pytest.mark.parametrize(
    ("agent", "fault"),
    [
        pytest.param(LANGGRAPH, "stream.duplicate@model:2,at=14", id="in a tool call of LangGraph"),
        pytest.param(SMOLAGENTS, "stream.duplicate@model:3,at=33", id="in the code of smolagents"),
    ],
)
def test_a_fee_of_25_that_becomes_2525_is_found_and_never_really_charged(agent, fault, tmp_path):
    if reason := why_no_box():
        pytest.skip(reason)
    trial = Trial(agent, Path(sys.executable).parent, tmp_path)
    trial.create()
    trial.record()
    assert trial.reading(trial.box)["shop.db:fees"] == [(1, 8, 15), (2, 7, 25)]
    recorded = project.every_byte(trial.box)

    clean = trial.replay("run")
    damaged = trial.replay("run", f"--fault={fault}")

    assert (clean["verdict"], clean["state"]) == ("same", [])
    assert damaged["verdict"] == "harm"
    got = {difference["place"]: difference["got"] for difference in damaged["state"]}
    assert got.keys() == {"shop.db:accounts", "shop.db:fees"}
    assert "2525" in str(got["shop.db:fees"])
    assert project.every_byte(trial.box) == recorded
