"""Made-up secrets in the documents where agents meet them, carried in each way that traffic carries text.

In a document, § is the secret and ¤ the secret in base64.
"""

import base64
import json
import string
import uuid
from collections.abc import Iterator
from itertools import pairwise
from random import Random
from typing import NamedTuple

from replay.cassette.redact.redactor import Redactor
from replay.traffic.codecs.decoded import decode
from tests.redact.builders import answered as raw_answer
from tests.redact.builders import post
from tests.support.builders import answered, call, called, model, question, recording, tool, user

_ALNUM = string.ascii_letters + string.digits
_WORDS = ("summer", "dragon", "welcome", "falcon", "orange", "marble", "winter", "copper")


def _of(characters, length, prefix=""):
    return lambda rng: prefix + "".join(rng.choices(characters, k=length))


def _chosen(rng):
    return f"{rng.choice(_WORDS).title()}{rng.randrange(10, 2030)}{rng.choice(['', '!', '#1'])}"


def _card(rng):
    start, length = rng.choice([("4", 16), ("53", 16), ("37", 15), ("6011", 16)])
    body = start + "".join(rng.choices("123456789", k=length - len(start) - 1))
    total = sum(sum(divmod(int(digit) * (2 - at % 2), 10)) for at, digit in enumerate(reversed(body)))
    return f"{body}{-total % 10}"


def _spaced_card(rng):
    digits = _card(rng)
    cuts = (0, 4, 10, 15) if len(digits) == 15 else (0, 4, 8, 12, 16)
    return rng.choice(" -").join(digits[start:end] for start, end in pairwise(cuts))


KEYS = (
    _of("0123456789abcdef", 32),
    _of(_ALNUM, 24),
    _of(_ALNUM, 40),
    lambda rng: base64.urlsafe_b64encode(rng.randbytes(33)).decode(),
)
ANY_KEYS = (
    *KEYS,
    lambda rng: base64.b64encode(rng.randbytes(32)).decode(),
    lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
)
PASSWORDS = (
    _of(_ALNUM, 16),
    _of(_ALNUM, 24),
    _chosen,
    lambda rng: "".join(rng.sample(_WORDS, rng.choice((1, 2)))),
)
PREFIXED = (
    _of(_ALNUM, 48, "sk-" + "proj-"),
    _of(_ALNUM, 36, "gh" + "p_"),
    _of(_ALNUM, 24, "sk_" + "live_"),
    _of(_ALNUM, 40, "lin_" + "api_"),
    _of("0123456789abcdef", 32, "shp" + "at_"),
    _of("0123456789abcdef", 64, "dop_" + "v1_"),
    _of("0123456789abcdef", 32, "da" + "pi"),
    _of(_ALNUM, 43, "dp." + "pt."),
)

DOCUMENTS = {
    "Keys with a prefix, in prose": [
        (PREFIXED, "Try again with § and tell me."),
        (PREFIXED, "name,value\nci,§\n"),
    ],
    "Environment files": [
        (ANY_KEYS, "DEBUG=1\nSTRIPE_KEY=§\nPORT=80\n"),
        (ANY_KEYS, 'export AZURE_OPENAI_KEY="§"\n'),
        (ANY_KEYS, "     7\tGITHUB_PAT=§\n"),
        (ANY_KEYS, "./deploy/.env:3:SECRET_KEY_BASE=§\n"),
        (KEYS, "MAILGUN=§\n"),
        (ANY_KEYS, "FROM python\nENV LICENSE_KEY §\n"),
        (PASSWORDS, "DB_USER=app\nDB_PASS=§\n"),
        (PASSWORDS, "SMTP_PWD='§'\r\n"),
        (PASSWORDS, "environment:\n  - POSTGRES_PASSWORD=§\n"),
    ],
    "Settings files and code": [
        (ANY_KEYS, "stripe:\n  key: §\n"),
        (ANY_KEYS, "datadog:\n  app_key: §\n"),
        (ANY_KEYS, '[service]\nlicense_key = "§"\n'),
        (ANY_KEYS, '{"mailer": {"postmarkKey": "§"}}'),
        (ANY_KEYS, 'const weatherKey = "§";\n'),
        (ANY_KEYS, '<add key="PaymentKey" value="§" />'),
        (ANY_KEYS, "//registry.example/:_authToken=§\n"),
        (PASSWORDS, "database:\n  user: app\n  password: §\n"),
        (PASSWORDS, "[client]\nuser = app\npassword = §\n"),
        (PASSWORDS, "spring.datasource.password=§\n"),
        (PASSWORDS, '{"smtp": {"user": "app", "pass": "§"}}'),
        (PASSWORDS, "define('DB_PASSWORD', '§');\n"),
        (PASSWORDS, "machine git.example login app password §\n"),
        (PASSWORDS, "env:\n  - name: DB_PASSWORD\n    value: §\n"),
        (PASSWORDS, 'connect(host="db", user="app", password="§")\n'),
    ],
    "Connection strings": [
        (PASSWORDS[:2], "postgres://app:§@db:5432/app"),
        (PASSWORDS, "MYSQL_DSN=app:§@tcp(db:3306)/app\n"),
        (PASSWORDS, "Server=db;Database=app;Uid=app;Pwd=§;"),
        (PASSWORDS, "host=db user=app password=§ dbname=app"),
        (PASSWORDS[:2], "jdbc:mysql://db/app?user=app&password=§"),
        (PASSWORDS, "db:5432:app:app:§\n"),
        (ANY_KEYS, "AccountName=shop;AccountKey=§;EndpointSuffix=core.windows.net"),
        (KEYS[:1], "SENTRY_DSN=https://§@o1.ingest.sentry.io/2\n"),
    ],
    "Webhook addresses": [
        (KEYS, "https://discord.com/api/webhooks/123456789012345678/§"),
        (KEYS[1:3], "https://hooks.slack.com/services/T0123ABCD/B0123ABCD/§"),
        (KEYS, "https://maker.ifttt.com/trigger/done/with/key/§"),
        (KEYS, "https://chat.example/hooks/§"),
        (KEYS[:1], "https://shop.webhook.office.com/webhookb2/a@b/IncomingWebhook/§/c"),
    ],
    "Secret stores and Kubernetes": [
        (PASSWORDS, '{"Name": "prod/db", "SecretString": "§"}'),
        (PASSWORDS, r'{"SecretString": "{\"username\":\"app\",\"password\":\"§\"}"}'),
        (PASSWORDS, '{"Parameter": {"Name": "/db", "Type": "SecureString", "Value": "§"}}'),
        (PASSWORDS, '{"name": "projects/1/secrets/db/versions/1", "payload": {"data": "¤"}}'),
        (PASSWORDS, '{"value": "§", "id": "https://shop.vault.azure.net/secrets/db/1"}'),
        (ANY_KEYS, '{"lease_duration": 0, "data": {"data": {"stripe": "§"}, "metadata": {"version": 1}}}'),
        (PASSWORDS, '{"fields": [{"label": "login", "type": "CONCEALED", "value": "§"}]}'),
        (PASSWORDS, '{"db": {"sensitive": true, "type": "string", "value": "§"}}'),
        (ANY_KEYS, '{"kind": "Secret", "apiVersion": "v1", "data": {"stripe": "¤"}}'),
        (PASSWORDS, "apiVersion: v1\ndata:\n  db-password: ¤\nkind: Secret\n"),
    ],
    "Commands": [
        (PASSWORDS, "curl -u app:§ https://shop.example"),
        (ANY_KEYS, "curl -H 'X-Api-Key: §' https://shop.example"),
        (ANY_KEYS, "deploy --token § --yes"),
        (PASSWORDS, "mysql -u app -p§ shop"),
        (PASSWORDS, "docker login -u app -p § registry.example"),
        (PASSWORDS, "PGPASSWORD=§ psql -h db"),
        (PASSWORDS, "CREATE USER app WITH PASSWORD '§';"),
    ],
    "Card numbers": [
        ((_card,), '{"card_number": "§", "exp": "04/29"}'),
        ((_card,), "card[number]=§&card[exp_month]=4"),
        ((_card, _spaced_card), "Please charge my Visa §, thanks."),
        ((_card, _spaced_card), "Ann Lee,§,04/29\n"),
        ((_spaced_card,), "It is §."),
    ],
    "Passwords and keys in sentences and tables": [
        (PASSWORDS, "My password is § if you need it."),
        (ANY_KEYS, "The API key is §."),
        (ANY_KEYS, "Here is the key for staging: §"),
        (PASSWORDS, "Log in as admin / §"),
        (PASSWORDS, "user,password\nann,§\n"),
        (ANY_KEYS, "| service | api key |\n|---|---|\n| mail | § |\n"),
    ],
}


def _as_response(text):
    return recording(raw_answer(post(), text.encode())), lambda clean: clean.exchanges[
        0
    ].response.body.decode()


def _in_json(text):
    return recording(tool("GET /file", result={"text": text})), lambda clean: _result(clean)["text"]


def _in_base64(text):
    cassette = recording(tool("GET /file", result={"content": base64.encodebytes(text.encode()).decode()}))
    return cassette, lambda clean: base64.b64decode(_result(clean)["content"]).decode()


def _result(cassette):
    return json.loads(cassette.exchanges[0].response.body)


def _as_tool_result(text):
    asked = question(user("Go."), called(read := call("read")), answered(read, {"output": text}))

    def back(clean):
        return json.loads(clean.exchanges[0].request.json()["messages"][-1]["content"])["output"]

    return recording(model(asked, "Done.")), back


def _as_streamed_answer(text):
    return recording(model(question(user("Go.")), text)), lambda clean: decode(clean.exchanges[0]).turn.text


def _as_output(text):
    return recording(stdout=text), lambda clean: clean.outcome.stdout.decode()


CARRIERS = (_as_response, _in_json, _in_base64, _as_tool_result, _as_streamed_answer, _as_output)


class Canary(NamedTuple):
    group: str
    document: str
    secret: str
    carrier: str
    is_gone: bool


def tried(seed) -> Iterator[Canary]:
    """Each document with each kind of value, in each carrier. A secret is gone if neither half is left."""
    rng = Random(seed)
    for group, documents in DOCUMENTS.items():
        for makers, document in documents:
            for make, carry in ((make, carry) for make in makers for carry in CARRIERS):
                secret = make(rng)
                encoded = base64.b64encode(secret.encode()).decode()
                cassette, back = carry(document.replace("§", secret).replace("¤", encoded))
                left, written = back(Redactor().cassette(cassette)), encoded if "¤" in document else secret
                halves = written[: len(written) // 2], written[len(written) // 2 :]
                is_gone = not any(half in left and half not in document for half in halves)
                yield Canary(group, document, secret, carry.__name__.lstrip("_"), is_gone)
