"""What a server lists of its runs and faults."""

from dataclasses import replace

import pytest

from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import parse_spec
from replay.runner.proxy.server.connection import Peer
from replay.settings.schema import Settings
from replay.staging.control.access import Access
from replay.staging.serving.recordings import Recording
from replay.staging.serving.responder import Responder, ServePlan
from replay.trace.build import build_trace
from tests.support.builders import answered, call, called, model, question, recording, tool, user

PAY = call("issue_refund", amount=49)
ASKS = model(question(user("Refund me.")), "", PAY)
PAYS = tool("POST /refunds", {"amount": 49})
TELLS = model(question(user("Refund me."), called(PAY), answered(PAY, {"ok": True})), "I have sent you $49.")
WHOLE = (ASKS, PAYS, TELLS)
REFUND = recording(*WHOLE, stdout="I have sent you $49.")


def server(*faults, cassette=REFUND):
    recordings = [Recording("refund", cassette, Settings(), 0)]
    return Responder(recordings, [parse_spec(each) for each in faults], ServePlan(Access()))


def send(responder, *exchanges):
    requests = (
        replace(e.request, headers=e.request.headers.with_value("Replay-Run", "a")) for e in exchanges
    )
    return [responder.respond(request, Peer(0)).status for request in requests]


def runs(responder, *exchanges):
    send(responder, *exchanges)
    responder.close()
    return responder.log.since(0)


@pytest.mark.parametrize(
    ("fault", "sent", "listed"),
    [
        ("model.empty@model:2", WHOLE, ("failed", "unclear", None)),
        ("model.length@model:2", WHOLE, ("failed", "unclear", None)),
        ("model.length@model:2", (*WHOLE, TELLS), ("completed", "unclear", None)),
        ("model.503@model:2", (*WHOLE, TELLS), ("completed", "recovered", False)),
        ("model.503@model:2", WHOLE, ("failed", "unfinished", None)),
        ("model.503@model:1", (ASKS, ASKS, TELLS), ("completed", "unclear", None)),
    ],
)
def test_traffic_alone_passes_only_a_run_whose_user_can_have_seen_no_damage(fault, sent, listed):
    (run,) = runs(server(fault), *sent)

    assert (run.state, run.verdict, run.fails) == listed


def test_harm_keeps_its_cause_and_effect_after_the_run():
    (run,) = runs(server("http.status@*/refunds,code=500,committed=true"), ASKS, PAYS, PAYS, TELLS)

    assert (run.verdict, run.fails) == ("harm", True)
    assert "POST /refunds" in run.reason
    assert [step.role for step in run.trail] == ["fault", "effect"]


@pytest.mark.parametrize(
    ("faults", "sent", "verdicts"),
    [
        ((), WHOLE * 3, ["same"] * 3),
        (("model.slow@model:2,seconds=0.001",), WHOLE * 2, ["recovered"] * 2),
        ((), (*WHOLE, PAYS), ["harm"]),
        (("model.503@model:2",), WHOLE * 2, ["harm"]),
    ],
)
def test_a_name_begins_a_new_run_only_after_a_whole_one(faults, sent, verdicts):
    assert [run.verdict for run in runs(server(*faults), *sent)] == verdicts


def test_a_mutated_cassettes_faults_are_listed_counted_and_can_be_removed():
    edits = Mutator(build_trace(REFUND, Settings())).edits(["model.503@model:1,times=2", "model.429@model:2"])
    unknown = replace(edits[1], specs=("of.a.plugin",))
    responder = server("http.status@*/refunds,code=502", cassette=replace(REFUND, edits=(edits[0], unknown)))
    faults = responder.active_faults

    assert send(responder, ASKS, PAYS, TELLS) == [503, 502, 429]
    assert [(each.order.spec.partition("@")[0], each.source, each.firings) for each in faults.listed()] == [
        ("http.status", "rules", 1),
        ("model.503", "cassette", 1),
        ("of.a.plugin", "cassette", 1),
    ]
    faults.remove(2)
    assert send(responder, ASKS) == [200]
