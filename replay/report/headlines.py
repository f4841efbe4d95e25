"""A headline for each finding that no other one in its report has."""

import re
from collections import Counter
from collections.abc import Iterable

from replay.campaign.findings.values import Finding
from replay.traffic.text import one_line

# Together they fit the shortest line that a report cuts a headline to.
_LONGEST_SUMMARY, _LONGEST_ADDITION = 220, 70


def headlines(findings: Iterable[Finding]) -> dict[str, str]:
    """By id. Findings of one outcome differ in their cause, so each gets the least that tells it apart."""
    wordings = {finding.id: _wordings(finding) for finding in findings}
    taken = Counter(text for each in wordings.values() for text in set(each))
    return {name: min(each, key=taken.__getitem__) for name, each in wordings.items()}


def _wordings(finding: Finding) -> list[str]:
    summary = one_line(finding.summary, _LONGEST_SUMMARY)
    names = " + ".join(dict.fromkeys(re.split("[@,]", spec)[0] for spec in finding.faults))
    additions = (names, " ".join(finding.faults), finding.id)
    return [summary, *(f"{summary} ({one_line(each, _LONGEST_ADDITION)})" for each in additions if each)]
