"""A policy on plain requests, which do not say which of the model's calls made them."""

from itertools import permutations

import pytest
from mitmproxy import http

from replay.runner.proxy.recording.capture import Capture
from replay.settings.policy import Policy
from replay.settings.schema import Settings
from replay.staging.live.enforcement import Enforcement
from replay.staging.live.run import Call, LiveRun
from replay.staging.live.sites import Sites
from replay.staging.runs import RunTags
from replay.traffic.http import Ending
from tests.support.builders import answered, call, called, model, question, tool, user

LOOKUP, FLAG = call("get_order", "c1", order_id="A-1"), call("flag_order", "c2", order_id="A-1")
REFUND = call("issue_refund", "c3", amount=49)
READS, MARKS = tool("GET /orders/A-1"), tool("POST /v2/marks", {"order_id": "A-1"})
# Its words and values all point at the other calls.
PAYS = tool("POST /v2/orders/A-1", {"order_id": "A-1", "cents": 4900})
ALLOWED = [{"name": name, "tool_name": name, "action": "allow"} for name in ("get_order", "flag_order")]
ONLY_THOSE = {"defaults": {"action": "deny"}, "rules": ALLOWED}
NO_REFUNDS = {"rules": [{"name": "no", "tool_name": "issue_refund", "action": "deny"}]}


class Traffic:
    def __init__(self, spec):
        policy = {"apiVersion": "agent-governance/v1", "kind": "Policy", "metadata": {"name": "p"}}
        self.enforcement = Enforcement([Policy(**policy, spec=spec)], None, Sites(Settings()), print)
        self.run = LiveRun(RunTags("a"), True)

    def passes(self, exchange, ends=True):
        sent, got = exchange.request, exchange.response
        made = Call(Capture(http.Request.make(sent.method, sent.url), 0, ""))
        made.capture.request_body(sent.body)
        self.run.calls.append(made)
        refusal = self.enforcement.refusal(self.run, made)
        made.capture.head(http.Response.make(got.status, b"", dict(got.headers)))
        made.capture.whole_body(got.body)
        if ends:
            made.settle(Ending.COMPLETE)
        return refusal is None

    def asks(self, *calls, text="Go", ends=True):
        assert self.passes(model(question(user(text)), "", *calls), ends)
        return self


@pytest.mark.parametrize("spec", [ONLY_THOSE, NO_REFUNDS])
def test_a_denied_write_passes_in_no_order_and_a_read_beside_it_in_any(spec):
    for calls in permutations([LOOKUP, FLAG, REFUND]):
        for requests in permutations([READS, MARKS, PAYS]):
            traffic = Traffic(spec).asks(*calls)

            assert [each for each in requests if traffic.passes(each)] == [READS]


def test_it_does_not_pass_under_a_call_of_another_conversation_or_before_its_stream_has_ended():
    assert not Traffic(ONLY_THOSE).asks(REFUND).asks(FLAG, text="Other").passes(PAYS)
    assert not Traffic(ONLY_THOSE).asks(FLAG, REFUND, ends=False).passes(PAYS)


def test_writes_pass_again_once_the_model_has_the_denied_calls_result():
    traffic = Traffic(ONLY_THOSE).asks(REFUND)
    traffic.passes(model(question(user("Go"), called(REFUND), answered(REFUND, "Denied")), "", FLAG))

    assert traffic.passes(MARKS)


def test_a_rule_by_url_lets_an_allowed_write_pass_beside_a_denied_one():
    marks = {"name": "marks", "tool_name": "POST */marks", "action": "allow", "priority": 1}
    traffic = Traffic({"rules": [*NO_REFUNDS["rules"], marks]}).asks(FLAG, REFUND)

    assert (traffic.passes(PAYS), traffic.passes(MARKS)) == (False, True)
