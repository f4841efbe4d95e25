"""Traces, as a scripted receiver and a real one get them."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replay.demo.server import Reply, Server
from replay.errors import ReplayError
from replay.staging.control.otlp import TraceExporter
from tests.staging.exported import PARENT, TRACE, export

CHAT = "chat gpt-4o-mini"


def receiver(status=200):
    return Server({"POST *": lambda _: Reply(b"", status)})


def batch(server):
    (request,) = server.requests
    (sent,) = ExportTraceServiceRequest.FromString(request.body).resource_spans
    return sent


def attributes(holder):
    return {each.key: each.value for each in holder.attributes}


@pytest.mark.skipif(not shutil.which("phoenix"), reason="`phoenix` (from arize-phoenix) is not on PATH")
@pytest.mark.skipif(sys.platform != "linux", reason="Phoenix is kept in a network namespace")
@pytest.mark.timeout(1200)
def test_phoenix_stores_a_run_as_one_trace_and_reads_its_model_calls(tmp_path):
    command = [sys.executable, "-m", "tests.staging.exported", shutil.which("phoenix"), tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    (root,) = (span for span in found["spans"] if span["parent_id"] == PARENT)
    calls = sorted((span for span in found["spans"] if span is not root), key=lambda span: span["start_time"])

    assert found["notices"] == []
    assert {span["context"]["trace_id"] for span in found["spans"]} == {TRACE}
    assert (root["name"], root["attributes"]["replay.run.state"]) == ("invoke_agent refund", "completed")
    assert {span["parent_id"] for span in calls} == {root["context"]["span_id"]}
    assert [span["name"] for span in calls] == [CHAT, CHAT, "execute_tool get_order", CHAT]
    assert [span["status_code"] for span in calls] == ["ERROR", "UNSET", "UNSET", "UNSET"]
    assert [event["name"] for span in calls for event in span["events"]] == ["replay.fault"]
    assert [span["span_kind"] for span in (root, *calls)] == ["AGENT", "LLM", "LLM", "TOOL", "LLM"]
    assert calls[1]["attributes"]["llm.token_count.prompt"] == 100


def test_model_calls_use_the_words_of_the_conventions():
    with receiver() as server:
        assert export(server.url) == []
    calls = [attributes(span) for span in batch(server).scope_spans[0].spans if span.name == CHAT]
    reasons = [each["gen_ai.response.finish_reasons"].array_value.values[0] for each in calls[1:]]

    assert [reason.string_value for reason in reasons] == ["tool_call", "stop"]
    assert {each["server.port"].int_value for each in calls} == {443}


def test_a_name_that_is_not_unicode_costs_no_span():
    with receiver() as server:
        assert export(server.url, "m\ud800") == []

    assert [span.name for span in batch(server).scope_spans[0].spans].count("chat m\\ud800") == 3


def test_traces_never_go_through_a_proxy_that_may_be_replay_itself(monkeypatch):
    with receiver() as server, receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        export(server.url)

    assert (len(server.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize(("status", "said"), [(401, "OTEL_EXPORTER_OTLP_HEADERS"), (404, "answered 404")])
def test_a_receiver_that_refuses_is_reported(status, said):
    with receiver(status) as server:
        (notice,) = export(server.url)

    assert said in notice


def test_a_receiver_that_is_down_is_reported():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (notice,) = export(f"http://127.0.0.1:{closed.getsockname()[1]}")

    assert "did not answer" in notice


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"OTEL_SERVICE_NAME": ""}, "replay"),
        ({"OTEL_SERVICE_NAME": "shop"}, "shop"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=shop"}, "shop"),
    ],
)
def test_the_standard_variables_name_the_service_and_carry_the_key(monkeypatch, variables, name):
    for key, value in {**variables, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k"}.items():
        monkeypatch.setenv(key, value)
    with receiver() as server:
        export(server.url)

    assert attributes(batch(server).resource)["service.name"].string_value == name
    assert server.requests[0].headers["x-key"] == "k"


@pytest.mark.parametrize("rest", ["/otel?team=a", "/otel/v1/traces/?team=a"])
def test_an_address_keeps_its_prefix_and_query(rest):
    with receiver() as server:
        export(server.url + rest)

    assert [request.target for request in server.requests] == ["/otel/v1/traces?team=a"]


@pytest.mark.parametrize("address", ["localhost:4318", "http://", "http://localhost:port", "http://[::1"])
def test_what_is_no_address_is_refused_at_the_start(address):
    with pytest.raises(ReplayError, match="no OTLP address"):
        TraceExporter(address, print)
