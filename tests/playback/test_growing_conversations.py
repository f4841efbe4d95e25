"""A conversation is read from where the last request left off, which must never show."""

from dataclasses import replace
from random import Random

from replay.playback.canonical import _ordered, _Reading, canonical
from replay.playback.masks import Masks
from replay.settings import schema
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Item
from tests.support.builders import answered, call, called, question, user


def turn(rng, number):
    def value():
        return rng.choice(["plain", f"at 10:00:{rng.randrange(10, 60)}", "2024-01-02 and 2024-01-03"])

    calls = [
        Item("assistant", "call", value(), (), "look", f"c{number}{at}") for at in range(rng.randrange(4))
    ]
    results = [Item("tool", "result", value(), (), "", each.call_id) for each in calls]
    rng.shuffle(results)
    return [Item("user", "text", value(), ()), *calls, *results]


def test_a_conversation_that_grows_or_is_cut_back_reads_as_it_does_afresh():
    rng, masks = Random(3), Masks(schema.Masks())
    for _ in range(20):
        reading, items = _Reading(), []
        for number in range(12):
            items = items[: rng.choice([len(items), rng.randrange(len(items) + 1)])] + turn(rng, number)
            sent = items[: rng.randrange(len(items) + 1)]
            system = Item("system", "text", rng.choice(["Be brief at 09:00:01", "Be kind"]), ())
            reading = reading.continued((system, *sent), masks)

            assert reading == _Reading().continued((system, *sent), masks)


def test_results_without_ids_are_put_in_the_order_of_their_tools():
    calls = [Item("assistant", "call", {}, (), name) for name in "ab"]
    results = [replace(each, role="tool", kind="result") for each in calls]

    assert _ordered([*calls, *reversed(results)]) == [*calls, *results]
    assert _ordered([*calls, *reversed(results)], start=2) == results
    assert _ordered(results[::-1]) == results[::-1]


def test_results_that_arrive_in_another_order_make_the_same_question():
    calls = [call("look", f"call_{n}", n=n) for n in range(3)]
    results = [answered(each, each.arguments) for each in calls]
    masks = Masks(schema.Masks())
    asked = [question(user("Hi"), called(*calls), *each) for each in ([], results[::-1], results)]

    _, backwards, forwards = (canonical(codec_for(each), each, masks) for each in asked)

    assert backwards == forwards
