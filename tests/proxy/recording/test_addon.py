"""One agent tours every kind of response through the real proxy; each test reads one part of the result."""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

import pytest
from websockets.sync.server import serve

from replay.runner.record import record
from replay.traffic.http import Ending
from replay.traffic.wire.compression import CODINGS, decompress
from tests.proxy.recording.origin import EVENTS, LATE_SECRET, STOP, TEXT_DELTA, Origin
from tests.support.certificates import ca_file

ORDER = "0b9e6c1a-52f4-4d0e-9a77-3c1d8e5f2b60"


def echo(connection):
    for message in connection:
        connection.send(message)


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    with Origin(tls=True) as origin, socket.socket() as closed, serve(echo, "127.0.0.1", 0) as sockets:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        places = [
            origin.url,
            str(closed.getsockname()[1]),
            f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}",
        ]
        command = [sys.executable, str(Path(__file__).with_name("tour.py")), *places, ORDER]
        path = tmp_path_factory.mktemp("tour") / "tour.cassette"
        recording = record(command, path, upstream_ca=ca_file(), stdin=b"typed\n", echo=False)
    assert recording.cassette.outcome.exit_code == 7, recording.cassette.outcome.stderr.decode()
    return recording


@pytest.fixture(scope="module")
def seen(tour):
    return json.loads(tour.cassette.outcome.stdout)


@pytest.fixture
def at(tour):
    def find(part):
        (found,) = [each for each in tour.cassette.exchanges if part in each.request.url]
        return found

    return find


def test_each_event_reaches_the_client_as_it_arrives_and_keeps_its_time(at, seen):
    stream, ack = at("/handshake"), at("/ack")

    assert seen["handshake"] == b"".join(EVENTS).decode()
    assert [chunk.data for chunk in stream.response.chunks] == EVENTS
    first, second, _ = (stream.started + chunk.at for chunk in stream.response.chunks)
    assert first < ack.started < second
    assert stream.response.ending is Ending.COMPLETE


def test_exchanges_are_in_the_order_of_their_requests(tour):
    starts = [exchange.started for exchange in tour.cassette.exchanges]

    assert starts == sorted(starts)
    assert [each.request.path for each in tour.cassette.exchanges[:2]] == ["/handshake", "/ack"]


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compressed_stream_is_passed_on_as_it_is_and_stored_plain(at, seen, coding):
    response = at(f"/coded/{coding}").response

    assert decompress(coding, [bytes.fromhex(seen[coding])]) == [b"".join(EVENTS)]
    assert [chunk.data for chunk in response.chunks] == EVENTS
    assert (response.coding, response.headers.get("content-encoding")) == (coding, "")


def test_a_compressed_request_is_sent_as_it_is_and_stored_plain(at):
    exchange = at("/length/gzip")

    assert exchange.request.body == b"plain words"
    assert int(exchange.response.body) > len(b"plain words")


def test_a_body_that_is_not_in_its_coding_is_kept_unrepaired(at):
    response = at("/mislabelled").response

    assert (response.body, response.headers.get("content-encoding")) == (b"not gzip", "gzip")


def test_a_key_in_a_url_reaches_the_client_and_no_copy_reaches_the_file(tour, at, seen):
    assert seen["search_was_real"]
    assert b"q=a&api_key=" in at("/search").response.body
    assert "CANARY123" not in repr(tour)
    assert os.listdir(tour.path.parent) == ["tour.cassette"]


def test_a_secret_that_is_learned_late_is_removed_from_earlier_exchanges_and_the_output(tour, at):
    placeholder = at("/ok/later").request.headers.get("authorization").removeprefix("Bearer ")

    assert LATE_SECRET not in repr(tour)
    assert at("/hint").response.body.decode() == f"use {placeholder} next time"
    assert f"using {placeholder}" in tour.cassette.outcome.stderr.decode()


@pytest.mark.parametrize(
    ("part", "status", "body", "ending"),
    [
        ("/silent", 0, b"", Ending.STALL),
        ("/stall/0", 200, b"", Ending.STALL),
        ("/stall/1", 200, EVENTS[0], Ending.STALL),
        ("/stall/2", 200, EVENTS[0] + EVENTS[1], Ending.STALL),
        ("?partial", 200, TEXT_DELTA, Ending.STALL),
        ("?whole", 200, TEXT_DELTA + STOP, Ending.COMPLETE),
        ("/drop", 0, b"", Ending.RESET),
        ("/refused", 0, b"", Ending.RESET),
        ("/cut", 200, EVENTS[0], Ending.RESET),
    ],
)
def test_a_response_that_does_not_end_keeps_what_arrived_and_how_it_stopped(at, part, status, body, ending):
    response = at(part).response

    assert (response.status, response.body, response.ending) == (status, body, ending)


def test_the_agent_sees_a_broken_upstream_as_a_broken_connection(seen):
    assert seen["drop"] == seen["refused"] == "RemoteDisconnected"
    assert seen["cut"] == "IncompleteRead"


def test_an_upstream_that_cannot_be_reached_is_named(tour, at):
    address = at("/refused").request.address.netloc

    assert any(warning.startswith(f"Could not connect to {address}") for warning in tour.warnings)


def test_websocket_messages_are_stored_in_order_with_their_direction_and_kind(at):
    exchange = at("/talk")
    text, binary = "h\u00e9llo".encode(), b"\x00\xff"

    assert (exchange.response.status, exchange.response.ending) == (101, Ending.COMPLETE)
    assert [(each.from_client, each.data, each.is_text) for each in exchange.messages] == [
        (True, text, True),
        (False, text, True),
        (True, binary, False),
        (False, binary, False),
    ]
    times = [exchange.response.at, *(each.at for each in exchange.messages)]
    assert times == sorted(times)


def test_only_the_request_of_a_sub_process_has_a_branch(tour):
    branches = {each.request.path: each.branch for each in tour.cassette.exchanges if each.branch}

    assert branches == {"/ok/child": "curl#1"}


def test_the_cassette_holds_the_input_the_time_and_the_ids_that_the_agent_was_given(tour, seen):
    cassette = tour.cassette

    assert (seen["stdin"], cassette.outcome.stdin) == ("typed\n", b"typed\n")
    assert ORDER in cassette.outcome.given
    assert 0 < time.time() - cassette.created < 3600
    assert not cassette.cut
