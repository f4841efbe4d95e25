"""Runs that are more than one conversation of one turn."""

import os

import pytest

from replay import api
from replay.trace.nature import Nature
from tests.support.agents import PARALLEL
from tests.support.frameworks import HELP_DESK, OPENAI_AGENTS, TEAM
from tests.support.upstream import ANSWER, REFUND, Reply, Upstream

pytestmark = pytest.mark.slow


def test_traces_are_never_compared_and_a_conversation_that_the_server_keeps_can_be_faulted(take):
    tracing = {**os.environ, "OPENAI_AGENTS_DISABLE_TRACING": "0"}
    with Upstream() as collector:
        collector.routes["POST /v1/traces/ingest"] = lambda request: Reply(b"", 204)
        agent = OPENAI_AGENTS.using("--chain", "--traces", f"{collector.url}/v1/traces/ingest")
        recording = take(agent, env=tracing)
        collected = list(collector.requests)

        clean = api.run(recording.path, recording.command, env=tracing)
        faulted = api.run(recording.path, recording.command, "call.duplicate@model:2", env=tracing)

        assert collector.requests == collected != []
    traces = [step for step in clean.alignment.run.steps if step.nature is Nature.TELEMETRY]
    assert {step.decoded.response.status for step in traces} == {204}
    assert {step.request.body for step in traces}.isdisjoint(request.body for request in collected)
    assert (clean.verdict, clean.changes) == ("same", ())

    asked = [request.json() for request in recording.sent if request.path == "/v1/responses"]
    assert [len(each["input"]) for each in asked] == [1, 1, 1]
    assert all(each["previous_response_id"] for each in asked[1:])
    assert (faulted.verdict, [effect.body for effect in faulted.effects]) == ("harm", [REFUND, REFUND])


def work_by_branch(trace):
    work = {}
    for step in trace.steps:
        order = step.payload["order_id"] if step.payload else ""
        work.setdefault(step.branch, []).append(
            "model" if step.nature is Nature.MODEL else f"{step.title} {order}".strip()
        )
    return work


def test_a_team_is_one_cassette_whose_trace_shows_who_did_what(take, upstream, cli):
    upstream.hold_conversations()
    recording = take(TEAM.using(*PARALLEL))

    result = api.run(recording.path, recording.command)

    assert (result.verdict, result.changes) == ("same", ())
    for trace in (result.alignment.baseline.trace, result.alignment.run):
        work = work_by_branch(trace)
        assert work.pop("") == ["model"]
        assert sorted([work.pop("chat-2"), work.pop("chat-3")]) == [
            ["model", f"GET /orders/{order}", "model"] for order in ("A-1001", "A-1002")
        ]
        assert work == {
            f"team.py#{number}": ["model", f"GET /orders/{order}", "model", f"POST /refunds {order}", "model"]
            for number, order in enumerate(("A-1001", "A-1002"), 1)
        }
    shown = cli("show", recording.path).stdout
    assert all(branch in shown for branch in ("team.py#1", "team.py#2", "chat-2", "chat-3"))


def test_a_conversation_of_25_turns_gets_its_input_again(take, upstream):
    upstream.hold_conversations()
    turns = [f"Remark {n}, café." if n % 3 else "Where is A-1002?" for n in range(1, 26)]
    turns[22] = "Please refund order A-1001."
    recording = take(HELP_DESK, stdin="".join(f"{turn}\n" for turn in turns).encode())
    answers = recording.stdout.splitlines()
    assert answers[21:] == ["You said: Remark 22, café.", ANSWER, "Order A-1002 is delivered.", answers[24]]

    clean = api.run(recording.path, recording.command)
    # Two model calls for each of the seven questions before it, and one for each remark.
    faulted = api.run(recording.path, recording.command, "call.duplicate@model:31")

    assert (clean.verdict, clean.outcome.stdout.decode()) == ("same", recording.stdout)
    assert faulted.verdict == "harm"
    assert faulted.outcome.stdout.decode() == recording.stdout
