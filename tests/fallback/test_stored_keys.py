"""Users keep answers under their questions' keys, so a codec that reads more must not change those."""

import pytest

from replay.store.continuations import Continuations
from replay.traffic.codecs.answer import compose
from replay.traffic.conversation import Turn
from tests.support.builders import Play, model, question, recording, request, user

SHELL = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
SHOP = {"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "pay"}]}
WITH_SHELL = {
    "model": "gpt-5",
    "input": [
        user("Tidy."),
        SHELL,
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "a"}]},
    ],
    "tools": [{"type": "local_shell"}, {"type": "computer_use_preview"}, SHOP],
}


def in_thread(previous):
    thread = {"type": "continue", "previous_message_id": previous}
    return request(
        "POST /v1/messages", {"model": "m", "max_tokens": 9, "messages": [user("Go on.")], "thread": thread}
    )


def posed(asked):
    session = Play(recording(model(question(user("Hi")), "Hello."))).session
    return session.question(asked, session.respond(asked, 0))


@pytest.mark.parametrize(
    ("asked", "key"),
    [
        (request("POST /v1/responses", WITH_SHELL), "58e27e4ccc4c05f320ac95cb"),
        (in_thread("msg_a"), "3b7a441ec332f99a8c7b5fb3"),
    ],
    ids=["shell", "thread"],
)
def test_an_answer_that_the_first_release_kept_is_found(asked, key):
    kept, new = Continuations(None), posed(asked)
    kept.add(key, 0, new.continuation(compose(new.codec, asked, Turn("Kept.")), "m"))

    assert new.answered_by(kept.answer(new)).turn.text == "Kept."


def test_the_same_words_in_another_thread_get_no_answer_that_was_kept_for_this_one():
    kept, first = Continuations(None), posed(in_thread("msg_a"))
    kept.add(first.key, 0, first.continuation(compose(first.codec, first.request, Turn("Kept.")), "m"))

    assert kept.answer(posed(in_thread("msg_a"))) and not kept.answer(posed(in_thread("msg_b")))
