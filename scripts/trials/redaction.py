"""Measures redaction: how many seeded canaries it removes, and what it replaces in public text.

Run it with the tests' environment: .venv/bin/python scripts/trials/redaction.py [--seeds N] [--list]
The recordings are those in ../shared/corpus. The source code is that of packages in the environment.
"""

import argparse
import re
import sys
from collections import Counter
from importlib.metadata import files, version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay.cassette.redact.passes import Passes
from replay.cassette.redact.scanning import Form
from replay.cassette.redact.traffic import visit_cassette, visit_request
from tests.redact.canaries import tried
from tests.support.builders import answered, call, question
from tests.support.corpus import corpus_cassette, corpus_expected

PACKAGES = ("mitmproxy", "httpx", "pydantic", "stripe")
MOST_SOURCE = 3_000_000


def recall(seeds, lists):
    total, gone, missed = Counter(), Counter(), {}
    for canary in (each for seed in range(1, seeds + 1) for each in tried(seed)):
        total.update([canary.group, "All"])
        gone.update([canary.group, "All"] * canary.is_gone)
        if not canary.is_gone:
            missed.setdefault(canary.document, []).append(canary)
    print("| Where the secret stands | Removed | Recall |\n| --- | ---: | ---: |")
    for group in sorted(total, key="All".__eq__):
        print(f"| {group} | {gone[group]:,} of {total[group]:,} | {gone[group] / total[group]:.1%} |")
    for document, canaries in missed.items() if lists else ():
        examples = ", ".join(f"{each.secret} {each.carrier}" for each in canaries[:3])
        print(f"{len(canaries):4} missed in {document!r}: {examples}")


def replaced(value, walk):
    """Each value that would be replaced, with what stands before it first, and whether that is a header."""
    passes, found = Passes((), ""), {}

    def noting(text, context):
        spans = passes.replace(text, context)
        for start, end, _ in spans:
            is_header = not isinstance(context, Form)
            before = context.name if is_header else text[max(0, start - 40) : start].decode(errors="replace")
            old = found.get(text[start:end], (False, before))
            found[text[start:end]] = (True, before) if is_header else old
        return spans

    walk(value, passes.learn)
    walk(value, noting)
    return found


def show(name, value, before):
    print(f"  {name}: {re.sub(r'\s+', ' ', before)} >> {value[:60].decode(errors='replace')}")


def in_corpus():
    if not corpus_expected():
        print("There is no ../shared/corpus.")
        return
    exchanges, in_headers, others = 0, 0, []
    for name in corpus_expected():
        exchanges += len(corpus_cassette(name).exchanges)
        for value, (is_header, before) in replaced(corpus_cassette(name), visit_cassette).items():
            in_headers += is_header
            others += [(name, value, before)] * (not is_header)
    print(f"\n{len(corpus_expected())} recordings, {exchanges} exchanges.")
    print(f"Replaced: {in_headers} values of credential headers and cookies, and {len(others)} others:")
    for each in others:
        show(*each)


def in_source():
    for package in PACKAGES:
        size, found = 0, []
        for path in sorted(each for each in files(package) if each.suffix == ".py"):
            if size < MOST_SOURCE:
                size += len(text := path.read_text("utf-8"))
                values = replaced(question(answered(call("read_file"), text)), visit_request)
                found += [(path, value, before) for value, (_, before) in values.items()]
        print(
            f"\n{package} {version(package)}: {len(found)} values replaced in {size / 1e6:.1f} MB of source"
        )
        for each in found:
            show(*each)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--list", action="store_true", help="name the documents in which canaries stay")
    options = parser.parse_args()
    recall(options.seeds, options.list)
    in_corpus()
    in_source()
