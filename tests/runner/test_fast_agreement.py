"""Forks on the virtual clock give the verdicts that fresh processes give."""

import pytest

from replay import api
from replay.faults.mutation.mutator import Mutator
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.runner.replaying import Agent
from tests.runner.scripted import kept_open
from tests.support.agents import LIGHT, LIGHT_CAREFUL, OPENAI

pytestmark = pytest.mark.slow

SPREAD = (
    "call.duplicate@model:2",
    "stream.duplicate@model:2,part=arguments",
    "stream.truncate@model:last,part=text",
    "stream.corrupt@model:1",
    "stream.rechunk@model:1",
    "json.drop@tool:get_order,path=$.total",
    "http.status@model:2,code=400",
    "http.status@*/refunds,code=500,committed=true",
    "http.reset@model:1",
    "model.empty@model:last",
)
# A fresh process on an SDK takes a second, so that gets one mutant, which backs off and then harms.
FEW = ("http.status@model:1,code=503 call.duplicate@model:2",)


def facts(baseline, run):
    result = judge(baseline, run)
    return result.verdict, [change.kind for change in result.changes], len(run.exchanges)


@pytest.mark.parametrize(
    ("agent", "specs"),
    [(LIGHT, SPREAD), (LIGHT_CAREFUL, SPREAD), (OPENAI, FEW)],
    ids=lambda value: "" if isinstance(value, tuple) else str(value),
)
def test_both_paths_give_the_same_verdicts(recorded, agent, specs):
    recording = recorded(agent)
    baseline, _ = api.prepare(recording.cassette, (), 0, None)
    mutants = {spec: Mutator(baseline.trace).edits(spec.split()) for spec in specs}

    with kept_open(Agent(tuple(recording.command)), baseline) as (runner, wait):
        fast, plain = (
            {spec: facts(baseline, wait(run(edits))) for spec, edits in mutants.items()}
            for run in (runner.run, runner.run_plain)
        )

    assert fast == plain
    verdicts = {verdict for verdict, *_ in fast.values()}
    assert (Verdict.RECOVERED if agent is LIGHT_CAREFUL else Verdict.HARM) in verdicts
    assert Verdict.NOT_FIRED not in verdicts
