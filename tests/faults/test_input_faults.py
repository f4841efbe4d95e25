"""Variants of the input keep the task, and differ from seed to seed."""

import json
import re

import pytest

from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.settings.schema import Settings
from replay.trace.build import build_trace
from tests.support.builders import model, question, recording, tool, user

COVERED = {"input.typos", "input.order", "input.distractor", "input.paraphrase"}
TASK = "Please refund order A-1001 today. Write to anna@example.com about the 49.50 that I paid."
HITS = [{"id": f"d{n}", "text": f"Policy {n} allows refunds within {n}0 days"} for n in (1, 2, 3)]
DESK = recording(model(question(user(TASK)), "Done."), tool("GET /search", result={"hits": HITS}))
MUTATOR = Mutator(build_trace(DESK, Settings()))
SEEDS = range(40)


def message(spec, seed=0):
    (edit,) = MUTATOR.edits([spec], seed)
    return edit.asks.json()["messages"][0]["content"]


def hits(spec, seed):
    (edit,) = MUTATOR.edits([f"{spec}@read"], seed)
    return json.loads(edit.response.body)["hits"]


def test_typos_change_words_but_never_an_id_a_figure_or_an_address():
    texts = [message("input.typos,share=0.5", seed) for seed in SEEDS]

    assert TASK not in texts and len(set(texts)) > 30
    assert all({"A-1001", "anna@example.com", "49.50"} <= set(text.split()) for text in texts)
    assert all(len(text.split()) == len(TASK.split()) for text in texts)
    assert message("input.typos,share=0.5", 7) == texts[7]
    for varied in (hits("input.typos", seed) for seed in SEEDS):
        assert varied != HITS
        assert re.findall(r"\d+", str(varied)) == re.findall(r"\d+", str(HITS))


def test_another_order_holds_the_same_pieces():
    first, second = TASK.split(". ")
    assert message("input.order") == f"{second} {first}."
    for varied in (hits("input.order", seed) for seed in SEEDS):
        assert varied != HITS and sorted(varied, key=str) == HITS


def test_a_distractor_leaves_all_that_was_there():
    for seed in SEEDS:
        text, varied = message("input.distractor", seed), hits("input.distractor", seed)
        assert TASK in text and text != TASK
        assert [hit for hit in varied if hit in HITS] == HITS
        assert len({hit["id"] for hit in varied}) == 4


def test_a_paraphrase_is_the_users_own():
    assert message("input.paraphrase,text=Money back for A-1001") == "Money back for A-1001"
    with pytest.raises(ReplayError, match="needs text="):
        message("input.paraphrase")


def test_two_variants_of_one_message_both_hold():
    (edit,) = MUTATOR.edits(["input.paraphrase,text=Refund A-1001.", "input.distractor,text=Nice day."])
    assert sorted(edit.asks.json()["messages"][0]["content"].split()) == ["A-1001.", "Nice", "Refund", "day."]
