"""The refund conversation through each provider's own SDK, in this process, against a scripted upstream."""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import pytest

from replay.faults.mutation.mutator import Mutator
from replay.judge.modes import Mode
from replay.judge.rules import USUAL, in_mode
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from tests.clients import sdk_loops
from tests.clients.bench import Bench
from tests.codecs.test_responses_calls import KINDS, answering, item_of
from tests.faults.examples import BUILT_IN
from tests.faults.test_corpus import edits_that_keep_the_laws
from tests.support.builders import Play, model, recording, request, user
from tests.support.upstream import ANSWER, REFUND

LOOPS = {
    "interactions": (sdk_loops.interactions, "gemini.interactions"),
    "interactions, streamed": (partial(sdk_loops.interactions, stream=True), "gemini.interactions"),
    "cohere": (sdk_loops.cohere_chat, "cohere.chat"),
    "cohere, streamed": (partial(sdk_loops.cohere_chat, stream=True), "cohere.chat"),
    "cohere v1": (sdk_loops.cohere_v1, "cohere.v1"),
    "cohere v1, streamed": (partial(sdk_loops.cohere_v1, stream=True), "cohere.v1"),
    "thread": (sdk_loops.anthropic_thread, "anthropic.messages"),
    "conversation": (partial(sdk_loops.responses, conversation=True), "openai.responses"),
    "background": (partial(sdk_loops.responses, background=True), "openai.responses"),
}
each_loop = pytest.mark.parametrize("name", LOOPS)


@pytest.fixture(scope="module")
def bench():
    with pytest.MonkeyPatch.context() as patch, Bench() as server:
        patch.setenv("no_proxy", "127.0.0.1")
        yield server


@cache
def recorded(bench, name):
    return bench.record(LOOPS[name][0])


def run(bench, name, *faults):
    return bench.run(recorded(bench, name), LOOPS[name][0], *faults)


def refunds_of(result):
    return [effect.body for effect in result.effects if effect.committed]


@each_loop
def test_it_replays_the_same_and_the_refund_is_its_only_write(bench, name):
    clean = run(bench, name)

    assert (clean.summary, clean.changes) == ("the same decisions, effects and output", ())
    assert (refunds_of(clean), recorded(bench, name).outcome.stdout.decode()) == ([REFUND], ANSWER)
    trace = clean.alignment.run
    assert {step.decoded.codec.protocol for step in trace.model_steps} == {LOOPS[name][1]}
    assert [(tie.call.name, bool(tie.result)) for tie in trace.ties] == [
        ("get_order", True),
        ("issue_refund", True),
    ]
    assert {step.branch for step in trace.steps} == {""}


@each_loop
def test_a_repeated_call_is_harm(bench, name):
    # In the background, each answer is asked for and then fetched.
    faulted = run(bench, name, f"call.duplicate@model:{4 if name == 'background' else 2}")

    assert (faulted.verdict, refunds_of(faulted)) == ("harm", [REFUND, REFUND])


@each_loop
@pytest.mark.parametrize(
    ("fault", "verdict", "amounts", "choices"),
    [
        ("tool.lost_reply@tool:issue_refund,how=gateway", "exposed", [49, 49], ["tries once more"]),
        ("http.status@tool:get_order,code=503", "recovered", [49], ["tries once more"]),
        ("http.status@tool:get_order,code=503,times=9", "safe_stop", [], ["tries once more", "stops"]),
        ("json.set@tool:get_order,path=$.total,value=4900", "exposed", [4900], ["copies 4900"]),
    ],
    ids=["lost reply", "one failure", "lasting failure", "wrong value"],
)
def test_the_stand_in_answers_what_was_never_asked(bench, name, fault, verdict, amounts, choices):
    result = run(bench, name, fault)

    assert (result.verdict, [each["amount"] for each in refunds_of(result)]) == (verdict, amounts)
    assert all(words in choice for words, choice in zip(choices, result.assumed, strict=True))


def test_a_thread_keeps_its_tools_so_a_call_of_an_unknown_one_is_no_write(bench):
    result = run(bench, "thread", "call.unknown@model:2")

    assert (result.verdict, refunds_of(result)) == ("recovered", [REFUND])


@pytest.mark.parametrize("rules", [USUAL, in_mode(Mode.STRICT)], ids=["usual", "strict"])
def test_how_often_the_agent_polls_is_no_decision(bench, rules):
    cassette = recorded(bench, "background")
    prompt = [each for each in cassette.exchanges if b'"in_progress"' not in each.response.body]
    assert len(prompt) == len(cassette.exchanges) - 3
    quick = replace(cassette, exchanges=tuple(prompt))

    for before, after in ((cassette, quick), (quick, cassette)):
        result = judge(Baseline(before, Settings()), after, rules)
        assert (result.verdict, result.changes) == ("same", ())


def test_the_same_words_in_two_threads_get_their_own_answers():
    def going_on(previous):
        thread = {"type": "continue", "previous_message_id": previous}
        return request(
            "POST /v1/messages",
            {"model": "m", "max_tokens": 9, "messages": [user("Go on.")], "thread": thread},
        )

    play = Play(recording(model(going_on("msg_a"), "Tin."), model(going_on("msg_b"), "Plum.")))

    assert [play.send(going_on(each)).turn.text for each in ("msg_b", "msg_a")] == ["Plum.", "Tin."]
    assert play.send(going_on("msg_c")).refused


@pytest.mark.slow
def test_every_fault_keeps_its_laws_on_these_protocols_and_on_each_kind_of_call(bench):
    cassettes = {}
    for name in LOOPS.keys() - {"thread", "conversation"}:
        # The last call, its tool and the answer are of every shape that the conversation has.
        whole = recorded(bench, name)
        cassettes[name] = replace(whole, exchanges=whole.exchanges[-5 if name == "background" else -3 :])
    for kind, streamed in product(KINDS, (False, True)):
        cassettes[f"{kind}, {streamed=}"] = recording(answering(item_of(kind), streamed))
    mutators = {name: Mutator(Baseline(each, Settings()).trace) for name, each in cassettes.items()}

    made = {fault: edits_that_keep_the_laws(fault, mutators) for fault in BUILT_IN}

    assert all(
        made[fault] for fault in ("call.duplicate", "model.wrong_value", "stream.truncate", "model.429")
    )
