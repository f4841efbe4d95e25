from collections import Counter
from random import Random
from uuid import uuid4

import pytest

from replay.playback.baseline import Baseline
from replay.playback.masks import _BUILT_IN, Masks, _built_in
from replay.playback.matcher import Matcher
from replay.playback.standin.words import text_of, words_in
from replay.settings import schema
from replay.trace.volatile import VOLATILE, without_volatile
from replay.traffic.jsonvalue import brief, changed_leaves, dump, get, leaves, parse, walk, with_value
from replay.traffic.limits import MAX_NESTING
from replay.traffic.overlap import shared_start
from tests.support.builders import recording, tool

VALUES = [
    *("0b9e6c1a-52f4-4d0e-9a77-3c1d8e5f2b60", "abcdefab-abcd-abcd-abcd-abcdefabcdef", "2025-03-14T10:00:00Z"),
    *(
        "Wednesday, September 30th, 9:05:06.123456789 PM GMT+0100 2024",
        "9:05:06",
        "1741946400.25",
        "1.2.2025",
    ),
    *(
        "REDACTED-12",
        "[FILTERED]",
        "DUMMY",
        f"<{'A' * 40}SECRET>",
        "localhost:80",
        "[::1]%3A8",
        "12345",
        "é😀",
    ),
]


def test_a_long_text_is_masked_as_its_lines_are():
    rng, masks = Random(0), Masks(schema.Masks())
    for _ in range(8):
        lines = [
            rng.choice("z 1") * rng.choice([0, 1, rng.randrange(400)]) + rng.choice(VALUES)
            for _ in range(500)
        ]
        shapes = [masks.of_text(line) for line in lines]

        whole = masks.of_text("\n".join(lines))

        assert whole.text == "\n".join(shape.text for shape in shapes)
        assert whole.values == tuple(value for shape in shapes for value in shape.values)
        assert len(whole.text) > 20_000 and len(whole.values) > 200


def test_a_long_text_may_begin_with_its_only_value():
    shape = Masks(schema.Masks()).of_text("REDACTED-1 " + "z" * 30_000)

    assert [value.text for value in shape.values] == ["REDACTED-1"]


PIECES = [
    *VALUES,
    *(
        "Mon",
        "Sept.",
        "Tuesday,",
        "May",
        "3rd",
        "14",
        "2024",
        "20240314T101500",
        "2024/03/14",
        "3/4/2025",
        "at",
    ),
    *(
        "0b9e6c1a52f44d0e9a773c1d8e5f2b60",
        "1700000000123",
        "10:30",
        "127.0.0.1:80",
        "<KEY>",
        "SCRUBBED",
        "a",
        "0",
    ),
]


def test_values_are_found_wherever_trying_every_character_finds_them():
    rng, kinds = Random(1), set()
    for _ in range(2000):
        text = "".join(rng.choice(PIECES) + rng.choice(["", " ", " ", "  ", *"-.:,T\n"]) for _ in range(8))
        everywhere = list(_BUILT_IN.finditer(text))

        assert [each.span() for each in _built_in(text)] == [each.span() for each in everywhere], text
        assert without_volatile(text) == VOLATILE.sub("*", text), text
        kinds.update(each.lastgroup for each in everywhere)
    assert kinds == {"id", "time", "any"}


def value_like(rng, depth=0):
    if depth < 3 and rng.random() < 0.6:
        members = [value_like(rng, depth + 1) for _ in range(rng.randrange(3))]
        return members if rng.random() < 0.5 else dict(zip(("a", str(uuid4())), members, strict=False))
    return rng.choice([1, 1.0, True, None, "x", "2025-03-14", "2025-03-15", str(uuid4()), str(uuid4())])


def test_one_part_tells_two_values_apart_only_where_their_whole_shapes_do():
    rng, alike = Random(2), Counter()
    matcher = Matcher(Baseline(recording(tool("GET /a")), schema.Settings()), 0, ())
    for _ in range(3000):
        before = value_like(rng)
        after = with_value(before, rng.choice(list(walk(before)))[0], value_like(rng, 2))
        is_same = matcher._shapes_fit(matcher.baseline.masks.of_value, before, after)

        assert matcher.same(before, after) == is_same, (before, after)
        assert brief(before, 30) == (text if len(text := dump(before)) <= 30 else f"{text[:27]}...")
        assert list(changed_leaves(before, after)) == [
            (path, old, get(after, *path))
            for path, old in leaves(before)
            if repr(old) != repr(get(after, *path))
        ]
        alike[is_same, before == after] += 1
    assert len(alike) == 4


def test_the_shared_start_of_long_texts_is_exact():
    text = "ab" * 700
    for at in (*range(70), 111, 112, 113, 1399):
        assert shared_start(text, f"{text[:at]}!{text[at + 1 :]}") == shared_start(text[:at], text) == at
    assert shared_start(text, text) == len(text)


def test_the_words_of_a_large_value_are_those_at_the_ends_of_its_text():
    for rows in (3, 1500, 9000):
        value = {"rows": [{"name": f"item{n}", "tags": [n, None]} for n in range(rows)], "next": "page2"}

        assert words_in(value) == words_in(text_of(value))
    assert {"item0", "page2"} < words_in(value) and "item4500" not in words_in(value)


def test_a_whole_float_is_its_integer_wherever_it_stands():
    masks = Masks(schema.Masks())
    for number in (49, 10**20):
        for around in (lambda n: n, lambda n: [n], lambda n: [n, 0.5], lambda n: {"a": n}):
            assert masks.of_value(around(float(number))) == masks.of_value(around(number))


def test_every_change_in_a_long_list_is_found():
    before = [{"n": 1} for _ in range(300)]
    after = [{"n": True if at in (127, 128) else 1} for at in range(299)]

    assert [path[0] for path, _, _ in changed_leaves(before, after)] == [127, 128, 299]


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_read_up_to_its_limit(opening, closing):
    for innermost in ("[]", "{}", '[1, "a"]'):
        texts = (opening * depth + innermost + closing * depth for depth in (MAX_NESTING, MAX_NESTING + 1))

        assert [parse(text) is None for text in texts] == [False, True]
