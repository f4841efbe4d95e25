from random import Random

from replay.playback.masks import Masks
from replay.settings import schema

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
