"""Which recorded tool request stands in for one that is not in the recording."""

import pytest

from replay.model.exchange import Exchange
from replay.model.http import Request
from tests.support.builders import Play, recording, request, tool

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
