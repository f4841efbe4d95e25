"""The plan starts from the writes, and stays bounded."""

import json
from collections import Counter
from itertools import islice
from random import Random

import pytest

from replay.campaign.kinds import MOST_STEPS
from replay.campaign.origins import writes_of
from replay.campaign.plan import planned
from replay.campaign.selection import selected
from replay.faults.mutation.mutator import Mutator
from replay.traffic.footprint import Expected, Place, Usual
from tests.report.campaigns import conversation, paying
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

ORDER = {"id": "A-1", "lines": [{"sku": "k", "held": False}, {"sku": "m", "held": True}], "total": 49}


def mutator_of(cassette):
    return Mutator(Play(cassette).baseline.trace)


def specs(plan):
    return [mutant.faults[0] for mutant in plan]


def said(mutator, spec):
    (edit,) = mutator.edits([spec])
    return mutator.site(mutator.trace.step(edit.exchange)).with_response(edit.response).decoded.turn


def leaving(*changes, tools=()):
    """Each change is a place, the model call after which it shows, and the line that it gains."""
    places = {
        Place(path): Expected(
            Place(path), None, (line,), (), Counter([line]), Counter(), (), True, {line: at}
        )
        for path, at, line in changes
    }
    return Usual(places, tools=frozenset(tools))


def chat(*texts):
    return recording(*(model(question(user(f"Step {at}")), text) for at, text in enumerate(texts)))


def shell(*commands):
    messages, exchanges = [user("Go")], []
    for at, command in enumerate(commands):
        asked = call("bash", f"call_{at}", command=command, timeout=25000)
        exchanges.append(model(question(*messages), "", asked))
        messages += [called(asked), answered(asked, "fine")]
    return recording(*exchanges, model(question(*messages), "Done."))


def test_a_request_gets_its_repeat_its_lost_reply_and_a_wrong_value_and_then_what_feeds_it():
    reading = call("get_order", order_id="A-1"), tool("GET /orders/A-1", result=ORDER)
    plan = specs(islice(planned(mutator_of(conversation([reading], [paying()])), (), 0), 16))

    assert plan[:3] == [
        "call.duplicate@model:2",
        "tool.lost_reply@tool:issue_refund,how=gateway",
        "call.wrong_argument@model:2,path=$.amount,how=units",
    ]
    assert "json.wrong@tool:get_order,path=$.total,how=units" in plan
    assert "json.drop@tool:get_order,path=$.lines[0].held" in plan


def test_of_a_shells_calls_only_those_that_change_the_state_are_writes():
    mutator = mutator_of(shell("ls", "echo 7 25 >> fees.txt"))
    writes = writes_of(mutator, leaving(("fees.txt", 2, "7 25"), ("made at start", 0, "x"), tools=["bash"]))
    repeat, lost, wrong = specs(islice(planned(mutator, (), 0, writes), 3))

    assert [(each.name, each.site) for each in writes] == [("fees.txt", "tool:bash:2")]
    assert (repeat, lost) == ("call.duplicate@model:2", "tool.lost_reply@tool:bash:2,how=gateway")
    assert said(mutator, wrong).calls[0].arguments == {"command": "echo 7 250 >> fees.txt", "timeout": 25000}


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("In 3 steps:\n```bash\npay 25\n```\nThen:\n```bash\nls\n```", "```bash\npay 25\n```"),
        (
            "fees.py\n```\n<<<<<<< SEARCH\n15\n=======\n25\n>>>>>>> REPLACE\n```",
            "fees.py\n```\n<<<<<<< SEARCH",
        ),
        ("Thought: pay.\n<code>\npay(25)\n</code>", "<code>\npay(25)\n</code>"),
        ("Thought: pay.\n<code>\nlook()\npay(25)\n", "pay(25)"),
        ('{"do": [{"pay":25}, {"log":1}]}', '{"pay":25}'),
    ],
)
def test_an_action_that_is_written_as_text_is_repeated_and_gets_a_wrong_value(text, action):
    mutator = mutator_of(chat("Let me see.", text, "Done."))
    writes = writes_of(mutator, leaving(("fees.txt", 2, "fee: 25")))
    repeat, lost, wrong = specs(islice(planned(mutator, (), 0, writes), 3))

    assert said(mutator, repeat).text.count(action) == 2
    assert lost == "http.status@model:3,code=504,times=3"
    assert said(mutator, wrong).text == text.replace("25", "250")


def test_a_value_is_followed_back_past_the_answer_that_only_approves():
    asked = chat('{"amount": 120}', '{"note": "fine by me", "review": {"blocked": false}}').exchanges
    plan = specs(islice(planned(mutator_of(recording(*asked, tool("POST /pay", {"sum": 120}))), (), 0), 6))

    assert "model.wrong_value@model:1,value=120" in plan[:3]
    assert "model.bad_json@model:2,how=missing,path=$.review.blocked" in plan


def test_every_field_of_a_result_an_answer_and_a_call_is_dropped_in_turn():
    wide = {**{f"f{n}": n for n in range(12)}, **ORDER}
    cassette = recording(
        tool("GET /orders/A-1", result=wide),
        model(question(user("1")), f"So:\n```json\n{json.dumps(wide)}\n```"),
        model(question(user("2")), "", call("final_result", **wide)),
    )
    plan = specs(planned(mutator_of(cassette), (), 0))

    for form in ("json.drop@1", "model.bad_json@model:1,how=missing", "call.missing_argument@model:2"):
        assert {f"{form},path=$.{path}" for path in ("f11", "total", "lines[1].held")} <= set(plan)


def test_every_write_has_its_three_before_any_step_has_ten_and_other_faults_come_between():
    mutator = mutator_of(conversation(*([paying(100 + n)] for n in range(40))))
    plan = list(islice(planned(mutator, (), 0), 260))
    main = ("call.duplicate", "tool.lost_reply", "call.wrong_argument")
    firsts = {(each.fault, each.site): each.number for each in reversed(plan) if each.fault in main}

    assert len(firsts) == 120
    assert max(Counter(each.site for each in plan[: max(firsts.values())]).values()) < 10
    assert "model:41" in {each.site for each in plan[:10]}


def test_a_long_recording_is_planned_by_kinds_unless_more_is_asked_for():
    def mutator(length):
        reads = [tool(f"GET /orders/{n}", result={"n": n}) for n in range(length)]
        return mutator_of(recording(*reads[:9], tool("GET /stock"), *reads[9:], tool("POST /refunds", {})))

    short, long = (list(planned(mutator(length), (), 0)) for length in (MOST_STEPS, 300))
    more = islice(planned(mutator(MOST_STEPS), (), 0, unbounded=True), len(short) + 50)

    assert len(short) == len(long)
    assert {each.site for each in long if each.fault == "http.refused"} == {"1", "10", "152", "301", "302"}
    assert len({each.site for each in more if each.fault == "http.refused"}) > 5
    assert len(list(planned(mutator(40), selected(["http.refused,times=1"], ()), 0))) == 42


def test_a_wrong_value_changes_only_that_word_and_a_repeat_only_adds():
    rng = Random(1)
    pieces = ["25", "125", " 2.25", "x25", " ", " ", "\n", "\n```\n", "<code>", "</code>", "é", "(", "pay"]
    for _ in range(60):
        text = "".join(rng.choices(pieces, k=rng.randrange(20)))
        mutator = mutator_of(chat(f"pay 25 {text}"))
        wrong = said(mutator, "model.wrong_value,value=25,to=§").text
        twice = iter(said(mutator, "model.repeat_action,value=25").text)

        assert wrong.startswith("pay § ") and wrong.replace("§", "25") == f"pay 25 {text}"
        assert not any(mark in wrong for mark in ("1§", ".§", "x§", "§1"))
        assert all(character in twice for character in f"pay 25 {text}")
