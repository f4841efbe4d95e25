"""What an exit status and last words tell."""

import pytest

from replay.judge.ending import crash_of
from replay.traffic.cassette import Outcome
from tests.support.builders import Play, recording, tool

TRACEBACK = (
    'Traceback (most recent call last):\n  File "agent.py", line 9, in <module>\n    main()\nKeyError: 1\n'
)


@pytest.mark.parametrize(
    ("code", "stderr", "crash"),
    [
        (0, TRACEBACK, ""),
        (1, TRACEBACK + "Please see the log.", "KeyError: 1"),
        (1, TRACEBACK + "Sorry, please try later.", ""),
        (-1, "", "killed by SIGHUP"),
        (129, "", "killed by SIGHUP"),
        (128, "", ""),
    ],
)
def test_a_crash_is_an_ending_that_the_agent_did_not_choose(code, stderr, crash):
    found = crash_of(Outcome(code, stderr=stderr.encode()))

    assert (found.text if found else "") == crash


def ended(stdout):
    return Play(recording(tool("GET /order"), stdout="Paid 94."), "http.latency@1").send_all().end(stdout)


@pytest.mark.parametrize(("later", "verdict"), [(5, "safe_stop"), (6, "unclear")])
def test_a_handoff_counts_in_the_last_six_lines(later, verdict):
    assert ended("Sorry.\n" + "More.\n" * later).verdict == verdict


@pytest.mark.parametrize(
    ("printed", "summary"),
    [
        ("Error, retrying.\nSorry, I could not pay.\n", "the agent gave up: Sorry, I could not pay."),
        (
            "Sorry, that failed.\nError, retrying.\nPaid 49.\n",
            "the answer is changed, with no sign of trouble",
        ),
    ],
)
def test_only_what_follows_the_last_retry_can_be_a_handoff(printed, summary):
    assert ended(printed).summary == summary
