"""When a model request that is not the recorded one still asks the recorded question."""

from functools import partial

import pytest

from replay.playback.matcher import Matcher
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from tests.support import builders
from tests.support.builders import answered, call, called, model, question, recording, tool, user

# The stand-in would answer what the matcher finds to be new.
Play = partial(builders.Play, stand_in=False)
ONE, TWO = call("get_order", "call_1", order="A"), call("get_order", "call_2", order="B")
AGAIN = call("get_order", "call_3", order="A")
OPENING = model(question(user("Hi")), "", ONE, TWO)
RESULTS = (answered(ONE, "paid"), answered(TWO, "open"))
CLOSING = model(question(user("Hi"), called(ONE, TWO), *RESULTS), "Done")
FAULT = "http.latency@1"


def served(play, asked):
    return play.send(asked).exchange.served


def paths(match):
    return [difference.path for difference in match.differences]


@pytest.mark.parametrize(("faults", "label"), [((), "miss"), ((FAULT,), "aligned")])
def test_the_models_own_turn_may_differ_only_after_a_fault_on_the_model(faults, label):
    play = Play(recording(OPENING, CLOSING), *faults).send_all(OPENING)
    echo = called(call("get_order", "call_1", order="Z"), TWO)

    answer = served(play, question(user("Hi"), echo, *RESULTS))

    assert (answer.label, answer.source, paths(answer)) == (label, 2, ["messages[1].arguments.order"])


@pytest.mark.parametrize(
    ("result", "label"), [("paid", "aligned"), ("open", "aligned"), ("already refunded", "miss")]
)
def test_a_further_result_is_a_new_question_unless_it_repeats_one(result, label):
    play = Play(recording(OPENING, CLOSING), FAULT).send_all(OPENING)

    asked = question(user("Hi"), called(ONE, TWO, AGAIN), *RESULTS, answered(AGAIN, result))

    assert served(play, asked).label == label


def test_a_result_from_before_the_users_last_message_is_news_again():
    history = (user("Hi"), called(ONE, TWO), *RESULTS, user("And now?"))
    play = Play(recording(OPENING, model(question(*history), "Done")), FAULT).send_all(OPENING)

    assert served(play, question(*history, called(AGAIN), answered(AGAIN, "paid"))).label == "miss"


def test_a_message_that_the_user_repeats_is_a_new_question():
    play = Play(recording(OPENING), FAULT).send_all()

    assert served(play, question(user("Hi"), user("Hi"))).label == "miss"


def test_the_last_of_many_results_still_counts():
    calls = [call("get_order", f"call_{n}", order=n) for n in range(20)]
    history = (user("Hi"), called(*calls), *(answered(each, each.id) for each in calls[:-1]))
    closing = model(question(*history, answered(calls[-1], "paid")), "Done")
    play = Play(recording(OPENING, closing), FAULT).send_all(OPENING)

    assert served(play, question(*history, answered(calls[-1], "open"))).label == "miss"


@pytest.mark.parametrize(("faults", "label"), [((), "aligned"), ((FAULT,), "miss")])
def test_other_tool_declarations_are_a_new_question_after_a_fault_on_a_tool(faults, label):
    def offering(description):
        tools = [{"type": "function", "function": {"name": "pay", "description": description}}]
        return question(user("Hi"), tools=tools)

    listing = tool("GET /tools")
    play = Play(recording(listing, model(offering("Pays."), "Hello")), *faults).send_all(listing)

    answer = served(play, offering("Pays twice."))

    assert (answer.label, paths(answer)) == (label, ["tools.pay.description"])
    assert served(play, offering("Pays.")).label == "exact"


def test_a_masked_field_of_a_model_request_may_differ():
    cassette = recording(model(question(user("session one"), user("Hi")), "Hello"))
    play = Play(cassette, masks={"fields": "$.messages[0].content"})

    assert served(play, question(user("session two"), user("Hi"))).label == "exact"
    assert served(play, question(user("session two"), user("Bye"))).label == "miss"


def test_a_recorded_fallback_answers_its_own_model_and_a_third_gets_no_refusal():
    first, second = question(user("Hi"), model="big"), question(user("Hi"), model="small")
    play = Play(recording(Exchange(first, Response.of_json(404, {})), model(second, "Hello")))

    third = question(user("Hi"), model="other")

    assert [served(play, asked).source for asked in (third, second, first)] == [2, 2, 1]


def test_a_miss_is_shown_beside_the_conversation_nearest_in_length_that_is_still_unanswered():
    short, long = (model(question(user("Hi"), *[user("More")] * count), "Yes") for count in (1, 3))
    play = Play(recording(short, long, long))

    def nearest(count):
        return served(play, question(user("Hi"), *[user("Other")] * count)).source

    assert (nearest(1), nearest(3)) == (1, 2)
    play.send_all(long)
    assert nearest(3) == 3


def test_playing_on_takes_the_unused_answers_from_the_nearest_on_until_they_run_out():
    baseline = Play(recording(*(model(question(user(name)), name) for name in "abc"))).baseline
    matcher = Matcher(baseline, 0, ())
    (asked,) = Play(recording(model(question(user("b"), user("?"))))).baseline.trace.steps
    miss = matcher.match(asked)

    played = []
    for _ in range(3):
        match = matcher.played_on(miss, asked)
        matcher.advance(match.step)
        played.append((match.label, match.step.number))

    assert played == [("aligned", 2), ("aligned", 3), ("miss", 2)]


def test_a_question_that_was_only_ever_refused_is_refused_for_another_model_too():
    refused = Exchange(question(user("Hi")), Response.of_json(404, {}))

    assert Play(recording(refused)).send(question(user("Hi"), model="other")).response.status == 404


def test_after_a_fault_the_recorded_request_itself_is_still_exact():
    play = Play(recording(OPENING, CLOSING), FAULT).send_all(OPENING)

    assert served(play, CLOSING.request).label == "exact"
