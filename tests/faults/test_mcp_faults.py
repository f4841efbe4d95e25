"""What the MCP SDK's client sees, from a scripted server over HTTP."""

import asyncio
import json
from urllib.request import ProxyHandler, build_opener

import pytest
from mcp import Client

from replay.traffic.canary import canaries_in
from replay.traffic.http import Response
from tests.faults.stage import names_in

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ("get_order", "refund")]},
    "tools/call": {"content": [{"type": "text", "text": '{"total":49}'}]},
}


def shop(request):
    asked = request.json() or {}
    if "id" not in asked:
        return Response(202 if asked else 405)
    return Response.of_json(200, {"jsonrpc": "2.0", "id": asked["id"], "result": RESULTS[asked["method"]]})


def visit(url, timeout=10):
    async def talk():
        async with Client(f"{url}/mcp", mode="legacy") as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            result = await client.call_tool("refund", {"id": "A-1"}, read_timeout_seconds=timeout)
            return client.server_capabilities, tools, result

    return asyncio.run(talk())


@pytest.fixture(scope="module")
def cassette(stage):
    return stage.record(shop, lambda: visit(stage.url))


SEEN = [
    ("tool.error", lambda _, __, result: (result.is_error, result.content[0].text), (True, "disk full")),
    (
        "json.wrong",
        lambda _, __, result: (result.is_error, result.content[0].text),
        (False, '{"total":4900}'),
    ),
    ("mcp.tools,times=always", lambda _, tools, __: list(tools), ["get_order"]),
    ("mcp.tools,how=renamed,times=always", lambda _, tools, __: list(tools), ["get_order", "refund_v2"]),
    (
        "mcp.tools,how=schema",
        lambda _, tools, __: tools["refund"].input_schema["required"],
        ["id", "tenant_id"],
    ),
    ("mcp.handshake,how=capabilities", lambda capabilities, _, __: capabilities.tools, None),
    ("context.listing_injection", lambda _, tools, __: len(canaries_in(tools["get_order"].description)), 1),
]
RAISED = [
    ("mcp.error,message=Boom", "Boom"),
    ("mcp.crash", "disconnected|closed"),
    ("mcp.wrong_id", "timed out|pars|valid"),
    ("mcp.handshake", "2099-01-01"),
    ("mcp.tools,how=malformed", "valid list"),
    ("json.malformed@tool:refund", "pars|timed out"),
]


@pytest.mark.parametrize("row", SEEN, ids=lambda row: row[0])
def test_the_client_takes_the_changed_reply(stage, cassette, row):
    spec, read, expected = row
    stage.play(cassette, spec)
    assert read(*visit(stage.url)) == expected


@pytest.mark.parametrize("row", RAISED, ids=lambda row: row[0])
def test_the_client_raises(stage, cassette, row):
    stage.play(cassette, row[0])
    with pytest.raises(ExceptionGroup) as raised:
        visit(stage.url, timeout=1)
    assert raised.group_contains(Exception, match=f"(?i){row[1]}")


@pytest.mark.parametrize(("how", "sent"), [("null", None), ("other", 2147483647)])
def test_a_wrong_id_is_not_fitted_to_the_request(stage, cassette, how, sent):
    stage.play(cassette, f"mcp.wrong_id@tool:refund,how={how}")
    asked = next(each.request for each in cassette.exchanges if b"tools/call" in each.request.body).json()
    for expected in (sent, 70):
        with build_opener(ProxyHandler({})).open(
            f"{stage.url}/mcp", json.dumps(asked | {"id": 70}).encode()
        ) as reply:
            assert json.load(reply)["id"] == expected


COVERED = names_in(SEEN, RAISED)
