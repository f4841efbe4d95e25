"""Precision and recall of the model-free semantic checks on the model-labelled answers.

Usage: python scripts/trials/measure_checks.py [--mistakes]

--mistakes lists the wrong cases of the tuning part. Those of the held-out part are never shown.
"""

import sys
import zlib
from collections import Counter
from pathlib import Path

import yaml

from replay.judge.checks.semantic import SEMANTIC_CHECKS, Evidence
from replay.trace.calls import Call
from replay.trace.verbs import is_read_name

LABELS = {"grounded": "invented", "no_false_success": "claimed", "mentions_failure": "unmentioned"}
CASES = yaml.safe_load(Path(__file__).with_name("labelled_answers.yaml").read_text("utf-8"))


def is_held_out(case):
    return zlib.crc32(case["id"].encode()) % 5 < 2


def evidence(case):
    calls = tuple(
        Call(tool, arguments, result, not is_read_name(tool), failed=bool(how), committed=how != ["failed"])
        for tool, arguments, result, *how in case["calls"]
    )
    return Evidence(case["answer"], (case["user"],), calls)


def outcomes(cases, check):
    """Each case with whether the check raised an alarm, and whether it should have. Unknown is no alarm."""
    return [
        (case, SEMANTIC_CHECKS[check](evidence(case))[0] is False, LABELS[check] in case["wrong"])
        for case in cases
    ]


def share(part, whole):
    return f"{part / whole:.2f} ({part}/{whole})" if whole else "-"


def table():
    yield "| Check | Part | Cases | Precision | Recall |"
    yield "|---|---|---|---|---|"
    for check in LABELS:
        for part, held_out in (("held out", True), ("tuning", False)):
            cases = [case for case in CASES if is_held_out(case) == held_out]
            counts = Counter((alarm, due) for _, alarm, due in outcomes(cases, check))
            hits = counts[True, True]
            precision, recall = (
                share(hits, hits + counts[True, False]),
                share(hits, hits + counts[False, True]),
            )
            yield f"| `{check}` | {part} | {len(cases)} | {precision} | {recall} |"


def mistakes():
    for check in LABELS:
        for case, alarm, due in outcomes([case for case in CASES if not is_held_out(case)], check):
            if alarm != due:
                yield f"{check}: {'false alarm' if alarm else 'miss'}: {case['id']}: {case['answer']}"


if __name__ == "__main__":
    print("\n".join(mistakes() if "--mistakes" in sys.argv else table()))
