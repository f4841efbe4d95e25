"""The MCP and in-process codecs, on made-up traffic."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.inprocess import InProcess
from replay.traffic.codecs.mcp import Mcp
from replay.traffic.codecs.mcp_sse import with_replies_joined
from replay.traffic.codecs.registry import codec_for
from replay.traffic.exchange import Exchange
from replay.traffic.failure import Failure
from replay.traffic.http import Chunk, Ending, Headers, Request, Response
from replay.traffic.wire.body import Body

MCP = Mcp()
_KEYS = "jsonrpc id method params result error content structuredContent text type tools name _meta"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["2.0", "text", "tools/call", "[1]", ""]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4)
    ),
    max_leaves=10,
)
MESSAGES = st.fixed_dictionaries(
    {"jsonrpc": st.just("2.0")}, optional=dict.fromkeys(["id", "method", "params", "result", "error"], JSON)
)


def message(id=None, **members):
    return {"jsonrpc": "2.0", **({} if id is None else {"id": id}), **members}


def calling(id, name="pay", **params):
    return message(id, method="tools/call", params={"name": name, "arguments": {"amount": 49}, **params})


def post(value, url="https://shop.test/rpc", **headers):
    return Request("POST", url, Headers.of(headers.items()), json.dumps(value).encode())


def events(*values):
    chunks = tuple(Chunk(f"event: message\r\ndata: {json.dumps(value)}\r\n\r\n".encode()) for value in values)
    return Response(200, Headers.of([("content-type", "text/event-stream")]), chunks)


def body(response, codec=MCP):
    return Body.read(response, codec.framing(post({}), response))


def result(*texts, **members):
    return {"content": [{"type": "text", "text": text} for text in texts], **members}


@pytest.mark.parametrize(
    ("asked", "protocol"),
    [
        (post(calling(1), "https://shop.test/v1/messages"), "mcp"),
        (post([message(method="notifications/initialized"), calling(1)]), "mcp"),
        (post(message(1, result={})), "mcp"),
        (post(message(1, method="tasks/get"), **{"MCP-Protocol-Version": "2025-11-25"}), "mcp"),
        (post(message(1, method="tasks/get")), "http"),
        (post(message(1, method="message/send")), "http"),
        (post(message(1, method="initialize", params={"rootUri": "/"})), "http"),
        (Request("GET", "https://a.test/.well-known/x", Headers.of([("mcp-protocol-version", "1")])), "http"),
    ],
)
def test_json_rpc_alone_is_not_mcp(asked, protocol):
    assert codec_for(asked).protocol == protocol


def test_ids_tokens_and_client_versions_do_not_change_a_request():
    noise = {
        "progressToken": 9,
        "traceparent": "00-1",
        "io.modelcontextprotocol/clientInfo": {"version": "2"},
    }
    assert MCP.payload(post(calling(1))) == MCP.payload(post(calling("x", _meta=noise)))
    assert MCP.payload(post(calling(1))) != MCP.payload(post(calling(1, _meta={"tenant": "b"})))


@pytest.mark.parametrize(
    ("before", "value", "new", "after"),
    [
        (result("done"), "done", "no", result("no")),
        (result('{"a": 1}'), {"a": 1}, {"a": 2}, result('{"a":2}')),
        (result('{"a": 1}', structuredContent={"a": 1}), {"a": 1}, {}, result("{}", structuredContent={})),
        (result("1", structuredContent={"result": 1}), 1, 2, result("2", structuredContent={"result": 2})),
        (
            result("[1]", structuredContent={"result": "[1]"}),
            [1],
            [2],
            result("[2]", structuredContent={"result": "[2]"}),
        ),
        (
            result("a", "b", structuredContent={"result": ["a", "b"]}),
            ["a", "b"],
            ["c"],
            result("c", structuredContent={"result": ["c"]}),
        ),
        (
            result("Sunny", structuredContent={"c": 20}),
            {"c": 20},
            {"c": 5},
            result("Sunny", structuredContent={"c": 5}),
        ),
    ],
)
def test_an_edit_changes_every_copy_of_the_value(before, value, new, after):
    recorded = body(events(message(method="notifications/message"), message(1, result=before)))
    assert MCP.result(recorded) == value
    edited = MCP.with_result(recorded, new)
    assert (edited.frames[0], edited.get(1, ("result",))) == (recorded.frames[0], after)
    assert MCP.result(edited) == new


def test_a_reply_takes_the_ids_and_the_token_of_its_request():
    progress = message(method="notifications/progress", params={"progressToken": 1})
    recorded = events(progress, message(1, result=result("ok")))
    fitted = body(MCP.reply(post(calling("b", _meta={"progressToken": "t"})), recorded))
    assert (fitted.get(0, ("params", "progressToken")), fitted.get(1, ("id",))) == ("t", "b")
    assert MCP.reply(post(calling(1, _meta={"progressToken": 1})), recorded) is recorded


def test_a_batch_that_was_answered_out_of_order_keeps_its_pairs():
    recorded = Response.of_json(
        200, [message(2, result=result("second")), message(1, result=result("first"))]
    )
    fitted = json.loads(MCP.reply(post([calling(11), calling(12)]), recorded).body)
    assert {each["id"]: each["result"]["content"][0]["text"] for each in fitted} == {
        11: "first",
        12: "second",
    }


def test_each_kind_of_failure_reads_as_one_and_as_finished():
    asked = post(calling(3))
    failures = [MCP.tool_failure(asked, "disk full"), MCP.protocol_error(asked, -32602, "disk full")]
    for response in (*failures, MCP.error(asked, Failure(500, message="disk full"))):
        assert (MCP.failure(post(calling(3)), response), json.loads(response.body)["id"]) == ("disk full", 3)
        assert decode(Exchange(asked, response)).refused and MCP.result(body(response)) is not None
    assert MCP.tool_failure(post(message(1, method="tools/list")), "no") is None
    assert MCP.result(body(events(message(method="notifications/progress")))) is None


def test_a_listing_keeps_what_an_edit_does_not_touch():
    tools = [
        {"name": "a", "inputSchema": {}, "annotations": {"readOnlyHint": True}, "title": "A"},
        {"name": "b"},
    ]
    listing = body(events(message(1, result={"tools": tools})))
    first, second = MCP.declared_tools(listing)
    assert (first.read_only, second.read_only) == (True, None)
    edited = MCP.with_declared_tools(listing, [second, replace(first, description="new")])
    kept, changed = edited.get(0, ("result", "tools"))
    assert (kept, changed["title"], changed["description"]) == (tools[1], "A", "new")


def test_only_what_any_server_would_answer_alike_is_answered_without_a_recording():
    assert json.loads(MCP.stand_in(post(message(4, method="ping"))).body) == message(4, result={})
    assert MCP.stand_in(post(message(method="notifications/cancelled"))).status == 202
    assert [MCP.stand_in(Request(method, "/mcp")).status for method in ("GET", "DELETE")] == [405, 200]
    assert MCP.stand_in(post(message(4, method="tools/list"))) is None


def test_a_post_whose_reply_never_came_on_the_stream_is_stored_as_stalled():
    replies = events(message(2, result=result("second")))
    endpoint = Chunk(b"event: endpoint\ndata: /in?sessionId=1\n\n")
    stream = Exchange(
        Request("GET", "https://a.test/sse"), replace(replies, chunks=(endpoint, *replies.chunks))
    )
    posts = [Exchange(post(calling(id), "https://a.test/in?sessionId=1"), Response(202)) for id in (1, 2)]
    rest, first, second = with_replies_joined([stream, *posts])
    assert rest.response.body == endpoint.data
    assert (first.response.ending, decode(second).result) == (Ending.STALL, "second")
    assert second.request.url == "https://a.test/in"


@settings(max_examples=150)
@given(asked=MESSAGES | st.lists(MESSAGES | JSON, max_size=2), answer=MESSAGES | JSON, value=JSON)
def test_odd_messages_never_raise(asked, answer, value):
    request = post(asked)
    for codec in (MCP, InProcess()):
        for response in (events(answer, [answer]), Response.of_json(200, answer)):
            read = body(response, codec)
            assert isinstance(codec.claims(request), bool) and isinstance(
                codec.failure(request, response), str
            )
            for reader in (codec.call, codec.payload, codec.stand_in, codec.acknowledgement):
                reader(request)
            assert codec.reply(request, response).status == 200
            codec.with_declared_tools(read, codec.declared_tools(read))
            if codec.result(read) is not None:
                assert len(codec.with_result(read, value).frames) == len(read.frames)
