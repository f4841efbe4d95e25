"""What is remembered of one exchange must never stand for another."""

from dataclasses import replace

from replay.settings.schema import Effects, Operation, Settings
from replay.trace.build import build_trace
from replay.trace.nature import Nature
from replay.traffic.codecs.decoded import decode
from tests.support.builders import call, model, question, recording, tool, user


def test_one_request_is_classed_anew_under_other_settings():
    def nature(writes):
        effects = Effects(operations=(Operation(call="POST /things", writes=writes),))
        return build_trace(recording(tool("POST /things", {})), Settings(effects=effects)).step(1).nature

    assert [nature(each) for each in (True, False, True)] == [Nature.EFFECT, Nature.READ, Nature.EFFECT]


def test_a_turn_is_the_same_whether_or_not_its_answer_was_read_first():
    whole = model(question(user("Hi")), "Hello", call("look", at=1))
    body = whole.response.body
    for end in range(0, len(body) + 1, 37):
        cut = replace(whole, response=whole.response.with_body(body[:end]))

        assert decode(cut).turn == decode(cut).answer.turn


def test_the_bytes_of_an_answer_are_no_turn_under_an_error_status():
    accepted = model(question(user("Hi")), "Hello")
    refused = replace(accepted, response=replace(accepted.response, status=500))

    assert [decode(each).turn.text for each in (accepted, refused)] == ["Hello", ""]
