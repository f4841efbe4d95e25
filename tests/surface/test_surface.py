import inspect
import re

import pytest

import replay
from tests.surface.inventory import EXPORTED, LIST, PAGE, keywords, surface


def test_the_public_surface_is_the_listed_one(tmp_path):
    listed, found = set(LIST.read_text().splitlines()), set(surface(tmp_path))

    assert sorted(listed - found) == [], "Users rely on these. Keep them working."
    assert sorted(found - listed) == [], "To keep these for good, run `python -m tests.surface.inventory`."


def test_the_manual_names_all_that_is_exported_and_every_argument():
    words = {word for code in re.findall(r"`([^`\n]+)`", PAGE) for word in re.findall(r"\w+", code)}
    functions = [getattr(replay, name) for name in replay.__all__ if name.islower() and name != "tool"]
    arguments = {
        name for each in functions for name in (*inspect.signature(each).parameters, *keywords(each))
    }

    assert ({name.rpartition(".")[2] for name in EXPORTED} | arguments) - words == set()


def test_every_member_in_the_manual_is_listed():
    listed = {line.partition("(")[0] for line in LIST.read_text().splitlines()}
    rows = re.findall(r"(?m)^\| `([A-Z]\w+)[(.)]*` \|([^|]*)\|", PAGE)
    members = {f"python {name}.{member}" for name, cell in rows for member in re.findall(r"`(\w+)`", cell)}

    assert members and members - listed == set()


@pytest.mark.parametrize("function", ["run", "diff", "run_campaign"])
def test_a_misspelt_option_is_refused_and_not_ignored(function):
    with pytest.raises(TypeError, match=rf"{function}\(\) .*'policy'. Did you mean 'policies'"):
        getattr(replay, function)("a", "b", policy="shop.yaml")
