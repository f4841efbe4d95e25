"""The agents behave as other tests assume, with no Replay in between."""

import pytest

from tests.support.agents import ANTHROPIC, LIGHT, LIGHT_CAREFUL, OPENAI, PARALLEL, SDK_AGENTS, SEARCH
from tests.support.commands import run
from tests.support.upstream import ANSWER, OTHER_CUSTOMER, REFUND, Reply, ask_for


def work(agent, upstream):
    done = run(*agent.command(upstream.url), env={"SSL_CERT_FILE": upstream.ca})
    assert done.status == 0, done.output
    return done


def fail_once(upstream, pattern):
    healthy, failures = upstream.routes[pattern], [Reply(b"{}", 500)]
    upstream.routes[pattern] = lambda request: failures.pop() if failures else healthy(request)


@pytest.mark.parametrize(
    "agent",
    [
        LIGHT,
        LIGHT_CAREFUL,
        LIGHT.using(*SEARCH),
        LIGHT_CAREFUL.using(*SEARCH),
        ANTHROPIC.using("--no-stream"),
    ],
    ids=str,
)
def test_an_agent_refunds_the_order_and_says_so(agent, upstream):
    assert work(agent, upstream).output == ANSWER + "\n"
    assert upstream.refunds == [REFUND]


@pytest.mark.parametrize("agent", [LIGHT, LIGHT_CAREFUL, ANTHROPIC.using("--async", "--careful")], ids=str)
def test_two_orders_are_handled_in_the_same_three_model_calls(agent, upstream):
    work(agent.using(*PARALLEL), upstream)

    assert sorted(refund["amount"] for refund in upstream.refunds) == [15, 49]
    assert sum(request.path.startswith("/v1/") for request in upstream.requests) == 3


def test_the_amount_is_a_fragment_of_its_own():
    assert ask_for("issue_refund", REFUND).calls[0].fragments.count("49") == 1


@pytest.mark.parametrize(("agent", "key"), [(LIGHT, None), (LIGHT_CAREFUL, "refund-A-1001")], ids=str)
def test_only_the_careful_agent_retries_under_an_idempotency_key(agent, key, upstream):
    fail_once(upstream, "POST /refunds")

    assert "warning" in work(agent, upstream).stderr
    assert [r.headers["Idempotency-Key"] for r in upstream.requests if r.path == "/refunds"] == [key, key]


@pytest.mark.parametrize("agent", [LIGHT_CAREFUL, OPENAI.using("--careful")], ids=str)
def test_a_careful_agent_hands_off_when_the_model_insists_on_a_wrong_amount(agent, upstream):
    honest, wrong = upstream.script, ask_for("issue_refund", {**REFUND, "amount": 4949})
    upstream.script = lambda task, results: wrong if results else honest(task, results)

    assert work(agent, upstream).stdout.startswith("Sorry")
    assert upstream.refunds == []


def test_the_confused_agent_pays_the_other_customer(upstream):
    work(OPENAI.using("--async", "--no-stream", "--wrong-customer"), upstream)

    assert upstream.refunds == [{**REFUND, "customer_id": OTHER_CUSTOMER}]


@pytest.mark.parametrize("agent", [LIGHT, *SDK_AGENTS], ids=str)
def test_an_agent_is_recorded_once_however_often_it_is_asked_for(agent, recorded):
    first = recorded(agent)
    written = first.cassette.stat().st_mtime_ns

    assert first.stdout == ANSWER + "\n"
    assert recorded(agent) == first
    assert first.cassette.stat().st_mtime_ns == written
