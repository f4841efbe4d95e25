import base64
import gzip
import json
from urllib.parse import quote, quote_plus

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.edit import Edit
from replay.traffic.exchange import Difference, Exchange, Label, Served
from replay.traffic.http import Response
from tests.redact.builders import CANARY, NOISE, OPENAI_KEY, alike, answered, clean, post

FORM = "application/x-www-form-urlencoded"
PEM = (
    "-----BEGIN RSA "
    + f"PRIVATE KEY-----\n{NOISE[:64]}\nab+/{NOISE[:9]}==\n-----END RSA "
    + "PRIVATE KEY-----"
)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("Authorization", "Bearer test", "Bearer REDACTED-1"),
        ("Authorization", CANARY, "REDACTED-1"),
        ("Authorization", "AWS4-HMAC-SHA256 Credential=a/b, Signature=ff", "AWS4-HMAC-SHA256 REDACTED-1"),
        ("x-goog-api-key", "ollama", "REDACTED-1"),
        ("X-Amz-Security-Token", CANARY, "REDACTED-1"),
        ("Cookie", 'sid=abc; empty=; pref={"a":"b"}', "sid=REDACTED-1; empty=; pref=REDACTED-2"),
        (
            "Set-Cookie",
            'a="x"; Expires=Wed, 21 Oct; Path=/, b=y',
            'a="REDACTED-1"; Expires=Wed, 21 Oct; Path=/, b=REDACTED-2',
        ),
        (
            "Location",
            "https://a.example/?access_token=abc&x=1",
            "https://a.example/?access_token=REDACTED-1&x=1",
        ),
        *[(name, CANARY, CANARY) for name in ("Idempotency-Key", "Mcp-Session-Id", "Sec-WebSocket-Key")],
        *[(name, CANARY, CANARY) for name in ("x-ms-continuation-token", "x-ratelimit-remaining-tokens")],
    ],
)
def test_a_header_loses_its_credential_and_keeps_the_rest(name, value, expected):
    once = Redactor().request(post(**{name: value}))
    assert once.headers.get(name) == expected
    assert Redactor().request(once) == once


@pytest.mark.parametrize(
    "template",
    [
        "https://bob:§@db.example/x",
        "https://§@github.example/x",
        "https://a.example/?q=a&api_key=§#top",
        "https://a.example/?user%5Bpassword%5D=§&q=1",
        "https://generativelanguage.googleapis.com/v1/models?key=§",
        "https://b.s3.example/k?X-Amz-Expires=60&X-Amz-Signature=§",
        "https://storage.example/k?X-Goog-Credential=§&X-Goog-Date=1",
        "https://a.blob.example/k?sv=2024&sig=§&sp=r",
        "https://a.example/?next=https%3A%2F%2Fb.example%2F%3Ftoken%3D§",
    ],
)
def test_a_url_loses_only_its_secret(template):
    request = Redactor().request(post(url=template.replace("§", CANARY)))
    assert request.url == template.replace("§", "REDACTED-1")


@pytest.mark.parametrize(
    "template",
    [
        '{ "password" : "§",\n "n": 1.50}',
        '{"clientSecret":"§","token_type":"Bearer"}',
        '{"token":"§"}',
        '{"api_keys":["§", "§"],"tags":["a"]}',
        '{"headers":{"Authorization":"Bearer §"}}',
        json.dumps(
            {
                "content": json.dumps(
                    {"result": json.dumps({"refresh_token": "§"}, indent=1, ensure_ascii=False)},
                    ensure_ascii=False,
                )
            },
            ensure_ascii=False,
        ),
        '{"url":"https://a.example/?a=1\\u0026token=§"}',
        '{"cut":1,"password":"§',
        "{'user': 'bob', 'password': '§'}",
        "<Credentials><SessionToken>§</SessionToken></Credentials>",
        "HOME=/home/bob\nDB_PASSWORD=§\n",
        "> Authorization: Bearer §\r\n",
        "See https://a.example/?token=§.",
        '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n§\r\n--b--\r\n',
    ],
)
def test_a_named_value_is_replaced_and_no_other_byte_moves(template):
    expected = template.replace("§", "REDACTED-1")
    assert alike(clean(template.replace("§", CANARY))) == expected
    assert clean(expected) == expected


def test_a_form_loses_its_secrets():
    form = "client_secret=a%26b&grant_type=authorization_code&code=xyz&signature=Best+wishes"
    assert Redactor().request(post(form, content_type=FORM)).body == (
        b"client_secret=REDACTED-1&grant_type=authorization_code&code=REDACTED-2&signature=Best+wishes"
    )


def test_a_numeric_password_stays_a_number():
    assert clean('{"password": 482913, "secret": true}') == '{"password": 0, "secret": true}'


@pytest.mark.parametrize(
    "key",
    [
        OPENAI_KEY,
        "sk-" + "ant-api03-" + NOISE,
        "AI" + "za" + NOISE[:35],
        "AK" + "IA" + NOISE[:16].upper(),
        "gh" + "p_" + NOISE[:36],
        "xo" + "xb-1234-" + NOISE[:24],
        "sk_" + "live_" + NOISE[:24],
        "ey" + f"J{NOISE[:17]}.ey" + f"J{NOISE[:30]}.{NOISE[:43]}",
        PEM,
    ],
    ids=lambda key: key[:5],
)
def test_a_well_known_key_is_found_under_any_name(key):
    assert clean(f"use {key}.") == "use REDACTED-1."
    assert json.loads(clean(json.dumps({"note": f"use\n{key}"}))) == {"note": "use\nREDACTED-1"}


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens":5000,"prompt_tokens":12345,"token_type":"Bearer"}',
        '{"token":"Base64Encoder2","logprob":-0.1,"top":[{"token":" the"}]}',
        '{"properties":{"password":{"type":"string"}},"required":["password"]}',
        *[
            json.dumps({name: NOISE[:40]})
            for name in (
                *("idempotency_key", "ClientToken", "nextPageToken", "next_token", "progressToken", "key"),
                *("signature", "thoughtSignature", "encrypted_content", "code", "ContinuationToken"),
            )
        ],
        '{"authorization":"approved","cookie":"chocolate chip"}',
        '{"arguments":"{\\"password\\":","id":"a"}',
        '["Enter \'password\':","Password:","API_KEY=","x"]',
        'client = OpenAI(api_key=os.environ["KEY"], token=token)  # password: required',
        "https://a.example/?key=invoices/2024.pdf&code=SAVE20&page_token=" + NOISE,
        "https://<AWS_REGION>.example/?api_key=FILTERED&token=DUMMY&sig=%3CSIG%3E",
        '{"password":"**REDACTED**","note":"**REDACTED**"}',
        "task-" + NOISE + " sk-learn-is-a-library-for-python ssh://git@host.example",
    ],
)
def test_what_only_resembles_a_secret_is_left(text):
    assert clean(text) == text


def test_only_distinctive_values_of_secret_named_variables_are_hunted():
    plain = ("PWD", "SSH_AUTH_SOCK", "API_KEY_FILE", "TOKEN_URL", "SECRET_PATH", "TOKENIZERS_PARALLELISM")
    environment = {name: f"{name}-Value42" for name in plain} | {
        "OPENAI_API_KEY": "ollama",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/bob/key1.json",
    }
    prose = " ".join(environment.values())
    assert clean(prose, environment) == prose
    assert clean(f"is {CANARY}", {"ACME_TOKEN": CANARY}) == "is REDACTED-1"
    assert clean(f"is {CANARY}", {"DATABASE_URL": f"postgres://bob:{CANARY}@db/x"}) == "is REDACTED-1"


def test_a_word_used_as_a_credential_is_not_hunted():
    request = Redactor().request(
        post("a test, not-needed", authorization="Bearer test", api_key="not-needed")
    )
    assert request.body == b"a test, not-needed"


@pytest.mark.parametrize("others", [0, 50])
@pytest.mark.parametrize("padding", range(4))
def test_a_learned_value_is_found_in_every_spelling(others, padding):
    secret = 'p4/ss+w "ö&rd=77'
    environment = {f"KEY_{n}": f"{CANARY}{n}" for n in range(others)} | {"DB_PASSWORD": secret}
    escaped = json.dumps(secret)[1:-1]
    spellings = [
        secret,
        quote(secret),
        quote_plus(secret),
        escaped,
        escaped.replace("/", "\\/"),
        json.dumps(escaped)[1:-1],
    ]
    text = " " * padding + " ".join(spellings)
    assert clean(text, environment).split() == ["REDACTED-1"] * 6


def test_basic_credentials_are_decoded_and_learned():
    basic = "Basic " + base64.b64encode(f"bob:{CANARY}".encode()).decode()
    request = Redactor().request(post(f"bob says {CANARY}", authorization=basic))
    assert (request.headers.get("authorization"), request.body) == (
        "Basic REDACTED-1",
        b"bob says REDACTED-2",
    )


def test_a_secret_filtered_from_a_url_survives_in_no_copy_and_another_key_gives_the_same_request():
    url = "https://a.example/search?q=a&api_key=CANARY123"
    exchange = Redactor().exchange(answered(post(url=url), json.dumps([quote(url, "")]).encode(), link=url))
    assert "CANARY" not in repr(exchange)
    assert Redactor().request(post(url=url.replace("CANARY123", "dummy"))) == exchange.request


def test_a_secret_with_quotes_in_it_never_matches_the_syntax_of_json():
    environment = {"A_KEY": f'"{CANARY}"', "B_KEY": 'abc1","def2'}
    assert clean(f'["{CANARY}","abc1","def2"]', environment) == '["REDACTED-1","abc1","def2"]'
    assert json.loads(clean(json.dumps(f'{CANARY}"'), {"A_KEY": CANARY + "\\"})) == 'REDACTED-1"'


def test_a_number_in_use_is_not_given_to_a_new_secret():
    assert clean('{"password":"x","a":"REDACTED-1","secret":"y","passwd":"x"}') == (
        '{"password":"REDACTED-2","a":"REDACTED-1","secret":"REDACTED-3","passwd":"REDACTED-2"}'
    )


def test_a_gzip_file_is_cleaned_and_left_alone_when_clean():
    dirty, fine = gzip.compress(OPENAI_KEY.encode()), gzip.compress(b"fine")
    exchange = Redactor().exchange(answered(post(fine), dirty[:2], dirty[2:], content_length=str(len(dirty))))
    assert exchange.request.body == fine
    assert gzip.decompress(exchange.response.body) == b"REDACTED-1"
    assert exchange.response.headers.get("content-length") == str(len(exchange.response.body))


def test_a_cassette_is_cleaned_everywhere_with_what_its_last_exchange_gives_away():
    data = CANARY.encode()
    served = Served(
        Label.ALIGNED,
        differences=(Difference("$.note", None, f'"{CANARY}"'), Difference("$.password", '"pw"', "1")),
    )
    first = Exchange(post(CANARY), Response.of_json(200, CANARY), served=served)
    edit = Edit(1, (f"set,value={CANARY}",), CANARY, Response.of_json(200, CANARY))
    cassette = Cassette(
        (first, answered(post(x_api_key=CANARY))), Outcome(0, data, data, data, given=(CANARY,)), (edit,)
    )
    cleaned = Redactor(salt="s").cassette(cassette)
    assert repr(cleaned).count("REDACTED-1") == repr(cassette).count(CANARY) == 11
    assert cleaned.exchanges[0].served.differences[1] == Difference("$.password", '"REDACTED-2"', "1")
    assert cleaned.salt == "s"


@pytest.mark.parametrize(
    "unit",
    [
        *(
            "?token=",
            "?sig=",
            "token=",
            '"token":"',
            '\\"token\\":\\"',
            "'secret':'",
            "cookie: a=",
            "\\",
            "://a:",
            "@a.",
        ),
        *(
            "eyJaaaaaaaaa.",
            "sk-",
            "-----BEGIN " + "PRIVATE KEY-----\n",
            "+1 ",
            "%40",
            '--;name="',
            "token: ",
            "A",
        ),
        *("token:a", "?token=<", '"cookie":"a=,', "?token=.", 'token="a'),
    ],
)
@pytest.mark.timeout(20)
def test_hostile_repetition_is_read_through(unit):
    text = unit * (40_000 // len(unit)) + " " + OPENAI_KEY
    assert OPENAI_KEY not in clean(text, salt="s")
