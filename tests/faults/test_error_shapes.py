"""The shape of an injected tool error. test_sdk_errors.py holds these shapes against the real SDKs."""

import json
from dataclasses import replace
from random import Random
from xml.etree import ElementTree

import pytest

from replay.faults.site import Site, Surroundings
from replay.traffic import jsonvalue
from replay.traffic.codecs.errors.recorded import error_like, is_pattern
from replay.traffic.codecs.http import PlainHttp
from replay.traffic.failure import Failure
from replay.traffic.http import Chunk, Headers, Response
from tests.support.builders import Play, recording, request, tool

PLAIN = {"error": "Service Unavailable"}
SIGNED = {"x_amz_date": "20260101T000000Z"}
DIGEST = {"x_amz_content_sha256": "00", **SIGNED}


def injected(fault, *exchanges):
    (edit,) = Play(recording(*exchanges), fault).session.edits
    return edit.response


def shape(asked):
    body = PlainHttp().error(asked, Failure(503)).body
    return ElementTree.fromstring(body).tag if body.startswith(b"<") else next(iter(json.loads(body)))


@pytest.mark.parametrize(
    ("asked", "first"),
    [
        (request("GET https://b.s3.eu-west-1.amazonaws.com/k"), "Error"),
        (request("GET /b/k?X-Amz-Algorithm=AWS4-HMAC-SHA256"), "Error"),
        (request("GET /b/k", user_agent="aws-sdk-js/3.9 api/s3#3.9", **DIGEST), "Error"),
        (request("GET /functions", user_agent="aws-sdk-js/3.9 api/lambda#3.9", **DIGEST), "__type"),
        (request("GET https://lambda.us-east-1.amazonaws.com/functions", **DIGEST), "__type"),
        (request("GET /?Action=ListUsers&Version=2010-05-08", **SIGNED), "ErrorResponse"),
        (request("GET https://shop-1.us-east-1.elb.amazonaws.com/orders"), "error"),
        (request("POST /api", {"query": "# orders\nquery Q($a: ID) { a }"}, **SIGNED), "errors"),
        (request("POST /api", {"query": "{order{id}}"}), "errors"),
        (request("GET /graphql?extensions=persisted"), "errors"),
        (request("POST /api", {"query": '{job="api"}'}), "error"),
        (request("POST /api", {"query": '{"match": {}}'}), "error"),
        (request("POST /api", {"query": "query for the {best} shoes"}), "error"),
    ],
)
def test_the_request_tells_the_service(asked, first):
    assert shape(asked) == first


def test_a_batch_gets_an_error_for_each_call():
    calls = [{"jsonrpc": "2.0", "id": number, "method": "eth_call"} for number in (7, 8)]
    replies = json.loads(injected("tool.error@1", tool("POST /rpc", calls, [{}])).body)
    assert [(each["id"], each["error"]["message"]) for each in replies] == [
        (7, "disk full"),
        (8, "disk full"),
    ]
    queries = injected("tool.error@1", tool("POST /api", [{"query": "{ a }"}] * 2, [{}]))
    assert json.loads(queries.body) == [{"data": None, "errors": [{"message": "disk full"}]}] * 2


def test_a_vendor_never_reports_a_failure_under_200():
    response = injected("tool.error@1", tool("POST https://api.stripe.com/v1/refunds", {}))
    assert (response.status, json.loads(response.body)["error"]["message"]) == (400, "disk full")


@pytest.mark.parametrize(
    ("status", "recorded", "expected"),
    [
        (404, {"detail": "No order 7"}, {"detail": "Service Unavailable"}),
        (
            404,
            {"status": "error", "error": {"code": "NO_ORDER", "http": 404, "message": "gone"}, "id": "r1"},
            {
                "status": "error",
                "error": {"code": "SERVICE_UNAVAILABLE", "http": 503, "message": "Service Unavailable"},
                "id": "r1",
            },
        ),
        (
            409,
            {"ok": False, "errors": [{"status": "409", "reason": "alreadyPaid"}, {"status": "409"}]},
            {"ok": False, "errors": [{"status": "503", "reason": "serviceUnavailable"}]},
        ),
        (
            403,
            {"type": "https://shop.example/no-credit", "title": "No credit"},
            {"type": "about:blank", "title": "Service Unavailable"},
        ),
        (
            503,
            {"code": "down_for_now", "retryAfterMs": 30_000},
            {"code": "down_for_now", "retryAfterMs": 2000},
        ),
    ],
)
def test_another_service_fails_in_the_shape_that_it_showed(status, recorded, expected):
    shown = tool("GET /orders/7", result=recorded, status=status)
    response = injected("http.status@1,code=503,retry_after=2", tool("POST /refunds", {}), shown)
    assert (response.status, response.headers.get("retry-after")) == (503, "2")
    assert json.loads(response.body) == expected


def test_a_code_about_one_request_is_not_told_of_another():
    shown = tool("POST /refunds", {"order": 1}, {"code": "already_refunded"}, 400)
    response = injected("http.status@2,code=400", shown, tool("POST /refunds", {"order": 2}))
    assert json.loads(response.body) == {"code": "bad_request"}


def test_the_error_of_the_nearest_status_is_the_pattern():
    shown = [tool("GET /a", result={name: "a b"}, status=status) for name, status in (("x", 404), ("y", 500))]
    assert list(json.loads(injected("tool.lost_reply@3", *shown, tool("POST /refunds", {})).body)) == ["y"]


def test_only_an_error_of_the_same_service_is_a_pattern():
    elsewhere = tool("GET https://other.example/a", result={"detail": "a b"}, status=404)
    page = replace(tool("GET /a"), response=Response(502, chunks=(Chunk(b"<html>"),)))
    stripe = tool("GET /v1/a", result={"error": {"message": "a b"}}, status=404, stripe_version="1")
    response = injected("http.status@1,code=503", tool("POST /refunds", {}), elsewhere, page, stripe)
    assert json.loads(response.body) == PLAIN


def test_a_codec_that_words_its_own_errors_keeps_them():
    class Own(PlainHttp):
        def error(self, request, failure):
            return Response(failure.status)

    steps = Play(recording(tool("GET /a", result={"detail": "a b"}, status=404))).baseline.trace.steps
    step = replace(steps[0], decoded=replace(steps[0].decoded, codec=Own()))
    assert Site(step, Surroundings.of(steps, [])).error(Failure(500)) == Response(500)


def test_any_request_and_message_give_an_error_that_parses():
    rng = Random(0)
    signs = ["x-amz-date", "x-amz-target", "x-amz-content-sha256", "stripe-version", "x-goog-api-client"]
    bodies = [
        b"",
        b"\xff",
        b"[]",
        b'[{"jsonrpc":1}]',
        b'{"query":7}',
        b'{"query":"{a}"}',
        b'{"grant_type":"a"}',
    ]
    urls = ["/", "/2013-04-01/a", "/?Action=A&Version=2016-11-15", "/graphql", "http://[", "/?\ud800"]
    for _ in range(500):
        headers = Headers.of((name, "\x00") for name in rng.sample(signs, rng.randrange(3)))
        asked = replace(request("POST /", rng.choice(bodies)), url=rng.choice(urls), headers=headers)
        failure = Failure(rng.randrange(200, 600), message="".join(rng.choices("<&]>\"'\x00\ud800é", k=5)))
        response = PlainHttp().error(asked, failure)
        assert response.status == failure.status
        (ElementTree.fromstring if "xml" in response.headers.media_type else json.loads)(response.body)


def test_any_pattern_keeps_its_members():
    rng = Random(0)
    leaves = [None, True, 404, 1.5, "404", "", "_", "7", "a b", "aB", "A-B", "a/b", "\ud800", [], {}]
    for _ in range(500):
        value = {key: rng.choice(leaves) for key in rng.sample(["code", "message", "retry_after", "x"], 2)}
        pattern = Response.of_json(404, {"error": value})
        assert is_pattern(pattern)
        made = error_like({404: pattern}, Failure(rng.randrange(400, 600), retry_after=rng.choice([None, 1])))
        said = jsonvalue.parse(made.body)["error"]
        assert {key: isinstance(each, str) for key, each in said.items()} == {
            key: isinstance(each, str) for key, each in value.items()
        }
