import base64
import json
from collections import Counter
from random import Random

import pytest

from replay.cassette.redact.formats import formats
from replay.cassette.redact.search import Search
from tests.redact.builders import NOISE, clean
from tests.redact.canaries import DOCUMENTS, tried


@pytest.mark.slow
def test_recall_stays_at_what_the_manual_gives():
    total, gone = Counter(), Counter()
    for canary in tried(1):
        total[canary.group] += 1
        gone[canary.group] += canary.is_gone
    floors = dict(zip(DOCUMENTS, (1, 0.97, 0.88, 0.92, 0.98, 0.96, 0.95, 1, 0.65), strict=True))

    assert {group for group, floor in floors.items() if gone[group] < floor * total[group]} == set()


@pytest.mark.parametrize(
    "text",
    [
        "MODEL_KEY=gpt-4o-mini-2024-07-18\nTOKEN_LIMIT=4096\nAUTH_ENABLED=true\nPWD=/home/ann/shop\n",
        f"GIT_COMMIT={'9fceb02d0a' * 4}\nBUILD_ID={NOISE[:24]}\nSTRIPE_PUBLISHABLE_KEY={NOISE[:24]}\n",
        "password = new_password\napi_key = os.environ['API_KEY']\nsecret: str = Field(...)\n",
        "def login(credential):\n    password = credential\n",
        "password: required\n",
        "SORT_KEY=V4L2_PIX_FMT_SBGGR10\n",
        json.dumps({"key": NOISE[:24], "author": NOISE[:20], "next_page_token": NOISE[:32]}),
        json.dumps({"projectKey": "84fa1802-2c7b-43ea-abca-1e759ae5038a"}),
        '{"order": "4111111111111111", "etag": "3cc4"}',
        '{"card_number": "4242424242424241"}',
        '{"kind": "ConfigMap", "data": {"region": "ZXUtd2VzdC0x"}}',
        "https://shop.example/v1/webhooks/84fa1802-2c7b-43ea-abca-1e759ae5038a",
        "name,password\nann,required\n",
        "def login(user,password,\n    retries,timeout_2s,\n",
        base64.b64encode(b"Dear Ann, your order has been sent.").decode(),
    ],
)
def test_what_stands_near_secrets_stays(text):
    assert clean(text) == text
    assert clean(nested := json.dumps({"output": json.dumps([text])})) == nested


def test_a_card_keeps_its_last_four_digits_and_loses_its_code():
    cleaned = json.loads(clean('{"card_number": "4242424242424242", "cvc": 737, "amount": 4900}'))

    assert cleaned == {"card_number": "4200000000004242", "cvc": 999, "amount": 4900}


def test_a_key_of_each_listed_format_is_found():
    for known in (each for group in formats().values() for each in group):
        key = known.prefix.decode() + (NOISE * 40)[: known.shortest - len(known.prefix)]
        if known.shortest - len(known.prefix) >= 10:
            assert clean(f"use {key} now") == "use REDACTED-1 now", known.name


def test_a_cut_or_spliced_document_is_cleaned_without_harm_to_the_json_around_it():
    rng = Random(1)
    texts = [
        document.replace("§", secret := rng.choice(makers)(rng)).replace(
            "¤", base64.b64encode(secret.encode()).decode()
        )
        for documents in DOCUMENTS.values()
        for makers, document in documents
    ]
    for _ in range(600):
        first, second = rng.sample(texts, 2)
        text = first[: rng.randrange(len(first) + 1)] + second[rng.randrange(len(second)) :]
        cleaned = json.loads(clean(json.dumps({"before": 1, "text": text, "after": "stays"})))

        assert {**cleaned, "text": ""} == {"before": 1, "text": "", "after": "stays"}, text


def test_a_search_for_many_finds_what_a_search_for_each_does():
    rng = Random(1)
    text = bytes(rng.choices(b"abc", k=3000))
    wanted = {bytes(rng.choices(b"abc", k=rng.randrange(3, 11))) for _ in range(200)}

    assert {each for _, each in Search(wanted).places(text)} == {each for each in wanted if each in text}
