"""Where a secret ends and ordinary text begins, in the rarer ways to write one."""

import json
import random
from urllib.parse import quote_plus

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.cassette.redact.spans import difference, spliced
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.decoded import decode
from replay.traffic.edit import Edit
from replay.traffic.http import Request
from tests.redact.builders import CANARY, CHAT, NOISE, OPENAI_KEY, answered, clean, post, sse

FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DB_PASSWORD=swordfish", "DB_PASSWORD=REDACTED-1"),
        ('DB_PASSWORD="swordfish"', 'DB_PASSWORD="REDACTED-1"'),
        ("connect(password=swordfish)", None),
        ("DB_PASSWORD: swordfish", None),
        ("MY_TOKEN=swordfish", None),
    ],
)
def test_a_plain_word_is_a_secret_only_as_the_value_of_a_variable(text, expected):
    assert clean(text) == (expected or text)


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example/?key=" + "internationalization" * 2,
        '{"token":"table 12, seat 4"}',
        '{"arguments":"{\\"password\\":\\"',
        "A" * 9000 + "/" + OPENAI_KEY,
        "/" * 6 + OPENAI_KEY + "/" + "A" * 9000,
    ],
    ids=lambda text: text[:24],
)
def test_words_and_encoded_data_are_left(text):
    assert clean(text) == text


def test_a_string_that_is_cut_short_loses_its_secret_only_if_its_end_is_plain():
    assert clean('{"password":"swordf') == '{"password":"REDACTED-1'
    assert clean('say \\"password\\":\\"then some prose') == 'say \\"password\\":\\"then some prose'


def test_a_key_is_found_deep_in_a_path():
    assert clean(f"https://a.example/v1/keys/{OPENAI_KEY}") == "https://a.example/v1/keys/REDACTED-1"


def test_a_name_at_the_very_start_of_a_text_is_read_whole():
    assert clean(f"password: {CANARY}") == "password: REDACTED-1"


def test_json_that_is_labelled_as_a_form_is_read_as_json():
    body = json.dumps({"url": f"https://a.example/?token={CANARY}", "n": 1})

    assert Redactor().request(post(body, content_type=FORM)).body.decode() == body.replace(
        CANARY, "REDACTED-1"
    )


def test_a_form_value_is_learned_with_its_spaces():
    redactor, secret = Redactor(), f"open {CANARY[:6]} 77"
    redactor.request(post(f"password={quote_plus(secret)}", content_type=FORM))

    assert redactor.request(post(f"it is {secret}")).body.startswith(b"it is REDACTED-")


@pytest.mark.parametrize(("name", "is_secret"), [("VAULT_CLIENT_TOKEN", True), ("NEXT_PAGE_TOKEN", False)])
def test_a_variable_holds_a_secret_unless_its_token_marks_a_place(name, is_secret):
    assert clean(CANARY, {name: CANARY}) == ("REDACTED-1" if is_secret else CANARY)


def test_an_address_gets_one_stand_in_in_any_letter_case():
    assert clean("Ann@Shop.EXAMPLE", salt="a") == clean("ann@shop.example", salt="a") != "ann@shop.example"


def test_a_split_secret_is_gone_from_events_that_span_several_data_lines():
    events = ({"choices": [{"index": 0, "delta": {"content": part}}]} for part in (CANARY[:7], CANARY[7:]))
    body = sse(events).replace(b'{"choices": ', b'{"choices":\ndata: ')
    exchange = answered(post('{"stream":true}', CHAT), body, content_type="text/event-stream")

    assert decode(Redactor({"API_KEY": CANARY}).exchange(exchange)).turn.text == "REDACTED-1"


def test_a_word_that_the_model_says_stays_in_an_edit_as_it_does_in_the_recording():
    answer = {"choices": [{"message": {"content": '{"password":"swordfish"}'}}]}
    said = answered(post("{}", CHAT), json.dumps(answer).encode())

    cleaned = Redactor().cassette(Cassette((said,), edits=(Edit(1, (), "", said.response),)))

    assert cleaned.edits[0].response == cleaned.exchanges[0].response == said.response


def test_a_difference_is_the_shortest_span_that_is_not_empty():
    rng = random.Random(0)
    for _ in range(300):
        old, new = (bytes(rng.choices(b"ab", k=rng.randint(1, 5))) for _ in range(2))

        spans = difference(old, new, 0)

        assert spliced(old, spans) == new
        assert all(span.start < span.end for span in spans)
    assert difference(b"abc", b"aXc", 10) == [(11, 12, b"X")]


def test_a_private_key_gets_one_placeholder_however_it_is_escaped():
    key = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", NOISE[:64], "-----END " + "PRIVATE KEY-----"])

    assert clean(f"{json.dumps(key)} {key}") == '"REDACTED-1" REDACTED-1'


def test_a_template_in_a_url_is_left():
    text = "Open https://a.example/?api_key=${API_KEY} and wait."

    assert clean(text) == text


def test_a_parameter_is_learned_without_the_escapes_of_the_json_around_it():
    text = f'["https://a.example/?api_key={CANARY}\\/7", "{CANARY}/7"]'

    assert clean(text) == '["https://a.example/?api_key=REDACTED-1", "REDACTED-1"]'


def test_only_the_length_header_follows_the_body():
    body = f'{{"password":"{CANARY}"}}'

    cleaned = Redactor().request(post(body, Content_Length=str(len(body)), x_retry_count="40"))

    assert list(cleaned.headers) == [("Content-Length", str(len(cleaned.body))), ("x-retry-count", "40")]


@pytest.mark.parametrize(("backslashes", "is_found"), [(0, True), (1, False), (2, True)])
def test_a_learned_value_is_found_unless_its_first_letter_ends_an_escape(backslashes, is_found):
    lead, secret = "a" + "\\" * backslashes, "n" + CANARY

    assert clean(lead + secret, {"API_KEY": secret}) == lead + ("REDACTED-1" if is_found else secret)


def test_a_part_with_a_plain_name_is_left():
    body = '--b\r\nContent-Disposition: form-data; name="note"\r\n\r\nhello\r\n--b--\r\n'

    assert clean(body) == body


def test_a_git_remote_is_no_address():
    assert clean("clone git@code.example:a/b.git", salt="a") == "clone git@code.example:a/b.git"


def test_a_value_is_learned_as_xml_writes_it_with_its_quotes_left_alone():
    assert clean(f"<a>{CANARY}&amp;it's</a>", {"API_KEY": f"{CANARY}&it's"}) == "<a>REDACTED-1</a>"


def test_a_backslash_in_a_form_is_part_of_the_value():
    redactor, secret = Redactor(), f"{CANARY}\\7"
    redactor.request(post(f"password={secret}", content_type=FORM))

    assert redactor.request(post(f"it is {secret}")).body == b"it is REDACTED-1"


def test_a_telegram_token_is_taken_out_of_the_path():
    url = "https://api.telegram.org/bot123456789:{}/sendMessage"
    sent = Request("POST", url.format("AAH" + "dqTcvCH1vGWJxfSeofSAs0K5PALDsaw1"))

    assert Redactor().request(sent).url == url.format("REDACTED-1")
