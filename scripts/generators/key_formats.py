"""Writes the table of key formats that redaction knows, from the rules of Betterleaks and Veles.

    uv run --with kingfisher-secret-scanner python scripts/generators/key_formats.py

Kingfisher ships both sets. Every process of a campaign would have to load them, so Replay keeps
only the facts: for each key that has a prefix of its own, that prefix and what may follow it.
"""

import re
import string
from importlib.metadata import version
from pathlib import Path
from re import _constants as ops
from re import _parser

from kingfisher_sdk import Rules

TABLE = Path(__file__).parents[2] / "replay/cassette/redact/key_formats.tsv"
PUNCTUATION = "_-+/.=~:"
SHORTEST_KEY, LONGEST_KEY = 20, 4096
PUBLIC = re.compile(
    r"-id\b|public|url|host|webhook|jwt|temporal|cookie|connection|project-api|(client|mobile)-sdk"
)
# What a rule wants after the key.
ENDING = re.compile(r"(?:\\b|\(\?:(?:\\\\\?|\[\^|\[\\x60).*(?:\$|\\z|\\b)\))$")


def parsed(pattern):
    pattern = ENDING.sub("", pattern).replace("(?i)", "").replace("[:alnum:]", "A-Za-z0-9")
    return list(flattened(_parser.parse(pattern)))


def flattened(items):
    for op, value in items:
        if op is ops.SUBPATTERN:
            yield from flattened(value[3])
        elif op is not ops.AT:
            yield op, value


def prefixes(items, start=""):
    """Each way to spell the fixed start, with the items that follow it."""
    op, value = items[0] if items else (None, None)
    if op is ops.LITERAL:
        yield from prefixes(items[1:], start + chr(value))
    elif op is ops.BRANCH:
        for branch in value[1]:
            yield from prefixes([*flattened(branch), *items[1:]], start)
    elif op is ops.IN and len(value) < 6 and all(kind is ops.LITERAL for kind, _ in value):
        for each in value:
            yield from prefixes([each, *items[1:]], start)
    else:
        yield start, items


def characters(items):
    found = set()
    for op, value in flattened(items):
        if op is ops.LITERAL:
            found.add(chr(value))
        elif op is ops.RANGE:
            found.update(map(chr, range(value[0], value[1] + 1)))
        elif op is ops.IN:
            found |= characters(value)
        elif op is ops.BRANCH:
            found.update(*map(characters, value[1]))
        elif op in (ops.MAX_REPEAT, ops.MIN_REPEAT):
            found |= characters(value[2])
        else:
            found.update({ops.CATEGORY_WORD: "_", ops.CATEGORY_DIGIT: ""}.get(value, " "))
    return found


def rows(name, pattern):
    allowed = set(string.ascii_letters + string.digits + PUNCTUATION)
    for prefix, rest in prefixes(parsed(pattern)):
        low, high = (len(prefix) + each for each in _parser.SubPattern(_parser.State(), rest).getwidth())
        used = characters(rest)
        if len(prefix) >= 3 and prefix[0].isalnum() and {*prefix, *used} <= allowed and high >= SHORTEST_KEY:
            marks = "".join(mark for mark in PUNCTUATION if mark in used)
            yield prefix, max(low, SHORTEST_KEY), min(high, LONGEST_KEY), marks, name


def main():
    rules, table = Rules(cache=False), {}
    for rule in map(rules.detail, (each["id"] for each in rules.metadata())):
        name = re.sub(r"^\w+\.(secrets/)?|\.\d+$", "", rule["id"])
        if rule["visible"] and not PUBLIC.search(name):
            try:
                for row in rows(name, rule["pattern"]):
                    table.setdefault(row[:4], row)
            except (re.error, TypeError):
                print(f"not read: {name}")
    source = f"kingfisher-secret-scanner {version('kingfisher-secret-scanner')}"
    head = [
        "# Written by scripts/generators/key_formats.py: prefix, shortest, longest, punctuation, name.",
        f"# From the rules of Betterleaks (MIT) and Veles (Apache-2.0), as {source} ships them.",
    ]
    TABLE.write_text("\n".join([*head, *("\t".join(map(str, row)) for row in sorted(table.values())), ""]))
    print(f"{len(table)} formats")


if __name__ == "__main__":
    main()
