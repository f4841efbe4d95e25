import base64
import json
from pathlib import Path

import pytest

from replay.demo.server import Reply, Server
from replay.runner.http_client import NoAnswer, TimedOut, Unsendable, send
from replay.staging.control.client import ControlClient
from replay.staging.experiments.plan import load_plan
from replay.staging.experiments.webhook import Webhook
from replay.staging.outbound import Address
from replay.traffic.http import Headers, Request
from tests.proxy.recording.origin import Origin

EXPERIMENT = load_plan(Path(__file__).with_name("samples") / "v1.experiment.yaml").experiment


@pytest.fixture(scope="module")
def origin():
    with Origin() as server:
        yield server


def troubles_at(url):
    webhook = Webhook(EXPERIMENT.model_copy(update={"notify": url}))
    webhook.send("start", "")
    return webhook.troubles


@pytest.mark.parametrize("url", ["", "ftp://a", "http://", "http://a:b", "http://[", "http://a b"])
def test_what_is_no_address(url):
    assert Address.of(url) is None


def test_a_whole_answer_gives_its_status_and_body(origin):
    response = send(Request("POST", f"{origin.url}/echo", body=b"hi"), 20, largest=2)

    assert (response.status, response.body) == (200, b"hi")


@pytest.mark.parametrize(
    ("target", "value", "timeout", "kind"),
    [
        ("/drop", "", 20, NoAnswer),
        ("/cut", "", 20, NoAnswer),
        ("/stall/1", "", 0.05, TimedOut),
        ("/ok", "a\r\nb: c", 20, Unsendable),
    ],
)
def test_any_other_says_why(origin, target, value, timeout, kind):
    with pytest.raises(NoAnswer) as caught:
        send(Request("GET", origin.url + target, Headers.of([("X", value)])), timeout)

    assert caught.type is kind


def test_a_webhook_goes_through_the_users_proxy_and_its_address_is_never_shown(origin, monkeypatch):
    monkeypatch.setenv("http_proxy", origin.url.replace("//", "//me:p%40ss@"))
    monkeypatch.setenv("https_proxy", origin.url)

    assert troubles_at("http://127.0.0.1:1/ok?key=1") == ()
    assert troubles_at("http://127.0.0.1:1/denied/secret") == (
        "The webhook did not hear of the start (status 401).",
    )
    (refused,) = troubles_at("https://127.0.0.1:1/secret")
    assert refused.startswith("The webhook did not hear of the start (") and "secret" not in refused

    plain, _, tunnel = origin.seen[-3:]
    assert (plain[:2], tunnel[:2]) == (("POST", "http://127.0.0.1:1/ok?key=1"), ("CONNECT", "127.0.0.1:1"))
    assert plain[2]["proxy-authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_the_control_client_heeds_no_proxy_and_passes_over_a_newer_servers_keys(origin, monkeypatch):
    monkeypatch.setenv("http_proxy", origin.url)
    order = {"spec": "model.503", "added": 1}
    fault = {"id": 1, "order": order, "source": "api", "state": "active", "firings": 2, "seconds_left": 3}

    with Server(
        {"DELETE /api/faults/1": lambda _: Reply(json.dumps({**fault, "added": 1}).encode())}
    ) as newer:
        assert ControlClient(newer.url).remove(1).firings == 2
