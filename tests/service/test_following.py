"""A later request uses the ids that this run's service made up."""

from dataclasses import replace

from replay.playback.inbound import Following, lacking_secrets
from replay.trace.responses import response_lines
from replay.traffic.exchange import Label, Served
from tests.service.building import events, reply, service, visit
from tests.support.builders import tool


def followed(told, now, line, body=None, calls=(), **headers):
    first, second = (
        visit("POST /start", told, {"order": "A-1001-77"}),
        visit(line, reply({}), body, **headers),
    )
    following = Following(service(calls, first, second), {})
    differences = following.note(1, now)
    shown = response_lines(replace(first, response=now, served=Served(Label.EXACT, 1, differences)))
    return following.request(second.request), shown == response_lines(first)


def test_an_id_is_followed_into_the_path_the_query_a_header_and_the_body():
    old, new = "conv_a81f3k9d", "conv_zz7c1m20"

    sent, reads_alike = followed(
        reply({"conversation": old}),
        reply({"conversation": new}),
        f"POST /c/{old}?c={old}",
        {"c": old},
        x_c=old,
    )

    assert sent.url.endswith(f"/c/{new}?c={new}") and sent.headers.get("x-c") == new
    assert sent.json() == {"c": new} and reads_alike


def test_a_serial_number_is_followed_only_where_an_id_stands():
    sent, reads_alike = followed(
        reply({"id": 7, "count": 8}),
        reply({"id": 8, "count": 8}),
        "POST /c/7?n=7&chat_id=7",
        {"chatId": 7, "amount": 7},
    )

    assert sent.url.endswith("/c/8?n=7&chat_id=8")
    assert sent.json() == {"chatId": 8, "amount": 7} and reads_alike


def test_ids_come_from_streams_addresses_and_cookies():
    def told(run, job, cookie):
        headers = reply({}, location=f"/jobs/{job}", set_cookie=f"sid={cookie}; Path=/").headers
        return replace(
            events({"type": "start", "run_id": run}, {"type": "delta", "text": "Hi"}), headers=headers
        )

    old, new = told("run_11111111", "3", "REDACTED-2"), told("run_22222222", "4", "a/b==")

    sent, _ = followed(old, new, "GET /jobs/3/run_11111111", cookie="sid=REDACTED-2")

    assert (sent.path, sent.headers.get("cookie")) == ("/jobs/4/run_22222222", "sid=a/b==")


def test_what_the_client_brought_and_plain_words_stay():
    old, new = {"order": "A-1001-77", "state": "approved"}, {"order": "A-9999-77", "state": "rejected"}

    sent, reads_alike = followed(reply(old), reply(new), "POST /next", old)

    assert sent.json() == old and not reads_alike


def test_an_upstreams_id_is_followed_but_still_judged():
    calls = [tool("POST /refunds", {}, {"id": "re_12345678"})]

    sent, reads_alike = followed(
        reply({"id": "re_12345678"}), reply({"id": "re_00000000"}), "GET /re_12345678", calls=calls
    )

    assert sent.path == "/re_00000000" and not reads_alike


def test_secrets_come_back_from_the_environment():
    asked = visit("POST /chat", reply({}), {"password": "REDACTED-12"}, authorization="Bearer REDACTED-1")
    cassette = service([], asked)
    cassette = replace(cassette, outcome=replace(cassette.outcome, variables=("REDACTED-1=APP_TOKEN",)))

    half = Following(cassette, {"APP_TOKEN": "dummy"}).request(asked.request)
    whole = Following(cassette, {"APP_TOKEN": "dummy", "REPLAY_SECRET_12": 'a"b'}).request(asked.request)

    assert half.headers.get("authorization") == "Bearer dummy" and lacking_secrets(half) == [
        "REPLAY_SECRET_12"
    ]
    assert whole.json() == {"password": 'a"b'}
