"""Where the answer begins in what an agent prints."""

from dataclasses import replace

import pytest

from tests.support.builders import Play, call, model, question, recording, user


def verdict(said, usual, now):
    turns = [model(question(user(f"Turn {index}")), text) for index, text in enumerate(said)]
    return Play(recording(*turns, stdout=usual), "http.latency@1").send_all().end(now).verdict


@pytest.mark.parametrize(
    ("now", "expected"),
    [("working\n> Yes.\nbye", "recovered"), ("busy\n> No.\nbye", "unclear"), ("busy\n> Yes.", "silent")],
)
def test_the_answer_runs_from_the_line_of_the_models_last_words(now, expected):
    assert verdict(["Yes."], "busy\n> Yes.\nbye", now) == expected


def test_a_short_earlier_answer_is_part_of_the_answer():
    assert verdict(["Yes.", "It is paid."], "Yes.\nIt is paid.", "It is paid.") == "silent"


def test_a_short_line_alone_does_not_show_that_the_models_answer_was_printed():
    said = "OK\nThe refund is on its way."

    assert verdict([said], "paid: 49\nstatus: OK", "paid: None\nstatus: OK") == "silent"


def test_the_models_figures_compare_exactly_in_a_line_that_begins_like_another():
    said = "Your parcel\nYour parcel took 3 days."

    assert verdict([said], said, said.replace("3", "9")) == "silent"


def test_an_earlier_answer_counts_behind_a_label():
    said = ["The order was found.", "It is paid."]

    assert verdict(said, "Bot: The order was found.\nBot: It is paid.", "Bot: It is paid.") == "silent"


def test_what_the_model_says_beside_a_call_is_only_progress():
    turns = model(question(user("Hi")), "Let me look that up.", call("get_order")), model(question(), "Paid.")
    play = Play(recording(*turns, stdout="Let me look that up.\nPaid."), "http.latency@1").send_all()

    assert play.end("Paid.").verdict == "recovered"


def test_parallel_branches_may_print_in_any_order():
    said = ["The first is paid.", "The second is paid."]
    turns = [replace(model(question(user(text)), text), branch=text) for text in said]
    play = Play(recording(*turns, stdout="\n".join(said)), "http.latency@1").send_all()

    assert play.end("\n".join(said[::-1])).verdict == "recovered"
