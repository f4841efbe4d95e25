"""How a lost answer is found and shown."""

from dataclasses import replace

import pytest

from replay.judge.table import judge
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Difference
from tests.support.builders import Play, model, question, recording, tool, user

FIRST, SECOND = "I refunded 49 dollars.", "It arrives on Monday."
ASK = model(question(user("Refund")), f"{FIRST}\n{SECOND}")
LOOK = tool("GET /order")
RUN = recording(LOOK, ASK, stdout=f"{FIRST}\n{SECOND}")
FAULT = "http.latency@1"


@pytest.mark.parametrize(
    ("stdout", "after"),
    [
        (f"Hello there\nI refunded 94 dollars.\nBye\n{SECOND}", '"I refunded 94 dollars."'),
        (SECOND, None),
    ],
)
def test_a_lost_line_is_shown_beside_the_most_alike_if_there_is_any(stdout, after):
    (change,) = Play(RUN, FAULT).send_all().end(stdout).changes

    assert change.differences == (Difference("", f'"{FIRST}"', after),)


def test_a_lost_line_is_named_although_another_is_out_of_order():
    run = recording(ASK, stdout=f"{FIRST}\n{SECOND}\nTicket closed")

    (change,) = Play(run, FAULT).send_all().end(f"{SECOND}\n{FIRST}").changes

    assert change.differences[0].before == '"Ticket closed"'


@pytest.mark.parametrize("repeated", [ASK, LOOK])
def test_a_false_start_in_the_answers_line_is_no_recovery(repeated):
    play = Play(RUN, FAULT).send_all(LOOK, ASK, repeated)

    assert play.end(f"I ref{FIRST}\n{SECOND}").verdict == "silent"


def test_lines_gained_beside_the_answer_are_counted():
    (change,) = Play(RUN, FAULT).send_all().end(f"One\nTwo\n{FIRST}\n{SECOND}").changes

    assert change.detail == "2 lines beside the answer changed"


def test_the_baselines_exit_status_is_the_usual_one():
    assert Play(recording(LOOK, exit_code=3)).send_all().end(exit_code=3).verdict == "same"


def test_a_handoff_is_told_without_a_baselines_output():
    play = Play(replace(recording(LOOK, tool("POST /pay")), outcome=None), FAULT).send_all(LOOK)

    assert judge(play.baseline, play.session.cassette(Outcome(0, b"Sorry."))).verdict == "safe_stop"
