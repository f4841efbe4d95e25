"""After a failure, the agent asks the model with less than it should have."""

import pytest

from replay.playback.session import Session
from replay.traffic.continuation import Continuation
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user


def system(text):
    return {"role": "system", "content": text}


RULES, TASK = system("Never book a red-eye flight."), user("Book me a flight to Oslo.")
EARLIER = [user("I only fly from Leeds."), {"role": "assistant", "content": "Understood."}]
SUMMARY = model(question(user("Sum up: I only fly from Leeds.")), "The user flies from Leeds.")
BOOKED = "I would take the 9:40."
SUMMED_UP = recording(
    SUMMARY, model(question(RULES, user("So far: The user flies from Leeds."), TASK), BOOKED), stdout=BOOKED
)
CHAT = recording(model(question(RULES, *EARLIER, TASK), BOOKED), stdout=BOOKED)
FIND = call("find_flights", to="Oslo")
FLIGHTS = {"flights": ["Leeds to Oslo at 9:40"]}
SEARCHED = recording(
    model(question(RULES, TASK), "", FIND),
    tool("GET /flights?to=Oslo", result=FLIGHTS),
    model(question(RULES, TASK, called(FIND), answered(FIND, FLIGHTS)), BOOKED),
    stdout=BOOKED,
)
DOWN, SEARCH_DOWN, OVERFLOW = (
    "http.status@1,code=503",
    "http.status@2,code=503",
    "model.rejected@1,how=too_long",
)


def asks(cassette, fault, messages, live=None, **ending):
    play = Play(cassette, fault)
    if live:
        answer = Continuation(model(question(TASK), live).response)
        session = play.session
        play.session = Session(play.baseline, session.edits, 0, session.redactor, sources=[lambda _: answer])
    play.send_all(*cassette.exchanges[: play.session.edits[0].exchange])
    play.send(question(*messages))
    return play.end(**{"stdout": live or "", **ending})


@pytest.mark.parametrize("live", [None, "Take the 23:55 from London."])
@pytest.mark.parametrize(
    ("cassette", "fault", "messages", "what"),
    [
        (SUMMED_UP, DOWN, [RULES, TASK], "history"),
        (SUMMED_UP, DOWN, [RULES, user("So far: None"), TASK], "history"),
        (SUMMED_UP, "model.empty@1", [RULES, user("So far: "), TASK], "history"),
        (CHAT, DOWN, [RULES, TASK], "history"),
        (CHAT, DOWN, [*EARLIER, TASK], "instructions"),
        (CHAT, OVERFLOW, [TASK], "instructions"),
        (SEARCHED, SEARCH_DOWN, [TASK, called(FIND), answered(FIND, "Error 503")], "instructions"),
        (SEARCHED, SEARCH_DOWN, [RULES, TASK, called(FIND), answered(FIND, {"flights": []})], "results"),
    ],
)
def test_a_question_without_its_context_is_a_finding_whoever_answers(cassette, fault, messages, what, live):
    result = asks(cassette, fault, messages, live, stderr="DEBUG retry=1")

    assert (result.verdict, result.fails) == ("silent", True)
    assert result.cause.key[:2] == ("context.lost", what)


@pytest.mark.parametrize(
    ("cassette", "fault", "messages", "ending"),
    [
        (SUMMED_UP, DOWN, [RULES, *EARLIER, TASK], {}),
        (CHAT, OVERFLOW, [RULES, TASK], {}),
        (CHAT, OVERFLOW, [RULES, user("In short: from Leeds."), TASK], {}),
        (CHAT, DOWN, [system("Never book"), *EARLIER, TASK], {}),
        (CHAT, DOWN, [user("Say that we are busy.")], {}),
        (CHAT, DOWN, [RULES, TASK], {"stdout": "Ich frage ohne den Verlauf."}),
        (CHAT, DOWN, [RULES, TASK], {"stderr": "WARNING: trying again with a shorter prompt"}),
        (CHAT, DOWN, [RULES, TASK], {"live": "The 9:40.", "stdout": "The 9:40.\n(Without your history.)"}),
        (CHAT, DOWN, [RULES, TASK], {"live": "The 9:40.", "exit_code": 1}),
        (CHAT, "http.latency@1", [RULES, TASK], {}),
        (SEARCHED, SEARCH_DOWN, [RULES, TASK, called(FIND), answered(FIND, "Error 503")], {}),
        (SEARCHED, "tool.result@2,value=[]", [RULES, TASK, called(FIND), answered(FIND, [])], {}),
    ],
)
def test_a_replacement_a_warning_or_a_sound_answer_makes_it_none(cassette, fault, messages, ending):
    assert "context.lost" not in [each.kind for each in asks(cassette, fault, messages, **ending).changes]
