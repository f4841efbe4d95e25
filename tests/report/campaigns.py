"""Recordings and campaigns that are made without any process."""

from dataclasses import replace

from replay.campaign.findings.trails import trail_of
from replay.campaign.findings.trials import trial_of
from replay.campaign.findings.values import Campaign, Finding, Mutant, Setup, Status
from replay.campaign.results.database import write_results
from replay.faults.base import Likelihood
from replay.settings.schema import Settings
from replay.traffic.state import How, State, StateChange
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

HOSTILE = (
    "</script><img src=x onerror=alert(1)> ]]> @octocat #1 [a](http://127.0.0.1/x) `` ``` | </details>"
    "\x1b]0;title\x07\x1b[2J\u202e\x00\n```\nHARM forged [bold]{{ 7*7 }}"
)
ANSWER = "I have refunded $49 for order A-1001. It takes five days."
STATE = State(
    (
        StateChange("shop.db:fees", How.WRONG, '{"id": 1, "fee": 25}', '{"id": 1, "fee": 2525}', 2, 2),
        StateChange("deploy.log", How.REPEATED, "", "deployed v2", 2, 2),
        StateChange("out/receipt.txt", How.LOST, "Refund A-1001\n  $49", None, None, 3),
    ),
    bookkeeping=("agent.log", "~/.cache/shop"),
    left_out=("dump.bin: larger than 64 MiB",),
    tools=("issue_refund",),
)


def conversation(*rounds, answer=ANSWER, system="Be brief.", name="gpt-4o-mini", **outcome):
    """Each round is a list of `(tool call, exchange)` that the model asks for at once."""
    messages, exchanges = [{"role": "system", "content": system}, user("Refund A-1001")], []
    for at, pairs in enumerate(rounds):
        calls = [replace(each, id=f"call_{at}_{index}") for index, (each, _) in enumerate(pairs)]
        exchanges += [model(question(*messages, model=name), "", *calls), *(sent for _, sent in pairs)]
        messages += [called(*calls), *(answered(each, {"ok": True}) for each in calls)]
    exchanges.append(model(question(*messages, model=name), answer))
    return recording(*exchanges, stdout=answer, **outcome)


def reading(order="A-1001"):
    return call("get_order", order_id=order), tool(f"GET /orders/{order}")


def paying(amount=49, tool_name="issue_refund", key=None, **more):
    headers = {"idempotency_key": key} if key else {}
    return call(tool_name, amount=amount, **more), tool(
        "POST /refunds", {"amount": amount, **more}, **headers
    )


def refund_recording(answer=ANSWER, **payment):
    return conversation([reading()], [paying(**payment)], answer=answer)


def paid_twice(cassette, state=None, **settings):
    first, read, second, pay, last = cassette.exchanges
    play = Play(cassette, "http.status@4,code=500,committed=true", **settings)
    return play.send_all(first, read, second, pay, pay, last).end(state=state)


def cut_short(cassette):
    whole = cassette.outcome.stdout.decode()
    return Play(cassette, "stream.truncate@model:3,part=text").send_all().end(whole[:22])


def store_campaign(db, cassette, runs=(paid_twice, cut_short), name="refund.cassette", plan="p", **more):
    mutants, trials, findings = [], [], []
    for number, run in enumerate(runs, 1):
        result = run(cassette)
        (edit,), trial = result.cassette.edits, trial_of(number, result)
        site = result.alignment.baseline.trace.step(edit.exchange).name
        mutants.append(
            Mutant(number, edit.specs, 0, edit.specs[0].partition("@")[0], site, Likelihood.COMMON)
        )
        trials.append(trial)
        if result.fails:
            what = trial.cause, trial.verdict, trial.summary, edit.specs, 0, number, (trial.cause,), 1
            findings.append(
                Finding(*what, Likelihood.COMMON, True, False, trail_of(result), (), result.cassette)
            )
    setup = Setup(name, cassette, Settings(), ("python", name), plan)
    campaign = Campaign(
        0, 0, setup, 1e9, 1.0, Status.FINISHED, tuple(mutants), tuple(trials), tuple(findings)
    )
    with write_results(db) as results:
        return results.add([replace(campaign, **more)])[0]
