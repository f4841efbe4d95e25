"""Rules that only one rare spelling depends on."""

import base64
import json
from dataclasses import replace

import pytest

from replay.cassette.redact.places import changed_places
from replay.cassette.redact.redactor import Redactor
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Message
from tests.redact.builders import CANARY, NOISE, OPENAI_KEY, alike, answered, clean, post

FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("https://a.example/?token={}", "swordfish"),
        ("https://a.example/?user%5Bpassword%5D={}", "swordfish"),
        ("https://a.example/?a=1\\u0026password={}", "swordfish"),
        ("https://{}@a.example/", "a1b2c3d4"),
        ("Cookie: theme={}", "dark"),
        ("password: {}", "a1b2c3d4"),
        ("my_token: {}", "a1b2c3d4e5f6"),
        ("password: {}", "aBcDeFgHiJkLmN"),
        ('{{"my_token":"{}"}}', "a1b2c3d4"),
        ("password: {}", "a1b2c3"),
        ('{{"password":"{}","bytes":3}}', "swordfish"),
        ("%3D{}/" + "A" * 9000, OPENAI_KEY),
    ],
    ids=lambda value: str(value)[:32],
)
def test_a_secret_is_replaced(text, secret):
    assert alike(clean(text.format(secret))) == text.format("REDACTED-1")


@pytest.mark.parametrize(
    "text",
    [
        "password: a1b2c",
        "my_token: a1b2c3d4e5f",
        "password: getPasswordFromTheKeychain",
        '{"password":"String"}',
        '{"password":"cut short\nand other text',
        "a my_secret>b1b2c3d4e5</p>",
        "https://a1b2c3d4e5:REDACTED-1@a.example/",
        "see https://maps.googleapis.com/x?key=short",
    ],
)
def test_what_only_resembles_one_stays(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("authorization", f"Splunk {CANARY}", "Splunk REDACTED-1"),
        ("authorization", "Bearer", "Bearer"),
        ("x_ratelimit_remaining_token", "a1b2c3d4e5", "a1b2c3d4e5"),
        ("access_control_allow_credentials", "true", "true"),
    ],
)
def test_a_header_keeps_what_is_no_secret(name, value, expected):
    assert [value for _, value in Redactor().request(post(**{name: value})).headers] == [expected]


@pytest.mark.parametrize(
    ("first", "secret"),
    [
        (post(authorization="Basic " + base64.b64encode(b"key-1a2b3c4d:").decode()), "key-1a2b3c4d"),
        (post(cookie="session=a1b2%2Bc3d4%3D"), "a1b2+c3d4="),
        (post(json.dumps({"password": 'a1b2"c3d4/é'})), 'a1b2"c3d4/é'),
        (post("signature=a1b2c3d4e5", content_type=FORM), "a1b2c3d4e5"),
    ],
)
def test_a_secret_is_learned_as_it_reads_when_decoded(first, secret):
    redactor = Redactor()
    redactor.request(first)

    assert redactor.request(post(f"it is {secret}")).body.startswith(b"it is REDACTED-")


def test_a_code_is_a_secret_only_in_a_grant():
    coupon = post(f"code={NOISE[:12]}", content_type=FORM)

    assert Redactor().request(coupon) == coupon


@pytest.mark.parametrize(
    "text", ["https://ann@shop.example/", "write to @shop.example", "ann %40shop.example"]
)
def test_an_address_needs_a_name_of_its_own(text):
    assert clean(text, salt="a") == text


def test_binary_data_gets_no_stand_ins():
    assert clean("\0ann@shop.example", salt="a") == "\0ann@shop.example"


def test_a_changed_websocket_message_is_named_by_its_number():
    messages = Message(True, b"hello"), Message(False, OPENAI_KEY.encode())
    before = Cassette((replace(answered(post()), messages=messages),))

    assert list(changed_places(before, Redactor().cassette(before))) == ["exchange 1: WebSocket message 2"]


def test_a_changed_header_is_named_but_not_the_length_that_follows_a_body():
    body = f"key {OPENAI_KEY}"
    before = Cassette((answered(post(body, X_Api_Key=CANARY, Content_Length=str(len(body)))),))

    assert list(changed_places(before, Redactor().cassette(before))) == [
        "exchange 1: request body",
        "exchange 1: request header X-Api-Key",
    ]


@pytest.mark.parametrize(
    ("value", "is_sought"),
    [(NOISE[:20], True), ("eu-west", False), (f"https://a.example/{NOISE[:20]}", False)],
)
def test_the_value_of_a_cookie_with_any_name_is_sought_elsewhere_if_it_looks_generated(value, is_sought):
    redactor = Redactor()
    redactor.request(post(cookie=f"pref={value}"))

    assert (value.encode() not in redactor.request(post(f"it is {value}")).body) is is_sought


def test_a_signature_is_sought_elsewhere_without_the_rest_of_its_header():
    redactor = Redactor()
    redactor.request(post(authorization=f"AWS4-HMAC-SHA256 SignedHeaders=host, Signature={NOISE[:24]}"))

    assert redactor.request(post(f"it is {NOISE[:24]}")).body.startswith(b"it is REDACTED-")


@pytest.mark.parametrize("lead", ["", "\n", "  "])
def test_json_that_is_labelled_as_a_form_is_read_as_json(lead):
    sent = post(lead + '{"link":"a?b=1&password=swordfish","n":1}', content_type=FORM)

    assert json.loads(Redactor().request(sent).body) == {"link": "a?b=1&password=REDACTED-1", "n": 1}
