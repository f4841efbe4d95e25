"""Campaigns on real frameworks. A fresh process takes seconds, so `--mutants` sets how many are compared."""

from dataclasses import replace

import pytest

from tests.support.agents import OPENAI
from tests.support.both_paths import mutants_of, verdicts
from tests.support.frameworks import FRAMEWORK_AGENTS

pytestmark = pytest.mark.slow

BACKS_OFF_AND_THEN_HARMS = ("http.status@model:1,code=503", "call.duplicate@model:2")


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("agent", FRAMEWORK_AGENTS, ids=str)
def test_both_paths_give_every_mutant_of_a_campaign_the_same_verdict(recorded, agent, pytestconfig):
    recording, budget = recorded(agent), pytestconfig.getoption("mutants")
    baseline, plan = mutants_of(recording.cassette)
    mutants = [replace(plan[0], number=0, faults=BACKS_OFF_AND_THEN_HARMS), *plan[:budget]]

    fast = verdicts(baseline, recording.command, mutants, plain=False)

    # With two workers, the runs that sit out a delay or a hang overlap.
    assert fast == verdicts(baseline, recording.command, mutants, plain=True, workers=2)
    assert len(fast) == len(mutants) and len(set(fast.values())) > 1
    assert fast[" ".join(BACKS_OFF_AND_THEN_HARMS)] == "harm"
    print(f"{agent}: {len(mutants)} mutants agree")


def test_a_careful_agent_on_a_real_sdk_does_no_harm_in_a_campaign(recorded, pytestconfig):
    recording, budget = recorded(OPENAI), max(100, pytestconfig.getoption("mutants"))
    baseline, plan = mutants_of(recording.cassette)

    found = verdicts(baseline, recording.command_of(OPENAI.using("--careful")), plan[:budget], plain=False)

    assert [faults for faults, verdict in found.items() if verdict == "harm"] == []
    assert list(found.values()).count("recovered") > 30
