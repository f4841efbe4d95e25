"""A run to export, and, as a program, its way into Arize Phoenix and out again."""

import json
import os
import subprocess
import sys
import time
from urllib.request import urlopen

from replay.agent import namespace
from replay.settings.schema import Settings
from replay.staging.control.otlp import TraceExporter
from replay.staging.runs import RunTags, summarise
from replay.trace.build import build_trace
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
_PHOENIX = "http://127.0.0.1:6006"


def export(endpoint, model_name="gpt-4o-mini"):
    """Sends a run whose first model call meets a fault. Gives the exporter's notices."""
    task, lookup = user("Where is order 1?"), call("get_order", order_id="1")
    first = model(question(task, model=model_name), "", lookup)
    order = tool("GET /orders/1", result={"state": "sent"})
    history = (task, called(lookup), answered(lookup, {"state": "sent"}))
    last = model(question(*history, model=model_name), "On its way.")
    play = Play(recording(first, order, last), "model.503@model:1").send_all(first, first, order, last)
    trace = build_trace(play.session.cassette(None), Settings())
    tags = RunTags("run-1", "refund", "acme", f"00-{TRACE}-{PARENT}-01")
    notices = []
    exporter = TraceExporter(endpoint, notices.append)
    exporter.export(summarise(tags, trace, over=True), trace)
    exporter.close()
    return notices


def _eventually(path, is_ready, server):
    deadline = time.monotonic() + 540
    while time.monotonic() < deadline and server.poll() is None:
        try:
            with urlopen(_PHOENIX + path, timeout=20) as response:
                if is_ready(data := json.load(response)["data"]):
                    return data
        except OSError:
            pass
        time.sleep(0.2)
    sys.exit(f"Phoenix never answered {path} as expected.")


def _visit_phoenix(program, folder):
    # Its gRPC port cannot be kept to loopback, so it gets a network that has nothing else.
    namespace.enter()
    settings = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_WORKING_DIR": folder,
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    with subprocess.Popen([program, "serve"], env=os.environ | settings, stdout=sys.stderr) as server:
        try:
            _eventually("/v1/projects", bool, server)
            notices = export(_PHOENIX)
            spans = _eventually("/v1/projects/default/spans", lambda found: len(found) >= 5, server)
            print(json.dumps({"notices": notices, "spans": spans}))
        finally:
            server.kill()


if __name__ == "__main__":
    _visit_phoenix(*sys.argv[1:])
