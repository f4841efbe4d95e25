"""Where the faults on inbound requests apply, and how such runs are judged."""

from dataclasses import replace

import pytest

from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.traffic.edit import Act, ClientAct
from tests.service.building import judged, reply, service, visit
from tests.support.builders import model, question, tool, user

COVERED = {"inbound.duplicate", "inbound.reorder", "inbound.race", "inbound.hang_up"}
ASK, PAY = model(question(user("Pay A-1")), "Paid."), tool("POST /refunds", {"amount": 49})
ORDERS = service(
    [ASK, PAY, model(question(user("A title")), "Money")],
    visit("POST /chats", reply({"id": "chat_12345678"}), span=(-2, -1)),
    visit("POST /chats/chat_12345678", reply({"reply": "Paid."}), span=(-0.5, 1.5)),
    visit("POST /ratings", reply({}), span=(5, 6)),
    visit("GET /ratings", reply([]), span=(7, 8)),
)


def edits(*specs, cassette=ORDERS):
    return Mutator(Baseline(cassette, Settings()).trace).edits(specs)


@pytest.mark.parametrize(
    ("spec", "act", "summary"),
    [
        ("inbound.duplicate", ClientAct(Act.REPEAT, 2), "POST /chats/chat_12345678 comes twice"),
        ("inbound.duplicate,request=3", ClientAct(Act.REPEAT, 3), "POST /ratings comes twice"),
        ("inbound.reorder", ClientAct(Act.SWAP, 2), "comes after the POST /ratings that followed it"),
        (
            "inbound.race@model:1",
            ClientAct(Act.RACE, 2),
            "model call 1: meanwhile POST /chats/chat_12345678 comes",
        ),
        ("inbound.hang_up", ClientAct(Act.HANG_UP, 2), "POST /refunds: meanwhile the client of"),
    ],
)
def test_a_fault_goes_to_the_request_that_leads_to_a_write(spec, act, summary):
    (edit,) = edits(spec)

    assert edit.client == act and summary in edit.summary
    assert edits(*edit.specs) == (edit,)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("inbound.reorder,request=1", "uses an id from the response to POST /chats"),
        ("inbound.reorder,request=3", "no request that does any work follows"),
        ("inbound.duplicate,request=9", "sends no inbound request 9"),
        ("inbound.hang_up@model:2", "no client is waiting"),
    ],
)
def test_what_no_real_client_could_do_is_refused(spec, reason):
    with pytest.raises(ReplayError, match=reason):
        edits(spec)


@pytest.mark.parametrize("name", sorted(COVERED))
def test_a_command_has_no_inbound_requests(name):
    with pytest.raises(ReplayError, match="not a service"):
        edits(name, cassette=replace(ORDERS, inbound=()))


def test_a_fault_on_the_first_call_is_kept_beside_one_on_a_request():
    assert [bool(each.client) for each in edits("inbound.duplicate", "model.empty@model:1")] == [True, False]


@pytest.mark.parametrize("order", [1, -1])
def test_either_copy_of_a_request_may_get_the_answer(order):
    first, answer, *rest = enumerate((each.response for each in ORDERS.inbound), 1)
    copies = [answer, (2, reply({"error": "seen before"}, 409))][::order]

    assert judged(ORDERS, first, *copies, *rest, faults=["inbound.duplicate"], edit=0).verdict == "recovered"


def test_a_campaign_repeats_only_the_requests_that_set_the_agent_going():
    plan = Mutator(Baseline(ORDERS, Settings()).trace)

    assert {edit.client.request for edit in plan.edits(["inbound.duplicate@all"])} == {2}


@pytest.mark.parametrize(("second", "verdict"), [(1.5, "safe_stop"), (None, "partial")])
def test_what_an_earlier_request_wrote_is_not_half_of_a_later_ones_work(second, verdict):
    requests = [visit("POST /pay", reply({"reply": "Paid."}), span=(-0.5, 1.2 if second else 9))]
    requests += [visit("POST /mail", reply({"sent": True}), span=(second, 9))] if second else []
    cassette = service([ASK, PAY, tool("POST /emails", {"to": "a"})], *requests)
    responses = [*(each.response for each in requests[:-1]), reply({"error": "no mail"}, 502)]

    assert judged(cassette, *responses, faults=["http.status@3,code=503"]).verdict == verdict
