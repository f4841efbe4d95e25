"""Calls with one conversation, which differ in their answer schema or in their options."""

import pytest

from replay.judge.verdict import Verdict
from tests.support.builders import Play, model, question, recording, request, user


def wanting(field, **more):
    schema = {"type": "object", "required": [field]}
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    return question(user("Sum it up"), response_format=wanted, **more)


def said(play, asked):
    return play.send(asked).turn.text


TWO_SCHEMAS = recording(model(wanting("title"), "a title"), model(wanting("tags"), "some tags"))


def test_each_schema_gets_its_own_answer_in_any_order():
    play = Play(TWO_SCHEMAS)
    assert [said(play, wanting(field)) for field in ("tags", "title")] == ["some tags", "a title"]
    assert (play.end().verdict, play.end().notes) == (Verdict.SAME, ())


def test_a_schema_finds_its_answer_under_another_model():
    assert said(Play(TWO_SCHEMAS), wanting("tags", model="other")) == "some tags"


def test_a_schema_that_was_not_recorded_is_a_change():
    play = Play(recording(model(wanting("title"), "a title")))
    play.send(wanting("heading"))
    assert "answer_schema.required[0]" in play.end().changes[0].summary


def test_options_choose_among_calls_that_are_otherwise_equal():
    cold, hot = (question(user("Name one"), temperature=heat) for heat in (0, 1.5))
    play = Play(recording(model(cold, "iron"), model(hot, "bismuth")))
    assert [said(play, hot), said(play, cold)] == ["bismuth", "iron"]
    assert not play.end().notes


@pytest.mark.parametrize(
    ("url", "body", "member"),
    [
        ("/v1/chat/completions", {"messages": [user("Hi")]}, ""),
        ("/v1/responses", {"input": "Hi"}, ""),
        ("/v1/messages", {"messages": [user("Hi")], "max_tokens": 9}, ""),
        ("/v1/models/m:generateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}, "generationConfig"),
        (
            "/model/m/converse",
            {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
            "inferenceConfig",
        ),
        ("/model/meta.m/invoke", {"prompt": "Hi"}, ""),
        ("/api/chat", {"messages": [user("Hi")]}, "options"),
    ],
)
def test_another_temperature_is_served_and_noted_once(url, body, member):
    def at(heat):
        option = {member: {"temperature": heat}} if member else {"temperature": heat}
        return request(f"POST {url}", {"model": "m", **body, **option})

    play = Play(recording(model(at(0), "Hello"), model(at(0), "Again")))
    assert [said(play, at(0.9)), said(play, at(1))] == ["Hello", "Again"]
    result = play.end()
    (note,) = result.notes
    assert result.verdict is Verdict.SAME and "temperature: 0 -> 0.9" in note


def test_an_option_that_is_made_up_or_masked_is_not_noted():
    def asked(digit, seed):
        return question(user("Hi"), user=f"{digit * 8}-1111-4111-8111-111111111111", seed=seed)

    play = Play(recording(model(asked("a", 1), "Hello")), masks={"fields": ["$.seed"]})
    play.send(asked("b", 2))
    assert not play.end().notes
