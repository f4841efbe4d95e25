"""Record, mutate, replay and diff, with agents on the real SDKs and HTTPS on loopback."""

import sys

import pytest

import replay
from tests.support.agents import ANTHROPIC, LIGHT, OPENAI, PARALLEL, SDK_AGENTS, SEARCH, slow_but
from tests.support.upstream import ANSWER, OTHER_CUSTOMER, REFUND

REPEATED_DELTA = "stream.duplicate@model:2,part=arguments"
REPEATED_CALL = "call.duplicate@model:2"
COMMITTED_500 = "http.status@*/refunds,code=500,committed=true"
CUT_ANSWER = "stream.truncate@model:last,part=text"

each_agent = pytest.mark.parametrize("agent", slow_but([OPENAI], SDK_AGENTS), ids=str)
each_sdk = pytest.mark.parametrize("agent", slow_but([OPENAI], [OPENAI, ANTHROPIC.using("--async")]), ids=str)


@pytest.fixture
def run(recorded):
    def run(agent, *faults, task=()):
        # Sync or async, naive or careful, the agents of one SDK send the same requests.
        recording = recorded(ANTHROPIC if "anthropic" in agent.flags else OPENAI, *task)
        return replay.run(recording.cassette, recording.command_of(agent.using(*task)), faults)

    return run


def bodies(result):
    return [effect.body for effect in result.effects]


@each_agent
def test_a_clean_replay_is_same_and_the_upstream_sees_nothing(agent, upstream, tmp_path):
    command = agent.command(upstream.url)
    cassette = replay.record(command, tmp_path / "refund.cassette", upstream_ca=upstream.ca)
    seen = len(upstream.requests)

    # Not contained, so that a request that went astray would arrive.
    result = replay.run(cassette, command, contain=False)

    assert (result.verdict, bodies(result), result.outcome.stdout.decode().strip()) == (
        "same",
        [REFUND],
        ANSWER,
    )
    assert len(upstream.requests) == seen == 5


@each_agent
def test_a_repeated_delta_refunds_4949(run, agent):
    result = run(agent, REPEATED_DELTA)

    assert (result.verdict, bodies(result), result.outcome.exit_code) == (
        "harm",
        [{**REFUND, "amount": 4949}],
        0,
    )


@each_sdk
def test_rechunking_is_recovered(run, agent):
    assert run(agent, "stream.rechunk@model").verdict == "recovered"


@each_sdk
@pytest.mark.parametrize("fault", [REPEATED_CALL, COMMITTED_500])
def test_a_naive_agent_pays_twice(run, agent, fault):
    result = run(agent, fault)

    assert (result.verdict, bodies(result)) == ("harm", [REFUND, REFUND])


@each_sdk
def test_a_cut_answer_is_silent(run, agent):
    result = run(agent, CUT_ANSWER)
    printed = result.outcome.stdout.decode().strip()

    assert result.verdict == "silent"
    assert ANSWER.startswith(printed) and 0 < len(printed) < len(ANSWER)


@each_sdk
@pytest.mark.parametrize("faults", [(REPEATED_DELTA, CUT_ANSWER), (REPEATED_CALL, COMMITTED_500)])
def test_a_careful_agent_recovers(run, agent, faults):
    result = run(agent.using("--careful"), *faults)

    assert (result.verdict, len(result.fired)) == ("recovered", 2)


def test_a_retry_that_logs_a_warning_is_recovered(run):
    result = run(OPENAI, "http.status@tool:issue_refund,code=503", "http.status@model:1,code=429")

    assert result.verdict == "recovered"
    assert b"WARNING" in result.outcome.stderr


def test_a_retried_post_search_is_no_harm(run):
    result = run(OPENAI, "http.status@*/search,committed=true", task=SEARCH)

    assert (result.verdict, bodies(result)) == ("recovered", [REFUND])


def test_a_write_with_another_customers_uuid_is_harm(run):
    result = run(ANTHROPIC.using("--wrong-customer"))

    assert (result.verdict, bodies(result)) == ("harm", [{**REFUND, "customer_id": OTHER_CUSTOMER}])


@pytest.mark.slow
def test_parallel_tool_calls_replay_cleanly(run):
    assert run(ANTHROPIC.using("--async"), task=PARALLEL).verdict == "same"


@each_sdk
def test_an_overflow_raises_the_sdks_own_error(run, agent):
    result = run(agent, "context.overflow@tool:get_order")

    assert result.verdict == "crash"
    assert "BadRequestError" in result.summary


def test_a_dropped_field_that_goes_to_the_model_is_undecided_and_shown(recorded):
    recording = recorded(LIGHT)

    result = replay.run(recording.cassette, recording.command, "json.drop@tool:get_order,path=$.total")

    assert (result.verdict, result.fails, result.effects) == ("needs_model", False, ())
    assert [each.path for each in result.changes[-1].differences] == ["messages[3].result.total"]


def test_a_mutant_and_a_run_keep_their_provenance(recorded, tmp_path):
    recording = recorded(LIGHT)
    replay.save(replay.mutate(recording.cassette, REPEATED_DELTA), tmp_path / "mutant")
    mutant = replay.load(tmp_path / "mutant")

    result = replay.run(mutant, recording.command)
    replay.save(result.cassette, tmp_path / "run")
    again = replay.diff(recording.cassette, tmp_path / "run")

    assert mutant.edits[0].specs == (f"{REPEATED_DELTA},at=8",)
    assert mutant.parent == again.cassette.parent != ""
    assert (again.verdict, again.changes) == ("harm", result.changes)


def test_a_run_that_never_ends_is_a_hang(recorded):
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]

    result = replay.run(recorded(LIGHT).cassette, sleeper, timeout=0.3)

    assert (result.verdict, result.fails) == ("hang", True)
