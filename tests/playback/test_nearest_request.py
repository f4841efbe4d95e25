"""Which recorded tool request stands in for one that is not in the recording."""

import pytest

from replay.traffic.exchange import Exchange
from replay.traffic.http import Request
from tests.support.builders import Play, model, question, recording, request, tool, user

MCP = "POST https://tools.example/mcp"


def served(play, *asked):
    return play.send(request(*asked)).exchange.served


def rpc(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def mcp_tool(name, **arguments):
    return tool(MCP, rpc(name, **arguments), {"jsonrpc": "2.0", "id": 1, "result": {"content": []}})


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("POST /orders/7/refunds", "aligned"),
        ("POST /orders/8/refunds", "aligned"),
        ("POST /orders/7/emails", "stub"),
        ("POST /orders/7/refunds/all", "stub"),
        ("PUT /orders/7/refunds", "stub"),
        ("POST https://other.example/orders/7/refunds", "stub"),
    ],
)
def test_a_changed_write_gets_the_recorded_answer_only_from_the_same_operation(line, label):
    play = Play(recording(tool("POST /orders/7/refunds", {"amount": 49})))

    assert served(play, line, {"amount": 50}).label == label


@pytest.mark.parametrize(("name", "label"), [("issue_refund", "aligned"), ("send_email", "stub")])
def test_tools_behind_one_url_are_told_apart_by_name(name, label):
    play = Play(recording(mcp_tool("issue_refund", amount=49)))

    assert served(play, MCP, rpc(name, amount=50)).label == label


def test_a_tool_call_never_gets_the_answer_to_a_plain_write_at_its_url():
    play = Play(recording(tool(MCP, {"amount": 49})))

    assert served(play, MCP, rpc("issue_refund", amount=49)).label == "stub"


def test_a_read_never_gets_the_answer_to_a_write():
    play = Play(recording(tool("POST /graphql", {"query": "mutation { pay }"})))

    assert served(play, "POST /graphql", {"query": "query { pay }"}).label == "miss"


def test_a_miss_is_shown_beside_its_own_operation_or_else_beside_the_most_alike():
    play = Play(recording(tool("GET /order?note=quite-another-text"), tool("GET /orders?id=1")))

    assert served(play, "GET /order?id=1").source == 1
    assert served(play, "GET /orderz?id=1").source == 2


def test_a_changed_write_is_paired_with_one_that_is_still_to_come():
    paid, waiting = tool("POST /pay", {"n": 1}), tool("POST /pay", {"n": 2})
    play = Play(recording(*[paid] * 200, waiting)).send_all(*[paid] * 200)

    assert served(play, "POST /pay", {"n": 3}).source == 201


def test_a_miss_names_the_host_or_the_protocol_only_if_it_differs():
    def differences(recorded, *asked):
        return {each.path: each.after for each in served(Play(recording(recorded)), *asked).differences}

    assert differences(tool("GET /a"), "GET https://other.example/a") == {"host": '"other.example"'}
    assert "protocol" in differences(tool(MCP, {}), MCP, rpc("get_order"))


def test_a_request_that_names_no_host_matches_any():
    named, bare = tool("GET /a"), Request("GET", "/a")

    assert Play(recording(named)).send(bare).exchange.served.label == "exact"
    assert served(Play(recording(Exchange(bare, named.response))), "GET /a").label == "exact"


def shown(old, new):
    play = Play(recording(model(question(*map(user, old)), "Hi")))
    return play.send(question(*map(user, new))).exchange.served.differences


FILLER = "and so on " * 20


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("call_Ab12Cd34", "call_Zz98"),
        ("toolu_01A-x", "toolu_01B-y"),
        ("aaaaaaaa-52f4-4d0e-9a77-3c1d8e5f2b60", "abbbbbbb-1111-4d0e-9a77-3c1d8e5f2b61"),
        ("2023-11-14 22:13", "2024-01-05 09:41"),
    ],
)
def test_a_miss_is_shown_where_it_matters_and_not_at_an_id_or_a_time(old, new):
    text = f"Called {{0}} {FILLER} again {{0}} {FILLER} total: {{1}}"

    (difference,) = shown([text.format(old, 49)], [text.format(new, 50)])

    assert difference.before.endswith('total: 49"')
    assert difference.after == difference.before.replace("49", "50")


def test_a_call_id_is_shown_if_nothing_else_differs_and_otherwise_last():
    old, new = (f"{FILLER} {id} {FILLER}" for id in ("call_A1", "call_B2"))

    first, last = shown([old, "49"], [new, "50"])

    assert (first.before, first.after) == ('"49"', '"50"')
    assert ("call_A1" in last.before, "call_B2" in last.after) == (True, True)


def test_a_name_that_only_begins_like_a_call_id_matters():
    (difference,) = shown([f"call_mother {FILLER} 49"], [f"call_father {FILLER} 50"])

    assert difference.after.startswith('"call_father')


def test_a_plain_request_to_an_mcp_endpoint_does_not_get_a_tools_answer():
    assert served(Play(recording(mcp_tool("refund", amount=49))), MCP, {"amount": 49}).label == "stub"
