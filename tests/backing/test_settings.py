"""The settings for services: what is refused, what is advised, and that no stored file brings a command."""

import json
import socket
import struct
from dataclasses import replace

import pytest

from replay import ReplayError
from replay.agent.peers import peer_at
from replay.report.suggestion import settings_text
from replay.runner.backing.outside import servers_among
from replay.settings.recipes import Server, among
from replay.settings.schema import Settings
from replay.store.pins import PinFiles, load_pin
from replay.store.settings import load_settings
from replay.trace.build import build_trace
from replay.traffic.start import Start
from tests.report.campaigns import refund_recording


@pytest.fixture
def read(tmp_path):
    def settings_in(text):
        (tmp_path / "replay.yaml").write_text(text)
        return load_settings(tmp_path / "replay.yaml")

    return settings_in


def suggested(*servers):
    cassette = replace(refund_recording(), start=Start("/shop", servers=servers))
    return settings_text(build_trace(cassette, Settings()), ())


@pytest.mark.parametrize(
    ("services", "words"),
    [
        ("db: {start: run}", "port"),
        ("db: {start: run, port: 70000}", "65535"),
        ("db: {start: ' ', port: 1}", "give a command"),
        ("db: {start: run, prot: 1}", "Did you mean .port"),
        ("my db: {start: run, port: 1}", "cannot name a service"),
        ("{a: {start: run, port: 1}, b: {start: run, port: 1}}", "a and b both have the port 1"),
    ],
)
def test_a_mistake_is_named(read, services, words):
    with pytest.raises(ReplayError, match=words):
        read(f"services:\n  {services}\n")


def test_a_command_pasted_from_a_page_has_plain_spaces(read):
    assert read('services: {db: {start: "run\\u00a0it", port: 1}}').services["db"].start == "run it"


def test_suggested_services_can_be_read_and_a_guess_is_commented_out(read):
    text = suggested("postgres:5432", "postgres:5433", "redis:6379", ":9000")

    ports = {name: each.port for name, each in read(text).services.items()}
    assert ports == {"postgres": 5432, "postgres5433": 5433, "redis": 6379}
    assert read(text.replace("  # ", "  ")).services["server9000"].port == 9000
    assert read(suggested(":9000")).services == {}


def test_a_cassette_gives_only_a_port_and_a_known_kind():
    assert "services" not in suggested("redis:1; touch x", "redis:0", "redis:99999", "touch x:1", "redis:1\n")
    assert "touch" not in suggested("touch:1")


def test_stored_settings_hold_no_command_and_a_pin_with_one_is_refused(read, tmp_path):
    services = {"db": {"start": "PGPASSWORD=hunter2 run", "port": 1}}
    assert "hunter2" not in read(json.dumps({"services": services})).model_dump_json()

    pin = tmp_path / "x.pin.json"
    pin.write_text(json.dumps({"version": 1, "passes": ["recovered"], "settings": {"services": services}}))
    with pytest.raises(ReplayError, match="a pin names no command"):
        load_pin(PinFiles.of(pin))


def test_a_blocked_address_is_a_server_if_it_is_local_or_has_a_databases_port():
    blocked = ["192.0.2.1:443", "192.0.2.1:6379", "[::1]:5544", "127.0.0.1:5544", "db.example"]

    assert among(blocked) == [Server("redis", 6379), Server("", 5544)]


@pytest.mark.parametrize(
    ("family", "rest", "peer"),
    [
        (socket.AF_INET, b"\x15\x38\x7f\0\0\x01", (5432, True)),
        (socket.AF_INET, b"\x15\x38\xc0\0\x02\x01", (5432, False)),
        (socket.AF_INET6, b"\x15\x38" + bytes(19) + b"\x01", (5432, True)),
        (socket.AF_INET6, b"\x15\x38" + bytes(14) + b"\xff\xff\x7f\0\0\x01", (5432, True)),
        (socket.AF_UNIX, b"/run/postgresql/.s.PGSQL.5433\0", (5433, True)),
        (socket.AF_UNIX, b"/run/nscd/socket\0", None),
    ],
)
def test_the_address_of_a_connection_is_read(family, rest, peer):
    assert peer_at(struct.pack("H", family) + rest) == peer


def test_a_server_that_ended_with_the_agent_is_not_missed_and_nor_is_the_proxy():
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    outside, proxy, own = (each.getsockname()[1] for each in listeners)
    with listeners[0], listeners[1]:
        listeners[2].close()
        peers = [(outside, True), (proxy, True), (own, True), (443, False), (5432, False)]

        assert servers_among(peers, proxy) == [Server("", outside), Server("postgres", 5432)]
