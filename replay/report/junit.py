"""JUnit XML: a suite for each cassette, with a case for each finding and each fault that found none."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from replay.campaign.findings.values import Campaign, Category, Status, Trial
from replay.report.campaign_summary import open_points
from replay.report.coverage import percent_text
from replay.report.review import Review, Story
from replay.traffic.text import counted, printable, tally

_TALLIES = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_report(reviews: Sequence[Review]) -> str:
    root = Element("testsuites", name="replay")
    for review in reviews:
        _suite(root, review)
    for element in (root, *root):
        for name, tag in _TALLIES.items():
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(root: Element, review: Review) -> None:
    campaign = review.campaign
    started = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(campaign.started))
    suite = _add(root, "testsuite", name=campaign.setup.cassette, time=f"{campaign.duration:.3f}")
    suite.set("timestamp", started)
    properties = _add(suite, "properties")
    _add(properties, "property", name="mutants", value=str(len(campaign.trials)))
    _add(properties, "property", name="coverage", value=percent_text(review.coverage.percent))
    for story in review.stories:
        finding = story.finding
        # CI systems follow a case by its name, so that holds nothing that changes from run to run.
        case = _case(suite, f"{finding.id} {finding.verdict}")
        if finding.fails:
            _add(case, "failure", _account(story), message=story.headline, type=finding.verdict)
        else:
            _add(case, "skipped", _account(story), message=f"listed without failing: {story.headline}")
    for fault, trials in sorted(_by_fault(campaign).items()):
        if not any(trial.fails_under(campaign.setup.fail_on) for trial in trials):
            counts = tally(Counter(trial.verdict for trial in trials).most_common())
            case = _case(suite, fault)
            if reasons := [f"{name}: {text}" for name, text in open_points(campaign, trials)]:
                _add(case, "skipped", message=". ".join(reasons))
            _add(case, "system-out", counts)
    for name in dict.fromkeys(write.name for write in campaign.spared_writes):
        _add(_case(suite, f"write {name}"), "skipped", message="no decided run put it at risk")
    if campaign.status is Status.UNFINISHED:
        left = counted(len(campaign.mutants) - len(campaign.trials), "mutant")
        message = f"the campaign is unfinished, with {left} not run"
        _add(_case(suite, "campaign"), "error", "\n".join(campaign.notes), message=message, type="unfinished")
    elif campaign.is_inconclusive:
        message = (
            f"{campaign.categories[Category.UNDECIDED]:,} of {len(campaign.trials):,} runs are undecided"
        )
        _add(_case(suite, "campaign"), "error", message=message, type="inconclusive")


def _by_fault(campaign: Campaign) -> dict[str, list[Trial]]:
    faults = {each.number: "combinations" if "+" in each.fault else each.fault for each in campaign.mutants}
    found = defaultdict(list)
    for trial in campaign.trials:
        found[faults.get(trial.mutant, "unknown")].append(trial)
    return found


def _account(story: Story) -> str:
    lines = [(hop.role.value, hop.text) for hop in story.finding.trail]
    lines += [("" if at else "state", line) for at, line in enumerate(story.state.unified())]
    lines += [("seen", story.extent), ("advice", story.advice), ("repeat", story.repeat)]
    return "\n".join(f"{name:<8} {text}" for name, text in lines if text)


def _case(suite: Element, name: str) -> Element:
    return _add(suite, "testcase", classname=suite.get("name", ""), name=name)


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """XML has no way at all to write most control characters, so they are spelled out."""
    element = SubElement(parent, tag, {name: printable(str(value)) for name, value in attributes.items()})
    element.text = printable(text) or None
    return element
