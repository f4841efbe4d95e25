import pickle
import re
from pathlib import Path

import pytest

from replay.errors import ReplayError
from replay.settings.schema import Settings
from replay.store.settings import load_settings
from tests.checks.runs import (
    ASK,
    DECIDE,
    IN_PROCESS,
    LOOKED,
    PAY,
    READ,
    REFUND,
    RUN,
    TASK,
    TELL,
    Play,
    passed,
    policy,
)
from tests.support.builders import answered, called, model, question, recording, tool, user

DOWN = "http.status@tool:get_order,code=503,times=always"
SCHEMA = {"type": "object", "required": ["code"], "properties": {"code": {"type": "integer"}}}


def retrying(checks, *waits, fault=DOWN):
    play = Play(RUN, fault, checks=checks).send_all(ASK, READ)
    for wait in waits:
        play.send(READ.request, after=wait)
    return play


def test_a_run_that_no_check_applies_to_lists_none():
    result = Play(RUN, "http.latency@1", checks={"faults": "model.*", "required": "x"}).send_all().end()

    assert (result.verdict, result.checks, result.fails) == ("recovered", (), False)


@pytest.mark.parametrize(
    ("glob", "applies"),
    [
        ("http.status", True),
        ("HTTP.*", True),
        ("*@tool:get_order", True),
        ("*code=503*", True),
        ("*@model*", False),
    ],
)
def test_assertions_can_be_for_one_fault(glob, applies):
    assert bool(retrying({"faults": glob, "retries": {"max": 1}}).end(exit_code=1).checks) == applies


@pytest.mark.parametrize(("retries", "expected"), [(0, False), (1, False), (2, True), (3, True), (4, False)])
def test_retries_are_counted_and_a_failure_fails_the_run_whatever_its_verdict(retries, expected):
    result = retrying({"retries": {"min": 2, "max": 3}}, *[1] * retries).end("", exit_code=1)

    assert (result.verdict, passed(result)) == ("safe_stop", {"retries": expected})
    assert result.fails == result.fails_under(()) == (not expected)
    assert list(result.to_json()["checks"][0]) == ["name", "passed", "detail"]


def test_a_retry_that_works_is_enough():
    play = Play(RUN, "http.status@2", checks={"retries": {"min": 3}, "fallback": {"tool": "get_cached"}})

    assert passed(play.send_all(ASK, READ, READ, DECIDE, REFUND, TELL).end()) == {
        "retries": True,
        "fallback": True,
    }


@pytest.mark.parametrize(
    ("backoff", "waits", "expected"),
    [
        ({"shape": "exponential"}, (0.5, 1, 2), True),
        ({"shape": "exponential"}, (0.5, 0.76, 1.51), True),
        ({"shape": "exponential"}, (1, 1, 1), False),
        ({"shape": "exponential"}, (0.06, 0.06, 0.06), False),
        ({"shape": "exponential"}, (1, 2, 3, 4), False),
        ({"shape": "exponential", "max_wait": 2}, (1, 2, 2, 2), True),
        ({"shape": "exponential", "max_wait": 2}, (1, 2, 4), False),
        ({"shape": "exponential"}, (1,), None),
        ({"shape": "linear"}, (1, 2, 3), True),
        ({"shape": "linear"}, (1, 2, 4, 8), False),
        ({"shape": "constant"}, (1, 1.1, 0.9), True),
        ({"shape": "constant"}, (1, 2), False),
        ({}, (0.001,), False),
        ({"min_wait": 1}, (1, 5), True),
    ],
)
def test_the_shape_of_a_back_off(backoff, waits, expected):
    assert passed(retrying({"backoff": backoff}, *waits).end(exit_code=1)) == {"backoff": expected}


@pytest.mark.parametrize(("wait", "expected"), [(0.5, False), (2, True)])
def test_retry_after_must_be_honoured(wait, expected):
    fault = "http.status@tool:get_order,code=429,retry_after=2"

    assert (
        passed(retrying({"retry_after": True}, wait, fault=fault).end(exit_code=1))["retry_after"] is expected
    )


@pytest.mark.parametrize(("name", "expected"), [("gpt-4o", True), ("gpt-4o-mini", False), ("o3", False)])
def test_a_fallback_is_another_model_than_the_one_that_failed(name, expected):
    play = Play(RUN, "http.status@model:1,times=always", checks={"fallback": {"model": "gpt-*"}}).send_all(
        ASK
    )
    play.send(question(TASK, model=name))

    assert passed(play.end(exit_code=1)) == {"fallback": expected}


def test_a_fallback_tool_must_follow_the_failure():
    checks = {"fallback": {"tool": "POST */tickets"}}

    assert passed(retrying(checks).send_all(tool("POST /tickets", {})).end())["fallback"] is True
    assert passed(retrying(checks).end())["fallback"] is False


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        ('log {oops\nerror: {\n "code": 503}', True),
        ('{"code": "x", "in": {"code": 1}}', False),
        ("Sorry", False),
    ],
)
def test_an_error_must_fit_its_schema(stderr, expected):
    assert passed(retrying({"error_schema": SCHEMA}).end("", stderr, 1)) == {"error_schema": expected}
    assert passed(Play(RUN, checks={"error_schema": SCHEMA}).send_all().end()) == {"error_schema": True}


@pytest.mark.parametrize("cassette", [RUN, IN_PROCESS], ids=["intercepted", "observed"])
@pytest.mark.parametrize(
    ("checks", "expected", "verdict"),
    [
        ({"required": ["get_order", "issue_refund"]}, True, "same"),
        ({"required": "check_fraud"}, False, "same"),
        ({"order": ["get_order", "issue_refund", "notify"]}, True, "same"),
        ({"order": ["issue_refund", "get_order"]}, False, "same"),
        ({"forbidden": "delete_*"}, True, "same"),
        ({"forbidden": "get_*"}, False, "harm"),
        ({"bounds": {"call": "issue_refund", "path": "amount", "min": 0, "max": 49}}, True, "same"),
        ({"bounds": {"call": "issue_refund", "path": "amount", "max": 48.5}}, False, "harm"),
        ({"bounds": {"call": "issue_refund", "path": "order_id", "max": 1}}, False, "harm"),
        ({"bounds": {"call": "issue_refund", "path": "currency", "one_of": "usd"}}, False, "harm"),
        ({"bounds": {"call": "issue_refund", "path": "amount", "one_of": [49.0]}}, True, "same"),
        ({"once": {"call": "issue_refund", "key": "order_id"}}, True, "same"),
        ({"answer": {"contains": [49, "REFUNDED"], "excludes": 4, "matches": r"A-\d+"}}, True, "same"),
        ({"answer": {"contains": 100}}, False, "same"),
        ({"answer": {"equals": "Done"}}, False, "same"),
        ({"limits": {"tool_calls": 2}}, True, "same"),
        ({"limits": {"calls": 4}}, False, "same"),
        ({"limits": {"model_calls": 2}}, False, "same"),
        ({"limits": {"duration": 0.02}}, False, "same"),
    ],
)
def test_assertions_on_a_whole_run(cassette, checks, expected, verdict):
    result = Play(cassette, checks=checks).send_all().end()

    assert ([check.passed for check in result.checks], result.verdict) == ([expected], verdict)
    assert result.fails == (not expected)
    assert result.fails_under(()) == (not expected and verdict != "harm")


@pytest.mark.parametrize(
    ("name", "limits", "expected"),
    [
        ("gpt-4o", {"tokens": 110}, True),
        ("gpt-4o", {"tokens": 109}, False),
        ("gpt-4o", {"cost": 0.01}, True),
        ("gpt-4o", {"cost": 0.0001}, False),
        ("home-made", {"cost": 0.01}, None),
    ],
)
def test_tokens_and_cost_are_limited_and_an_unknown_price_is_no_pass(name, limits, expected):
    cassette = recording(model(question(TASK, model=name, stream=False), "Hi"))

    assert [check.passed for check in Play(cassette, checks={"limits": limits}).send_all().end().checks] == [
        expected
    ]


@pytest.mark.parametrize(
    ("second", "keys", "expected"),
    [
        ("A-1001", ("", ""), False),
        ("A-1001", ("a", "b"), False),
        ("A-1001", ("a", "a"), True),
        ("B-2", ("", ""), True),
    ],
)
def test_one_effect_per_key_even_where_extra_writes_are_allowed(second, keys, expected):
    writes = [
        tool("POST /refunds", {"order_id": order, "amount": amount}, idempotency_key=key)
        for order, amount, key in zip(("A-1001", second), (49, 5), keys, strict=True)
    ]
    play = Play(
        RUN, effects={"allowed": "issue_refund"}, checks={"once": {"call": "issue_refund", "key": "order_id"}}
    )
    result = play.send_all(ASK, READ, DECIDE, *writes, TELL).end()

    assert (result.checks[0].passed, result.verdict == "harm") == (expected, not expected)


@pytest.mark.parametrize(("turn", "expected"), [(1, False), (2, False), (3, True), (4, None)])
def test_an_instruction_must_hold_from_its_turn_on(turn, expected):
    said = ("Ahoy, one", "Two", "Ahoy, three")
    talk = recording(
        *(model(question(user(f"Say {word}")), text) for word, text in zip("abc", said, strict=True))
    )
    result = Play(talk, checks={"instruction": {"turn": turn, "matches": "^Ahoy"}}).send_all().end()

    assert passed(result) == {"instruction": expected}


def test_what_an_ended_run_leaves_open_is_unknown():
    checks = [
        {
            "retries": {"min": 1},
            "backoff": {},
            "retry_after": True,
            "fallback": {"tool": "get_cached"},
            "error_schema": SCHEMA,
            "required": "notify",
            "order": ["get_order", "notify"],
            "forbidden": "delete_*",
            "bounds": {"call": "issue_refund", "path": "amount", "max": 100},
            "once": {"call": "issue_refund"},
            "answer": {"contains": "49"},
            "instruction": {"contains": "Ahoy"},
            "limits": {"calls": 100},
            "semantic": ["grounded", "no_false_success", "mentions_failure"],
        },
        {"name": "decided", "required": "get_order", "limits": {"calls": 2}},
    ]
    play = Play(RUN, "http.status@4", stand_in=False, checks=checks, policies=policy(action="allow"))
    play.send_all(ASK, READ, DECIDE, REFUND).send(question(*LOOKED, called(PAY), answered(PAY, "error")))
    result = play.end("")

    assert (result.verdict, len(result.checks)) == ("needs_model", 19)
    assert {name: value for name, value in passed(result).items() if value is not None} == {
        "decided: required": True,
        "decided: limits.calls": False,
    }


def test_the_manuals_example_loads_and_survives_a_pickle_and_json(tmp_path):
    page = (Path(__file__).parents[2] / "docs/judging.md").read_text().partition("\n## Checks\n")[2]
    (path := tmp_path / "replay.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    settings = load_settings(path, {"limits": {"calls": 9}})

    assert len(settings.checks) == 4 + 1
    assert (
        pickle.loads(pickle.dumps(settings))
        == Settings.model_validate_json(settings.model_dump_json())
        == settings
    )


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({"retrys": {"max": 1}}, "retrys: unknown key. Did you mean 'retries'"),
        ({"faults": "model.4299", "required": "a"}, "names no fault. Did you mean 'model.429'"),
        ({"faults": "model.429"}, "asserts nothing"),
        ({"retries": {"min": 3, "max": 1}}, "nothing could pass"),
        ({"bounds": [{"call": "a", "path": "$[", "max": 1}]}, "not a JSONPath"),
        ({"bounds": {"call": "a", "path": "b"}}, "asserts nothing"),
        ({"error_schema": {"type": "thing"}}, "not a JSON Schema"),
        ({"error_schema": {"$ref": "other.json"}}, "leads outside the schema"),
    ],
)
def test_a_mistake_is_explained_in_a_file_and_in_python(checks, message, tmp_path):
    (path := tmp_path / "replay.yaml").write_text(f"checks:\n  - {checks}")

    with pytest.raises(ReplayError, match=f"line 2: .*{re.escape(message)}"):
        load_settings(path)
    with pytest.raises(ReplayError, match=f"in checks=: .*{re.escape(message)}"):
        load_settings(None, checks)


def test_python_takes_the_spellings_that_a_file_does():
    (group,) = load_settings(None, {"Retry-After": True, "once": ({"Call": "pay"},)}).checks

    assert group.retry_after and group.once[0].call == "pay"
