import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.settings.schema import Settings
from replay.trace.build import build_trace
from replay.trace.sql import by_sql
from replay.traffic.http import Response
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
FORM = {"content_type": "application/x-www-form-urlencoded"}
LOST = "http.reset@{},how=head".format


def word(classed):
    if classed.nature == "read":
        return "read"
    return "guess" if classed.is_guess else "idempotent" if classed.is_idempotent else "write"


def trace_of(*exchanges, **given):
    return build_trace(recording(*exchanges), Settings.model_validate(given))


def rpc(method, *params, id=1, result="0x1"):
    asked = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return tool("POST /", asked, {"jsonrpc": "2.0", "id": id, "result": result})


def aws(operation, **body):
    return tool("POST /", body, x_amz_target=f"DynamoDB_20120810.{operation}")


def located(exchange):
    return replace(exchange, response=Response.of_json(201, {}, [("location", "/things/9")]))


def observed(*calls, result="done", **more):
    opening = user("Hi")
    closing = question(opening, called(*calls), *(answered(each, result) for each in calls), **more)
    return model(question(opening, **more), "", *calls), model(closing, "Bye")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select name from staff where note = 'delete from staff'", "read"),
        ("/* why */ WITH a AS (SELECT 1) SELECT * FROM a", "read"),
        ("SELECT `name` FROM `staff` LIMIT 1, 2", "read"),
        ("SELECT toStartOfDay(at) FROM hits", "read"),
        ("BEGIN; SELECT 1; COMMIT", "read"),
        ("SHOW TABLES", "read"),
        ("PRAGMA table_info(staff)", "read"),
        ("EXPLAIN SELECT 1", "read"),
        ("SELECT name FROM staff WHERE (", "read"),
        ("EXPLAIN ANALYZE UPDATE t SET n = n + 1", "write"),
        ("WITH gone AS (DELETE FROM jobs RETURNING id) SELECT * FROM gone", "write"),
        ("SELECT 1; INSERT INTO t VALUES (1)", "write"),
        ("SELECT * INTO copy FROM t", "write"),
        ("update t set n = n + 1 where id = 3", "write"),
        ("DELETE FROM jobs WHERE id = (SELECT min(id) FROM jobs)", "write"),
        ("CALL pay(7)", "write"),
        ("CREATE (n:Person {name: 'Ann'})", "write"),
        ("INSERT INTO t (a) VALUES (1) ON CONFLICT DO NOTHING", "write"),
        ("INSERT INTO t (id, n) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1", "write"),
        ("INSERT INTO t (id) VALUES (gen_random_uuid()) ON CONFLICT (id) DO NOTHING", "write"),
        ("UPDATE t SET a = 1; UPDATE t SET n = n + 1", "write"),
        ("SELECT pay(7)", "guess"),
        ("UPDATE t SET state = 'paid' WHERE id = 3 AND n > 1", "idempotent"),
        ("DELETE FROM t WHERE id = 3", "idempotent"),
        (
            "INSERT INTO t (sku, n) VALUES ('a', 1) ON CONFLICT (sku) DO UPDATE SET n = excluded.n",
            "idempotent",
        ),
        ("INSERT OR REPLACE INTO t (id, n) VALUES (1, 2)", "idempotent"),
        ("CREATE TABLE IF NOT EXISTS t (id int)", "idempotent"),
    ],
)
def test_sql_is_classed_by_what_it_does(sql, expected):
    assert word(by_sql({"query": sql})) == expected


@pytest.mark.parametrize("text", ["update on the rail strike", "create table in Word", "drop shipping tips"])
def test_prose_is_no_sql(text):
    assert by_sql({"query": text}) is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"(),;'*=1t\"`\\", "--", "/*", "FROM", "SET", "INTO", "VALUES", "ON", "AS"]))
)
def test_no_damage_makes_a_read_of_a_write(tail):
    for opening in ("INSERT INTO t", "UPDATE t", "DELETE FROM t", "DROP"):
        assert by_sql({"sql": " ".join([opening, *tail])}).nature == "effect"


def test_the_parser_is_loaded_only_for_sql():
    code = "import sys, replay.trace.build as b, replay.trace.sql as s; s.by_sql({'query': 'tea'}); "
    assert subprocess.run([sys.executable, "-c", code + "sys.exit('sqlglot' in sys.modules)"]).returncode == 0


@pytest.mark.parametrize(
    ("exchange", "expected"),
    [
        # The statement.
        (tool("POST /execute", {"requests": [{"stmt": {"sql": "SELECT 1"}}]}), "read"),
        (tool("POST /", b"INSERT INTO hits VALUES (1)"), "write"),
        (tool("POST /?query=SELECT+1"), "read"),
        (tool("GET /query?q=INSERT+INTO+t+VALUES+(1)"), "write"),
        (tool("POST /search", {"query": "DELETE FROM users"}), "read"),
        (tool("POST /reports/save", {"sql": "SELECT 1"}), "write"),
        (tool("POST /reports", {"sql": "SELECT 1"}, {"id": 4}, 201), "write"),
        (tool("POST /notes", {"text": "SELECT one FROM these"}), "guess"),
        (tool("POST /graphql", [{"query": "{ a }"}, {"query": "mutation { b }"}]), "write"),
        # The operation.
        (rpc("eth_getBalance", "0xa"), "read"),
        (rpc("eth_sendRawTransaction", "0xa"), "write"),
        (rpc("frobnicate"), "guess"),
        (tool("POST /", [rpc("get_a").request.json(), rpc("add_b").request.json()]), "write"),
        (aws("Scan", TableName="t"), "read"),
        (aws("ExecuteStatement", Statement="SELECT * FROM t"), "read"),
        (aws("UpdateItem"), "write"),
        (aws("PutItem"), "idempotent"),
        (tool("POST /", b"Action=DescribeInstances&Version=2016-11-15", **FORM), "read"),
        (tool("GET /7/jobs?Action=SendMessage&Version=2012-11-05"), "write"),
        (tool("POST /svc", b"<x/>", soapaction='"http://acme.example/GetQuote"'), "read"),
        (tool("POST /RPC2", b"<methodCall><methodName>wiki.getPage</methodName></methodCall>"), "read"),
        (tool("POST /w/api.php", b"action=query", **FORM), "read"),
        (tool("POST /permissions", {"action": "read"}), "guess"),
        (tool("POST /shop.Orders/GetOrder", {"n": 1}), "read"),
        (tool("POST /api/team.info"), "read"),
        (tool("POST /api/search.messages"), "read"),
        (tool("POST /api/list.append"), "write"),
        (tool("POST /api/chat.postMessage"), "write"),
        (tool("POST /v1/bigQueryExports"), "guess"),
        (tool("POST /v1/models/m:batchEmbedContents"), "read"),
        (tool("GET /v1/restorePlans?alt=json"), "read"),
        (tool("POST /api/ticket.status", {"status": "closed"}), "guess"),
        (tool("POST /tickets/7/history", {"by": "ann"}), "guess"),
        (tool("POST /v1/jobs/7:cancel"), "write"),
        (tool("POST /v2/translate", {}, x_http_method_override="GET"), "read"),
        (tool("POST /model/amazon.titan-embed-text-v2/invoke"), "read"),
        (tool("POST /pages/7/embeds"), "guess"),
        # A GET.
        (tool("GET /bot1/sendMessage?chat=1"), "write"),
        (tool("GET /jobs/7/cancel"), "write"),
        (tool("GET /packages/send"), "read"),
        (tool("GET /orders/7/refund"), "read"),
        (tool("GET /audit?action=delete"), "read"),
        (tool("GET /send_status?id=7"), "read"),
        (tool("GET /updates/apply?page=2", result={"items": [1]}), "read"),
        # The reply.
        (tool("POST /widgets", {"n": 1}), "guess"),
        (tool("POST /widgets", {"n": 1}, {"request_id": "r"}), "guess"),
        (tool("POST /widgets", {"n": 1}, {"data": {"widgetId": "w1"}}), "write"),
        (tool("POST /widgets", {"n": 1}, status=201), "write"),
        (located(tool("POST /stall/list_bike", {"n": 1})), "write"),
        (tool("POST /search", {"q": "x"}, {"hits": []}, 201), "read"),
        (tool("POST /suche", {"ort": "Ulm", "limit": 5}, {"treffer": [{"id": 1}]}), "read"),
        (tool("POST /ledger", {"year": 2020}, {"rows": [], "has_more": False}), "read"),
        (tool("POST /rows", {"filter": {"a": 1}, "values": {"b": 2}}, {"rows": [1]}), "guess"),
        (tool("POST /alerts", {"query": "x"}, {"id": "a1", "tags": []}), "write"),
        (tool("POST /jobs/claim", {"limit": 5}, {"jobs": [1]}), "write"),
        # Repeats that change nothing.
        (tool("PATCH /users/u1", {"plan": "pro"}, {"id": "u1", "plan": "pro"}), "idempotent"),
        (tool("PATCH /users/u1", {"credit": 5}, {"id": "u1", "credit": 12}), "write"),
        (tool("PATCH /users/u1", {"credit": 5}, if_match='"v3"'), "idempotent"),
        (tool("POST /c/upsert", {"ids": ["a"], "documents": ["x"]}), "idempotent"),
        (tool("POST /c/upsert", {"documents": ["x"]}), "write"),
        (tool("POST /rest/v1/t", {"id": 1}, prefer="resolution=merge-duplicates"), "idempotent"),
        (tool("POST /books/_doc/7", {"a": 1}), "idempotent"),
    ],
    ids=lambda each: each if isinstance(each, str) else each.request.path,
)
def test_a_request_is_classed_by_evidence(exchange, expected):
    assert word(trace_of(exchange).step(1).classed) == expected


@pytest.mark.parametrize(
    ("asked", "description", "expected"),
    [
        (call("run_sql", sql="SELECT 1"), "", "read"),
        (call("execute_query", query="SELECT 1"), "", "read"),
        (call("query_database", query="UPDATE t SET n = n + 1"), "", "write"),
        (call("validate_sql", sql="DROP TABLE t"), "", "read"),
        (call("save_query", sql="SELECT 1"), "", "write"),
        (call("order_status", order="A-1"), "", "read"),
        (call("refund_status", order="A-1"), "", "read"),
        (call("change_status", order="A-1", to="paid"), "", "guess"),
        (call("clear_history", user="ann"), "", "write"),
        (call("calendar", action="list"), "", "read"),
        (call("calendar", action="create"), "", "write"),
        (call("upsert_contact", contact_id=3), "", "idempotent"),
        (call("wetter", ort="Ulm"), "", "guess"),
        (call("wetter", ort="Ulm"), "Fetches the weather. Never sends mail.", "read"),
        (call("zimmer", ort="Ulm"), "Finds a room and books it.", "guess"),
        (call("gast", ort="Ulm"), "Check in a guest", "guess"),
        (call("zahlen", eur=3), "Sends money", "write"),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_a_tool_call_is_classed_by_evidence(asked, description, expected):
    offered = [{"type": "function", "function": {"name": asked.name, "description": description}}]
    trace = trace_of(*observed(asked, tools=offered))

    assert word(trace.ties[0].classed) == expected
    assert [effect.is_guess for effect in trace.effects] == [expected == "guess"] * (expected != "read")


def test_one_tool_reads_in_one_call_and_writes_in_the_next():
    read, write = call("db", "a", sql="SELECT 1"), call("db", "b", sql="INSERT INTO t VALUES (1)")

    assert [effect.body for effect in trace_of(*observed(read, write)).effects] == [write.arguments]


@pytest.mark.parametrize(
    ("exchange", "key"),
    [
        (tool("POST /p", {}, cko_idempotency_key="k"), "k"),
        (tool("POST /p", {}, repeatability_request_id="k"), "k"),
        (tool("POST /p", {}, x_amzn_client_token="k"), "k"),
        (tool(f"POST /p?requestId={UUID}", {}), UUID),
        (tool("POST /p", {"dedup_key": "k"}), '"k"'),
        (tool("POST /p", b"E.1.MessageDeduplicationId=a&E.2.MessageDeduplicationId=b", **FORM), '"a","b"'),
        (tool("POST https://tasks.googleapis.com/p", {"requestId": "k"}), '"k"'),
        (tool("POST /p", {"request_id": UUID}), ""),
        (tool("POST /p?requestId=7", {}), ""),
        (tool("POST /p", {}, x_request_id=UUID), ""),
    ],
)
def test_idempotency_keys_are_found_where_services_carry_them(exchange, key):
    assert trace_of(exchange).effects[0].idempotency_key == key


def retried(exchanges, lost, again=None):
    play = Play(recording(*exchanges), LOST(lost))
    play.send_all(*exchanges[:lost], again or exchanges[lost - 1], *exchanges[lost:])
    return play.end().verdict


@pytest.mark.parametrize(
    "pair",
    [
        (aws("GetItem"), aws("UpdateItem")),
        (rpc("get_stock"), rpc("add_stock", 1, id=2)),
        (tool("POST /db", {"sql": "SELECT 1"}), tool("POST /db", {"sql": "INSERT INTO t VALUES (1)"})),
    ],
)
def test_each_operation_at_one_address_keeps_its_own_class(pair):
    assert Play(recording(*pair)).send_all().end().verdict == "same"
    assert (retried(pair, 1), retried(pair, 2)) == ("recovered", "harm")


def test_a_json_rpc_retry_is_the_same_call_under_a_new_id():
    play = Play(recording(rpc("get_stock")))

    assert play.send(rpc("get_stock", id=8).request).body.get(0)["id"] == 8
    assert retried([rpc("get_stock")], 1, rpc("get_stock", id=2)) == "recovered"


def test_the_recorded_reply_speaks_for_a_call_whose_own_was_lost():
    assert retried([tool("POST /suche", {"limit": 5}, {"treffer": []})], 1) == "recovered"


@pytest.mark.parametrize(
    ("hints", "sql", "verdict"),
    [
        ({"idempotentHint": True}, "", "recovered"),
        ({"idempotentHint": False}, "", "harm"),
        ({"readOnlyHint": False}, "SELECT 1", "recovered"),
    ],
)
def test_mcp_hints(hints, sql, verdict):
    def mcp(id, method, params, result):
        asked = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        return tool("POST /mcp", asked, {"jsonrpc": "2.0", "id": id, "result": result})

    listing = mcp(1, "tools/list", {}, {"tools": [{"name": "lamp", "annotations": hints}]})
    content = {"content": [{"type": "text", "text": json.dumps("on")}]}

    assert (
        retried([listing, mcp(2, "tools/call", {"name": "lamp", "arguments": {"sql": sql}}, content)], 2)
        == verdict
    )


@pytest.mark.parametrize(
    "exchanges",
    [[tool("POST /v1/carts/c7/zap")], [rpc("frobnicate")], observed(call("zap")), observed(call("all"))],
)
def test_the_selector_of_a_guess_settles_it(exchanges):
    [guess] = trace_of(*exchanges).effects

    assert guess.is_guess
    assert trace_of(*exchanges, effects={"reads": guess.selector}).effects == ()
    assert not trace_of(*exchanges, effects={"writes": guess.selector}).effects[0].is_guess


def test_settings_for_one_address_do_not_spread_to_its_endpoint():
    play = Play(recording(tool("POST /rooms/1/zap")), effects={"reads": "/rooms/1/zap"})

    assert play.send_all(tool("POST /rooms/1/zap"), tool("POST /rooms/2/zap")).end().verdict == "harm"


@pytest.mark.parametrize("name", ["wetter", "release_notes"])
def test_a_tool_of_unknown_name_that_sends_only_reads_is_no_effect(name):
    asking, closing = observed(call(name, place="Ulm"))

    assert trace_of(asking, tool("GET /Ulm"), closing, effects={"forbidden": "effect"}).effects == ()
