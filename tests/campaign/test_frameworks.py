"""The start of the plan, since a fresh process takes seconds. scripts/framework_table.py goes further."""

import pytest

from tests.support.agents import OPENAI
from tests.support.both_paths import mutants_of, verdicts
from tests.support.frameworks import FRAMEWORK_AGENTS

BUDGET = 5


@pytest.mark.parametrize("agent", FRAMEWORK_AGENTS, ids=str)
def test_both_paths_give_every_mutant_of_a_campaign_the_same_verdict(recorded, agent):
    recording = recorded(agent)
    baseline, plan = mutants_of(recording.cassette)

    fast = verdicts(baseline, recording.command, plan[:BUDGET], plain=False)

    assert fast == verdicts(baseline, recording.command, plan[:BUDGET], plain=True)
    assert len(fast) == BUDGET and len(set(fast.values())) > 1


def test_a_careful_agent_on_a_real_sdk_does_no_harm_in_a_campaign(recorded):
    recording = recorded(OPENAI)
    baseline, plan = mutants_of(recording.cassette)

    found = verdicts(baseline, recording.command_of(OPENAI.using("--careful")), plan[:100], plain=False)

    assert [faults for faults, verdict in found.items() if verdict == "harm"] == []
    assert list(found.values()).count("recovered") > 30
