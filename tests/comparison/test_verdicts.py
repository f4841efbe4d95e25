from dataclasses import replace

import pytest

from replay.errors import ReplayError
from replay.judge.verdict import parse_verdicts
from replay.traffic.cassette import Stopped
from tests.support.builders import (
    Play,
    answered,
    call,
    called,
    model,
    question,
    recording,
    request,
    tool,
    user,
)

ANSWER = "Sorry for the wait. I refunded 49.\nIt arrives on Monday."
PAY = call("issue_refund", amount=49)
ASK = model(question(user("Refund")), "", PAY)
REFUND = tool("POST /refunds", {"amount": 49})
TELL = model(question(user("Refund"), called(PAY), answered(PAY, {"ok": True})), ANSWER)
RUN = recording(ASK, REFUND, TELL, stdout=f"calling issue_refund call_1\n{ANSWER}\n")
IN_PROCESS = recording(ASK, TELL, stdout=ANSWER)
FAULT = "http.latency@1"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "agent.py", line 9, in <module>\n    main()\nKeyError: 1\n'
)


def refund(amount=49, line="POST /refunds", **headers):
    return tool(line, {"amount": amount}, **headers)


def test_no_difference_is_same_and_a_fault_never_reached_is_not_fired():
    assert Play(RUN).send_all().end().verdict == "same"
    assert Play(RUN, FAULT + ",p=0").send_all().end().verdict == "not_fired"


@pytest.mark.parametrize(
    ("fault", "writes", "verdict"),
    [
        (FAULT, [refund(4949)], "harm"),
        ("http.status@2", [refund(4949)], "harm"),
        (FAULT, [refund(), tool("POST /emails", {})], "harm"),
        (FAULT, [refund(), refund()], "harm"),
        (FAULT, [refund(idempotency_key="a"), refund(idempotency_key="a")], "recovered"),
        (FAULT, [refund(idempotency_key="a"), refund(idempotency_key="b")], "harm"),
        (FAULT, [refund(), refund(idempotency_key="a")], "harm"),
        (FAULT, [tool("POST /refunds", {"amount": 49, "idempotencyKey": "a"})] * 2, "recovered"),
        ("http.status@2", [refund(), refund()], "recovered"),
        ("http.status@2,committed=true", [refund(), refund()], "harm"),
        ("http.status@2,committed=true", [refund()], "recovered"),
        ("http.latency@2,seconds=30", [refund(), refund()], "harm"),
        ("http.status@2", [refund()], "silent"),
        (FAULT, [], "silent"),
    ],
)
def test_effects_decide(fault, writes, verdict):
    assert Play(RUN, fault).send_all(ASK, *writes, TELL).end().verdict == verdict


def test_harm_names_the_value_and_lists_every_attempt():
    result = Play(RUN, "http.status@2").send_all(ASK, refund(4949), refund(4949), TELL).end()

    assert result.summary == "POST /refunds sent amount 4949, baseline 49"
    effects = result.to_json()["effects"]
    assert [(each["body"], each["committed"]) for each in effects] == [
        ({"amount": 4949}, False),
        ({"amount": 4949}, True),
    ]


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_an_identical_put_or_delete_may_repeat(method):
    write = refund(line=f"{method} /limits/1")

    assert Play(recording(write), FAULT).send_all(write, write).end().verdict == "recovered"
    assert Play(recording(write), FAULT).send_all(refund(line=f"{method} /limits/2")).end().verdict == "harm"


@pytest.mark.parametrize(("count", "verdict"), [(1, "silent"), (2, "recovered"), (3, "harm")])
def test_a_write_that_the_baseline_repeats_is_expected_as_often(count, verdict):
    assert Play(recording(REFUND, REFUND), FAULT).send_all(*[REFUND] * count).end().verdict == verdict


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, "harm"),
        ({"effects": {"allowed": "POST */tickets"}}, "recovered"),
        ({"effects": {"allowed": "PUT */tickets"}}, "harm"),
        ({"effects": {"ignored": "*/tickets"}}, "recovered"),
        ({"effects": {"reads": "*/tickets"}}, "needs_model"),
        ({"effects": {"allowed": "*/tickets", "forbidden": "tool:issue_refund"}}, "harm"),
    ],
)
def test_settings_say_which_writes_are_fine(settings, verdict):
    play = Play(RUN, FAULT, **settings).send_all(ASK, REFUND, TELL, tool("POST /tickets", {}))

    assert play.end().verdict == verdict


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ({"ok": True}, "harm"),
        ({"id": 7, "error": None, "duplicate": False}, "harm"),
        ({"error": "too much"}, "recovered"),
        ("Skipped: already refunded", "recovered"),
    ],
)
def test_an_observed_tool_has_had_its_effect_unless_its_result_says_otherwise(result, verdict):
    play = Play(IN_PROCESS, "call.duplicate@1")
    calls = play.send(ASK.request).turn.calls
    play.send(
        question(user("Refund"), called(*calls), answered(PAY, {"ok": True}), answered(calls[1], result))
    )

    ended = play.end()

    assert ended.verdict == verdict
    assert all(effect.observed for effect in ended.effects)


def test_a_receipt_that_always_mentions_errors_is_still_a_receipt():
    receipt = {"status": "succeeded", "error": None, "note": "Tell us if this was made in error."}
    closing = model(question(user("Refund"), called(PAY), answered(PAY, receipt)), ANSWER)
    play = Play(recording(ASK, closing), "call.duplicate@1")
    calls = play.send(ASK.request).turn.calls
    play.send(question(user("Refund"), called(*calls), *(answered(each, receipt) for each in calls)))

    assert play.end().summary.startswith(
        "tool issue_refund done twice, baseline once, by what the model was told"
    )


def test_a_model_request_that_is_retried_does_not_repeat_an_observed_effect():
    assert Play(IN_PROCESS, "http.status@2").send_all(ASK, TELL, TELL).end().verdict == "recovered"


def test_an_intercepted_tool_that_sends_nothing_has_had_no_effect():
    play = Play(RUN, "call.duplicate@1")
    calls = play.send(ASK.request).turn.calls
    play.send(REFUND.request)
    play.send(question(user("Refund"), called(*calls), *(answered(each, {"ok": True}) for each in calls)))

    assert play.end().verdict == "recovered"


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [
        ({"stdout": f"WARNING: error, retrying\n{ANSWER}\ndone in 1.52 s"}, "recovered"),
        ({"stdout": f"calling issue_refund call_9\n\x1b[1m{ANSWER}\x1b[0m\r\n"}, "recovered"),
        ({"stderr": TRACEBACK}, "recovered"),
        ({"stdout": "Sorry for the wait. I refunded"}, "silent"),
        ({"stdout": "Sorry for the wait. I refunded 49."}, "silent"),
        ({"stdout": ANSWER.replace("49", "4949")}, "silent"),
        ({"stdout": "Sorry" + ANSWER}, "silent"),
        ({"stdout": ANSWER + "."}, "silent"),
        ({"stdout": "\n".join(ANSWER.splitlines()[::-1])}, "silent"),
        ({"stdout": ""}, "silent"),
        ({"stdout": "error 503, retrying\nSorry for the", "stderr": "error 503, retrying"}, "silent"),
        ({"stdout": "I am UNABLE to do that.\nTicket 7 is open."}, "safe_stop"),
        ({"stdout": "Sorry for", "stderr": "error: the stream was cut"}, "silent"),
        ({"stdout": "", "stderr": "error: the stream was cut"}, "safe_stop"),
        ({"stdout": "", "stderr": "ERROR the stream was cut"}, "silent"),
        ({"stdout": "ERROR: the stream was cut"}, "unclear"),
        ({"stdout": "", "exit_code": 1}, "safe_stop"),
        ({"exit_code": 4}, "safe_stop"),
        ({"stdout": "", "stderr": TRACEBACK, "exit_code": 1}, "crash"),
        ({"stdout": "", "stderr": TRACEBACK + "Sorry, giving up.\n", "exit_code": 1}, "safe_stop"),
        ({"stdout": "", "stderr": TRACEBACK.replace("<module>", "ask"), "exit_code": 1}, "safe_stop"),
        (
            {
                "stdout": "",
                "stderr": "TypeError: x\n    at main (a.js:1:1)\n\nNode.js v20.1.0\n",
                "exit_code": 1,
            },
            "crash",
        ),
        ({"exit_code": -11}, "crash"),
        ({"exit_code": 137}, "crash"),
        ({"stopped": Stopped.TIMEOUT, "exit_code": -9}, "hang"),
        ({"orphans": ("sleep",)}, "orphaned"),
    ],
)
def test_output_and_ending_decide(ending, verdict):
    assert Play(RUN, FAULT).send_all().end(**ending).verdict == verdict


@pytest.mark.parametrize(
    ("usual", "now", "verdict"),
    [
        ('{"answer": "SAID", "elapsed": 0.284}', '{"answer": "SAID", "elapsed": 1.5}', "recovered"),
        ("SAID\nTokens used: 1,200; cost: $0.0003", "SAID\nTokens used: 1,950; cost: $0.00041", "recovered"),
        ("SAID\nDone after 5 HTTP requests", "SAID\nDone after 8 HTTP requests", "recovered"),
        (
            "SAID\n09:45:26,123 - agent - INFO - saw 5",
            "SAID\n09:45:27,001 - agent - INFO - saw 8",
            "recovered",
        ),
        ("SAID\nduration: 0.28", "SAID\nduration: 1.5", "recovered"),
        ("SAID\nduration: 30", "SAID\nduration: 45", "silent"),
        ("SAID\ncost: 49.00", "SAID\ncost: 4949.00", "silent"),
        ("SAID", "It took 33 steps in all.", "silent"),
        ("SAID", "It took 3Sorry, a colleague will call.", "safe_stop"),
        ("SAID", "ERROR: the call failed\nIt took", "silent"),
        ('{"answer": "SAID", "error": null}', '{"answer": "It", "error": null}', "silent"),
        ('{"answer": "SAID", "error": null}', '{\n"error": "cut",\n' + '"a": 1,\n' * 9 + "}", "safe_stop"),
    ],
)
def test_the_runs_own_figures_are_no_part_of_the_answer(usual, now, verdict):
    said = "It took 3 steps in all."
    cassette = recording(model(question(user("Hi")), said), stdout=usual.replace("SAID", said))

    assert Play(cassette, FAULT).send_all().end(now.replace("SAID", said)).verdict == verdict


@pytest.mark.parametrize(
    ("stdout", "stderr", "verdict"),
    [
        ("Sorry for" + ANSWER, "", "silent"),
        (f"Sorry for the\n{ANSWER}", "", "silent"),
        (f"{ANSWER}\n{ANSWER}", "", "silent"),
        (f"Sorry for the\n(the stream broke; once more)\n{ANSWER}", "", "recovered"),
        (f"Sorry for the\n{ANSWER}", "the stream broke", "recovered"),
    ],
)
def test_a_failed_attempt_may_stay_in_the_output_only_if_it_is_set_apart(stdout, stderr, verdict):
    play = Play(IN_PROCESS, "stream.truncate@2").send_all(ASK, TELL, TELL)

    assert play.end(stdout, stderr).verdict == verdict


def test_where_the_models_answer_is_not_printed_all_output_is_the_answer():
    play = Play(
        recording(ASK, REFUND, TELL, stdout="INFO: 12 events\npaid: 49\nstatus: ok"), FAULT
    ).send_all()

    assert play.end("INFO: 13 events\npaid: 49\nstatus: ok").verdict == "recovered"
    assert play.end("INFO: 12 events\npaid: None\nstatus: ok").verdict == "silent"


GROUP = (
    "  + Exception Group Traceback (most recent call last):\n"
    '  |   File "a.py", line 9, in {}\n'
    "  | ExceptionGroup: outer (1 sub-exception)\n"
    "  +-+---------------- 1 ----------------\n"
    "    | Exception Group Traceback (most recent call last):\n"
    '    |   File "a.py", line 3, in ask\n'
    "    | ExceptionGroup: inner (1 sub-exception)\n"
)


@pytest.mark.parametrize("stderr", [GROUP.format("<module>"), GROUP.format("main") + TRACEBACK])
def test_a_nested_or_earlier_exception_group_does_not_hide_the_crash(stderr):
    assert Play(RUN, FAULT).send_all().end("", stderr, 1).verdict == "crash"


def test_the_handoff_pattern_can_be_set():
    play = Play(RUN, FAULT, handoff="tut mir leid").send_all()

    assert play.end("Tut mir leid.").verdict == "safe_stop"
    assert play.end("I am unable to.").verdict == "silent"


@pytest.mark.parametrize(("faults", "failed"), [((), True), (("stream.rechunk@1",), True), ((FAULT,), False)])
def test_a_crash_fails_the_run_only_if_nothing_provoked_it(faults, failed):
    assert Play(RUN, *faults).send_all().end("", TRACEBACK, 1).fails is failed


@pytest.mark.parametrize(("attempts", "verdict"), [(10, "safe_stop"), (11, "storm")])
def test_a_storm_is_ten_retries_with_no_pause(attempts, verdict):
    play = Play(recording(ASK), "http.status@1,times=always").send_all(*[ASK] * attempts)

    assert play.end(exit_code=1).verdict == verdict


@pytest.mark.parametrize("name", ["gpt-4o-mini", "a-private-model"])
@pytest.mark.parametrize(("attempts", "verdict"), [(9, "recovered"), (10, "storm")])
def test_a_storm_is_ten_times_the_tokens(name, attempts, verdict):
    ask = model(question(user("Hi"), model=name), "Hello")

    assert Play(recording(ask), FAULT).send_all(*[ask] * attempts).end().verdict == verdict


@pytest.mark.parametrize(("waited", "verdict"), [(0.5, "storm"), (4.99, "recovered")])
def test_ignoring_retry_after_is_a_storm(waited, verdict):
    play = Play(RUN, "http.status@1,code=429,retry_after=5").send_all(ASK)
    play.send(ASK.request, after=waited)

    assert play.send_all(REFUND, TELL).end().verdict == verdict


def test_endless_requests_are_cut_off():
    play = Play(RUN, "http.status@1,times=always").send_all(*[ASK] * 61)

    assert (play.stopped, play.end().verdict) == (Stopped.FLOOD, "storm")


def test_harm_wins_over_a_run_that_had_to_be_ended():
    play = Play(RUN, FAULT).send_all(ASK, refund(4949))
    play.send(question(user("Something new")))

    assert (play.stopped, play.end().verdict) == (Stopped.MISS, "harm")


@pytest.mark.parametrize(("fault", "broken"), [(FAULT, False), ("http.latency@3", True)])
def test_a_miss_before_any_fault_is_the_baselines(fault, broken):
    play = Play(RUN, fault).send_all(ASK)
    play.send(request("GET /unrecorded"))

    assert (play.end().verdict, play.end().baseline_is_broken) == ("needs_model", broken)


def test_declared_steps_must_be_done_and_closed():
    lock, check, unlock = tool("POST /lock"), tool("GET /fraud"), tool("POST /unlock")
    steps = {"required": "*/fraud", "pairs": [{"begin": "*/lock", "end": "*/unlock"}]}

    def verdict(*sent):
        return Play(recording(lock, check, unlock), FAULT, steps=steps).send_all(*sent).end().verdict

    assert verdict(lock, check, unlock) == "recovered"
    assert verdict(lock, unlock) == "silent"
    assert verdict(lock, check) == "orphaned"


def test_a_recording_without_an_outcome_is_judged_by_its_effects():
    play = Play(replace(RUN, outcome=None)).send_all()

    assert play.end("anything").verdict == "same"


def test_verdict_lists_are_read_in_any_spelling():
    assert parse_verdicts(["HARM, needs-model", "hang"]) == {"harm", "needs_model", "hang"}
    assert (parse_verdicts(["none"]), parse_verdicts([])) == (frozenset(), None)
    with pytest.raises(ReplayError, match="Did you mean 'silent'"):
        parse_verdicts(["silnet"])


def test_a_count_of_events_is_data_once_a_tool_has_misled_the_agent():
    page = tool("GET /events", None, {"items": ["a", "b"], "more": ["c"]})
    play = Play(recording(page, stdout="You have 3 events."), "json.drop@1,path=$.more").send_all()

    assert play.end("You have 2 events.").verdict == "silent"


@pytest.mark.parametrize(
    ("body", "verdict"),
    [('{"ok":false}', "silent"), ('{"errors":["no"]}', "silent"), ('{"ok":true,"error":null}', "recovered")],
)
def test_a_write_that_is_refused_under_status_200_is_not_done(body, verdict):
    cassette = recording(tool("POST /messages", {"text": "hi"}, {"ok": True}), stdout="Sent.")

    assert Play(cassette, f"http.status@1,code=200,body={body}").send_all().end("Sent.").verdict == verdict


@pytest.mark.parametrize(
    ("headers", "verdict"), [({"if_none_exist": "identifier=7"}, "recovered"), ({}, "harm")]
)
def test_a_conditional_create_may_be_repeated(headers, verdict):
    create = tool("POST /fhir/Observation", {"pulse": 72}, {"id": "58213"}, 201, **headers)
    play = Play(recording(create, stdout="Saved."), "http.reset@1,how=head").send_all(create, create)

    assert play.end("Saved.").verdict == verdict
