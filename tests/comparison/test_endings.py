"""What an exit status and last words tell."""

import pytest

from replay.comparison.ending import crash_of, handoff_line
from replay.model.cassette import Outcome
from replay.settings.schema import DEFAULT_HANDOFF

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
    assert crash_of(Outcome(code, stderr=stderr.encode()), DEFAULT_HANDOFF) == crash


@pytest.mark.parametrize(("later", "line"), [(5, "Sorry."), (6, "")])
def test_a_handoff_counts_in_the_last_six_lines(later, line):
    printed = Outcome(0, b"Sorry.\n" + b"More.\n" * later)

    assert handoff_line(Outcome(0), printed, DEFAULT_HANDOFF) == line


@pytest.mark.parametrize(
    ("printed", "line"),
    [
        (b"Error, retrying.\nSorry, I could not pay.\n", "Sorry, I could not pay."),
        (b"Sorry, that failed.\nError, retrying.\nPaid 49.\n", ""),
    ],
)
def test_only_what_follows_the_last_retry_can_be_a_handoff(printed, line):
    assert handoff_line(Outcome(0), Outcome(0, printed), DEFAULT_HANDOFF) == line
