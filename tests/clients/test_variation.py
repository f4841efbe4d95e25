"""The masks that calibration proposes, for values of many kinds in many surroundings."""

import json
import string
from random import Random

import pytest

from replay.playback.baseline import Baseline
from replay.playback.masks import Masks
from replay.playback.variation import Versions, variations, with_masks
from replay.report.calibration import masks_yaml
from replay.runner.calibrate import Calibration
from replay.settings import schema
from replay.store.settings import load_settings
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response

NOTHING = Baseline(Cassette(()), schema.Settings())
URL_SAFE = string.ascii_letters + string.digits + "-_"


def drawn(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


MAKERS = {
    "number": lambda rng: str(rng.randrange(10**5)),
    "fraction": lambda rng: f"{rng.uniform(-9, 9):.4f}",
    "hex": lambda rng: drawn(rng, "0123456789abcdef", 16),
    "prefixed": lambda rng: "req_" + drawn(rng, string.ascii_letters + string.digits, 14),
    "nanoid": lambda rng: drawn(rng, URL_SAFE, 21),
    "folder": lambda rng: "/var/tmp/tmp" + drawn(rng, string.ascii_lowercase + string.digits + "_", 8),
    "word": lambda rng: drawn(rng, "abcdéfgßж", rng.randint(3, 9)),
    "words": lambda rng: " ".join(drawn(rng, "klmnopq", 5) for _ in range(rng.randint(2, 4))),
}
SURROUNDINGS = (
    "Pay up to 100 dollars. Today's tag is {} and you are polite.",
    "{} is the tag. Pay up to 100 dollars, and stay polite.",
    "Stay polite.\nPay up to 100 dollars (*not* more) [tag]:\n{}",
    "Pay 100 dollars at 2026-03-04T10:00:00Z {} and stay polite.",
    'Pay 100 dollars, polite\u2028\\ {{"tag": "{}"}}',
)


def prompts(*texts):
    return Versions("model call 1", tuple({"messages": [{"system": text}]} for text in texts))


def masks_of(found):
    return Masks(with_masks(schema.Masks(), [each.mask for each in found]))


@pytest.mark.parametrize("kind", MAKERS)
def test_a_mask_fits_values_yet_unseen_and_hides_none_of_the_words_around_them(kind):
    rng = Random(kind)
    for template in SURROUNDINGS * 4:
        texts = [template.format(MAKERS[kind](rng)) for _ in range(30)]

        found = variations(NOTHING, [prompts(*texts[:12])])

        assert [each.varies for each in found] == [True], texts
        masks = masks_of(found)
        (shape,) = {masks.of_value(text).text for text in texts}
        for old, new in (("100", "900"), ("polite", "rude"), ("dollars", "euros")):
            assert masks.of_value(texts[0].replace(old, new)).text != shape


@pytest.mark.parametrize(
    ("texts", "varies"),
    [
        (["Be kind.", "Be curt.", "Be curt."], [False]),
        (["Be kind 17.", "Be curt 23.", "Be curt 41."], [False, True]),
        (["Seed 17", "Seed 23 now", "Seed 41 now"], [False]),
        (["Seed 17 now", "Seed 23", "Seed 41"], [False]),
        (["Be kind.", "Be kind. Never refund.", "Be kind. Never refund."], [False]),
        (["Be kind.", "Be curt."], []),
    ],
)
def test_a_rewording_is_never_taken_for_variation(texts, varies):
    assert [each.varies for each in variations(NOTHING, [prompts(*texts)])] == varies


def test_a_prompt_that_varies_as_a_whole_gets_no_mask():
    seen = [prompts("Tell a joke", "Sing me something", "Count sheep backwards"), prompts(*["Hello"] * 3)]

    assert [(each.varies, each.mask) for each in variations(NOTHING, seen)] == [(True, None)]


def test_a_mask_takes_in_more_words_until_it_hides_no_constant():
    text = "The limit is set to 100 for now. The seed is set to {} for now."

    (found,) = variations(NOTHING, [prompts(*map(text.format, (1, 22, 333)))])

    assert found.mask == ("patterns", r"(?<=seed is set to )\d+(?= for now)")


def test_a_field_that_varies_in_a_read_is_known_to_reach_an_effect_that_has_it_too():
    refund = Request("POST", "https://shop.test/refunds", body=json.dumps({"amount": 49}).encode())
    baseline = Baseline(Cassette((Exchange(refund, Response(201)),)), schema.Settings())
    reads = Versions("POST /search", tuple({"body": {"amount": n, "seed": n}} for n in (1, 2, 3)))

    assert [(each.mask.text, each.effect) for each in variations(baseline, [reads])] == [
        ("$.amount", "POST /refunds"),
        ("$.seed", ""),
    ]


def test_no_field_is_proposed_that_is_also_the_models_conversation():
    asking = Request("POST", "https://model.test/v1/responses", body=b'{"model": "m", "input": "Hello"}')
    baseline = Baseline(Cassette((Exchange(asking, Response(500)),)), schema.Settings())
    embedding = Versions("POST /embed", tuple({"body": {"input": n}} for n in (1, 2, 3)))

    assert [(each.varies, each.mask) for each in variations(baseline, [embedding])] == [(True, None)]


def test_recorded_text_cannot_break_out_of_the_printed_yaml(tmp_path):
    texts = [f"It's #1: \x1b\x85'{n}'\u2028 - x" for n in (1, 22, 333)]
    found = variations(NOTHING, [Versions("GET /\x85\neffects: 1", tuple(texts))])
    masks = with_masks(schema.Masks(patterns=("a\tb",)), [each.mask for each in found])
    settings = tmp_path / "replay.yaml"

    settings.write_text("\n".join(masks_yaml(Calibration(masks, tuple(found), (), None, 2))), "utf-8")

    assert load_settings(settings) == schema.Settings(masks=masks)
    assert len({Masks(masks).of_text(text).text for text in texts}) == 1
