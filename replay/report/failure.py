"""A run's report as the message of a failed test."""

from replay.comparison.result import Result
from replay.model.text import printable
from replay.report.result import result_lines


def failure_message(result: Result, *reasons: str) -> str:
    lead = [printable(reason).replace("\n", " ") for reason in reasons]
    return "\n".join([*lead, "", *(line.plain for line in result_lines(result))])
