"""A run's report as the message of a failed test."""

from replay.judge.result import Result
from replay.report.result import result_lines
from replay.traffic.text import printable


def failure_message(result: Result, *reasons: str) -> str:
    lead = [printable(reason).replace("\n", " ") for reason in reasons]
    return "\n".join([*lead, "", *(line.plain for line in result_lines(result))])
