import gc
import sys
import uuid

import pytest

from replay.faults.mutation.spec import parse_spec
from replay.runner.proxy.server.connection import Peer
from replay.settings.schema import Settings
from replay.staging.control.access import Access
from replay.staging.control.messages import FaultOrder
from replay.staging.serving.recordings import Recording
from replay.staging.serving.responder import Responder, ServePlan
from replay.traffic.http import Headers, Request
from tests.support.builders import recording, tool

JOB = str(uuid.uuid4())


def responder_for(*faults):
    cassette = recording(tool(f"GET /jobs/{JOB}", result={"job": JOB}))
    recordings = [Recording("jobs", cassette, Settings(), 0)]
    return Responder(recordings, [parse_spec(each) for each in faults], ServePlan(Access()))


@pytest.mark.slow
def test_unnamed_clients_get_their_own_ids_and_leave_nothing_behind():
    responder = responder_for()

    def blocks_after(requests):
        for _ in range(requests):
            job = str(uuid.uuid4())
            assert job.encode() in responder.respond(Request("GET", f"/jobs/{job}"), Peer(0)).body
        gc.collect()
        return sys.getallocatedblocks()

    warm = blocks_after(1000)
    assert blocks_after(1000) - warm < 500


def test_a_fault_that_fires_by_chance_strikes_some_runs_and_not_others():
    responder = responder_for("http.status@1,code=503,p=0.5")
    requests = (Request("GET", f"/jobs/{JOB}", Headers.of([("Replay-Run", str(n))])) for n in range(40))

    assert 10 <= sum(responder.respond(request, Peer(0)).status == 503 for request in requests) <= 30


@pytest.mark.parametrize(
    ("host", "status"), [("https://shop.example/", 503), ("shop.example:443", 503), ("shop.example:80", 200)]
)
def test_a_fault_is_narrowed_to_hosts_as_on_the_live_proxy(host, status):
    responder = responder_for()
    responder.active_faults.add(FaultOrder(spec="http.status@1,code=503", hosts=[host]))

    assert responder.respond(Request("GET", f"https://shop.example/jobs/{JOB}"), Peer(0)).status == status
