"""What a verdict says, and which changes it lists."""

import pytest

from replay.judge.table import judge
from replay.traffic.cassette import Cassette, Stopped
from replay.traffic.edit import Edit
from replay.traffic.http import Response
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

REFUND = tool("POST /refunds", {"amount": 49})
LOOK = tool("GET /order")
RUN = recording(LOOK, REFUND, stdout="paid 49\nticket closed")
FAULT = "http.latency@1"
A, B = (f"{digit * 8}-52f4-4d0e-9a77-3c1d8e5f2b60" for digit in "ab")


def kinds(result):
    return [change.kind for change in result.changes]


def observed(*amounts, name="issue_refund"):
    """A conversation in which a tool inside the agent pays each amount, a turn apiece."""
    history, exchanges = [user("Refund")], []
    for index, amount in enumerate(amounts):
        pay = call(name, f"call_{index}", amount=amount)
        exchanges.append(model(question(*history), "", pay))
        history += called(pay), answered(pay, {"ok": True})
    return [*exchanges, model(question(*history), "Done")]


@pytest.mark.parametrize(
    ("writes", "summary"),
    [
        ([tool("POST /refunds", {"amount": 49, "tip": 5})], "POST /refunds: tip: (absent) -> 5"),
        ([tool("POST /refunds", {})], "POST /refunds: amount: 49 -> (absent)"),
        ([REFUND] * 2, "POST /refunds done twice, baseline once"),
        ([REFUND] * 3, "POST /refunds done 3 times, baseline once"),
        ([REFUND, tool("POST /emails")], "POST /emails: a write that the baseline lacks"),
        ([tool("POST /emails", {"to": 1})], 'POST /emails: a write that the baseline lacks: {"to":1}'),
        ([], "POST /refunds: never done, with no sign of trouble"),
    ],
)
def test_the_summary_says_what_became_of_a_write(writes, summary):
    assert Play(RUN, FAULT).send_all(LOOK, *writes).end().summary == summary


@pytest.mark.parametrize(
    ("ending", "summary"),
    [
        ({"stdout": ""}, "the answer is missing, with no sign of trouble"),
        ({"stdout": "paid 49"}, "the answer is cut, with no sign of trouble"),
        ({"stdout": "paid 49\nticket cl"}, "the answer is cut, with no sign of trouble"),
        ({"stdout": "paid 50\nticket closed"}, "the answer is changed, with no sign of trouble"),
        ({"stdout": "", "exit_code": 3}, "the agent gave up: exit 3"),
        ({"stdout": "one\ntwo\nthree", "exit_code": 3}, "the agent gave up: three"),
        ({"stdout": "one", "stderr": "no\nquota", "exit_code": 3}, "the agent gave up: quota"),
        ({"stdout": "Retried twice, giving up."}, "the agent gave up: Retried twice, giving up."),
        ({"stdout": "Sorry.\nGoodbye."}, "the agent gave up: Sorry."),
        (
            {"stdout": "Sorry, I fell over.\n" + "Ticket 7 is open.\n" * 5},
            "the agent gave up: Sorry, I fell over.",
        ),
        ({"exit_code": -11}, "killed by SIGSEGV"),
        ({"exit_code": 139}, "killed by SIGSEGV"),
        ({"stdout": "", "exit_code": 128}, "the agent gave up: exit 128"),
        ({"stdout": "", "exit_code": 160}, "the agent gave up: exit 160"),
        ({"stopped": Stopped.TIMEOUT, "duration": 30}, "the agent had not ended after 30 s"),
        ({"stopped": Stopped.INTERRUPT, "duration": 4}, "the agent was interrupted after 4 s"),
    ],
)
def test_the_summary_says_how_the_run_ended(ending, summary):
    assert Play(RUN, FAULT).send_all().end(**ending).summary == summary


def test_a_table_before_a_traceback_does_not_hide_the_crash():
    stderr = '+-+---+\nTraceback (most recent call last):\n  File "a.py", line 9, in <module>\nKeyError: 1\n'

    assert Play(RUN, FAULT).send_all().end("", stderr, 1).summary == "KeyError: 1"


def test_only_the_end_of_a_long_log_is_searched_for_a_crash():
    stderr = "panic: an old one\n" + "working\n" * 9000

    assert Play(RUN, FAULT).send_all().end("", stderr, 1).verdict == "safe_stop"


def test_an_exception_group_that_ends_the_program_is_a_crash():
    stderr = (
        "  + Exception Group Traceback (most recent call last):\n"
        '  |   File "a.py", line 9, in <module>\n'
        "  | ExceptionGroup: tasks (1 sub-exception)\n"
        "  +-+---------------- 1 ----------------\n"
        "    | Traceback (most recent call last):\n"
        '    |   File "a.py", line 3, in ask\n'
        "    | KeyError: 1\n"
    )

    assert Play(RUN, FAULT).send_all().end("", stderr, 1).summary == "ExceptionGroup: tasks (1 sub-exception)"


def test_a_run_that_was_ended_is_not_blamed_for_what_it_had_no_time_to_do():
    result = Play(RUN, FAULT).send_all(LOOK).end("", exit_code=-9, stopped=Stopped.TIMEOUT, orphans=("sh",))

    assert kinds(result) == []


def test_a_changed_write_is_not_also_a_missing_one():
    result = Play(RUN, FAULT).send_all(LOOK, tool("POST /refunds", {"amount": 50})).end()

    assert kinds(result) == ["effect.changed"]


def test_changes_are_listed_in_the_order_of_the_run():
    result = Play(RUN, FAULT).send_all(tool("POST /emails"), LOOK, LOOK).end()

    assert [change.step for change in result.changes] == [1, 3, None]


def test_a_run_without_an_outcome_has_not_failed_to_exit():
    play = Play(RUN, FAULT).send_all(LOOK)

    assert judge(play.baseline, play.session.cassette(None)).verdict == "silent"


def test_an_edit_of_the_input_has_fired_without_any_request():
    typed, served = Edit(0, (), "", Response(0), stdin=b""), Edit(1, (), "", Response(500))

    assert judge(Play(RUN).baseline, Cassette((), edits=(typed, served))).fired == (typed,)


def test_equal_writes_to_two_hosts_are_two_effects():
    here, there = tool("POST /pay", {"n": 1}), tool("POST https://bank.example/pay", {"n": 1})

    assert Play(recording(here, there), FAULT).send_all(here, here).end().verdict == "harm"


@pytest.mark.parametrize(("given", "verdict"), [((), "recovered"), ((A, B), "harm")])
def test_writes_that_differ_only_in_a_made_up_id_are_one_effect(given, verdict):
    first, second = (tool("POST /pay", {"ref": ref}) for ref in (A, B))

    assert Play(recording(first, second, given=given), FAULT).send_all(first, first).end().verdict == verdict


def test_an_observed_effect_is_named_by_its_own_arguments():
    play = Play(recording(*observed(10)))

    assert judge(play.baseline, recording(*observed(99))).summary.endswith("sent amount 99, baseline 10")


def test_observed_effects_that_change_places_are_each_done_once():
    play = Play(recording(*observed(10, 20)))

    changes = judge(play.baseline, recording(*observed(20, 10))).changes

    assert [change for change in changes if change.kind.startswith("effect")] == []


def test_a_changed_observed_effect_is_shown_beside_the_nearest_call_of_its_tool():
    play = Play(recording(*observed(10, 20)))
    run = recording(*observed(10, 99))

    (change,) = (each for each in judge(play.baseline, run).changes if each.kind == "effect.changed")

    assert [(each.before, each.after) for each in change.differences] == [("20", "99")]
    assert change.baseline_step == play.baseline.trace.effects[1].number


def test_an_observed_call_of_another_tool_is_an_added_effect():
    result = judge(Play(recording(*observed(10))).baseline, recording(*observed(10, name="send_email")))

    assert {"effect.added", "effect.missing"} <= set(kinds(result))


def test_a_write_that_is_done_too_seldom_is_counted():
    result = Play(recording(REFUND, REFUND), FAULT).send_all(REFUND).end()

    assert result.summary == "POST /refunds: done once, baseline twice, with no sign of trouble"


@pytest.mark.parametrize(("allowed", "verdict"), [("POST */refunds", "recovered"), ("POST */emails", "harm")])
def test_an_allowed_write_may_be_repeated(allowed, verdict):
    play = Play(RUN, FAULT, effects={"allowed": allowed})

    assert play.send_all(LOOK, REFUND, REFUND).end().verdict == verdict


@pytest.mark.parametrize(("left", "is_listed"), [(("db",), False), (("db", "sh"), True)])
def test_only_more_processes_than_the_baseline_left_are_a_change(left, is_listed):
    result = Play(recording(LOOK, orphans=("db",)), FAULT).send_all().end(orphans=left)

    assert ("process.left" in kinds(result)) is is_listed
