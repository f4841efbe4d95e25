"""Every fault of the catalogue, put to the live engine without any socket."""

import pytest
from mitmproxy import http

from replay.errors import ReplayError
from replay.faults.registry import catalogue
from replay.runner.proxy.recording.capture import Capture
from replay.settings.schema import Settings
from replay.staging.control.active_faults import ActiveFaults
from replay.staging.control.messages import FaultOrder
from replay.staging.control.registry import StopMark
from replay.staging.hosts import Hosts
from replay.staging.live.injection import Awaited, Injection
from replay.staging.live.rules import admit
from replay.staging.live.run import Call, LiveRun
from replay.staging.live.sites import Sites
from replay.staging.runs import RunTags
from replay.traffic.http import Ending
from tests.support.builders import answered, call, called, model, question, tool, user

LOOK_UP, REFUND = call("get_order", order_id="A-1"), call("issue_refund", "call_2", order_id="A-1", amount=49)
ORDER = {"id": "A-1", "total": 49, "note": "A blue kettle, delivered late.", "events": [{"n": 1}, {"n": 2}]}
HISTORY = [
    {"role": "system", "content": "You handle refunds. Never pay more than the total."},
    user("Please refund order A-1."),
    called(LOOK_UP),
    answered(LOOK_UP, ORDER),
    called(REFUND),
    answered(REFUND, {"status": "done"}),
]
RUN = [
    model(question(*HISTORY[:2]), "", LOOK_UP),
    tool("GET /orders/A-1", None, ORDER),
    model(question(*HISTORY[:4]), "", REFUND),
    tool("POST /refunds", REFUND.arguments, {"status": "done"}),
    tool("POST /emails", {"to": "customer"}),
    model(question(*HISTORY), "I have refunded $49 for order A-1. It will reach your card in five days."),
]


def firings(spec):
    """For each firing: whether the upstream had been asked by then, and the edit."""
    active_faults = ActiveFaults(StopMark("catalogue"), admit)
    active_faults.add(FaultOrder(spec=spec))
    injection = Injection(active_faults, Sites(Settings()), lambda: Hosts.of(["*"]), 0)
    run = LiveRun(RunTags("a"), True)
    for exchange in RUN:
        request, response = exchange.request, exchange.response
        capture = Capture(http.Request.make(request.method, request.url), 0, "")
        capture.request_body(request.body)
        run.calls.append(Call(capture))
        due = injection.at_request(run, run.calls[-1], request.address.hostname, 443)
        was_asked = isinstance(due, Awaited)
        if firing := injection.at_response(run, due, response) if was_asked else due:
            yield was_asked, firing.edit
        capture.head(http.Response.make(response.status, b"", dict(response.headers)))
        capture.chunk(response.body)
        run.calls[-1].settle(Ending.COMPLETE)


def test_each_fault_is_refused_or_is_honest_about_what_the_upstream_did():
    fired, refused = set(), set()
    for name in catalogue():
        try:
            for was_asked, edit in firings(name):
                fired.add(name)
                assert edit.committed or not was_asked, name
                assert not edit.signal and edit.stdin is None, name
        except ReplayError:
            refused.add(name)

    assert {name for name in refused if not name.startswith("inbound.")} == {
        "workflow.kill",
        "workflow.kill_subagent",
        "workflow.pause",
        "workflow.refuse",
        "workflow.restart",
        "workflow.starve",
    }
    assert {"call.duplicate", "context.forget", "json.drop", "stream.error", "tool.broken_chain"} <= fired


@pytest.mark.parametrize(
    ("target", "numbers"), [("model:2", [3]), ("4", [4]), ("tool:get_order:1", [2]), ("effect", [4, 5])]
)
def test_a_target_names_the_same_exchange_as_in_a_recording(target, numbers):
    assert [edit.exchange for _, edit in firings(f"http.latency@{target}")] == numbers
