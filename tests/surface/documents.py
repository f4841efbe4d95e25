"""One of each JSON document that a command prints, made without starting an agent."""

import json
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from io import StringIO

from click.testing import CliRunner

import replay
from replay.campaign.groundwork import BrokenBaseline
from replay.cli.campaigns import baseline_explained
from replay.cli.main import cli
from replay.comparison.finding_rates import Level, wilson
from replay.comparison.finding_shifts import Shift
from replay.comparison.result import Check, effect_json
from replay.comparison.spread import Rate, Sampled
from replay.comparison.variants import BadRun, Cell, Variation
from replay.report.campaign_shifts import shifts_json
from replay.report.sweep import sweep_json
from replay.report.variants import variations_json
from replay.store.results import write_results
from tests.report.campaigns import STATE, cut_short, paid_twice, refund_recording, store_campaign
from tests.support.agents import ROOT

POLICIES = [
    word for name in ("shop", "freeze") for word in ("--policy", f"{ROOT}/examples/policy/{name}.yaml")
]


def printed(*words):
    return json.loads(CliRunner().invoke(cli, [*words, "--json"], catch_exceptions=False).stdout)


def broken_baseline(result):
    out = StringIO()
    with (
        redirect_stdout(out),
        redirect_stderr(StringIO()),
        suppress(SystemExit),
        baseline_explained(as_json=True),
    ):
        raise BrokenBaseline("base", result)
    return json.loads(out.getvalue())


def documents(folder):
    """By the commands that print them."""
    cassette = refund_recording()
    paid = partial(paid_twice, state=STATE)
    result = paid(cassette)
    with chdir(folder):
        replay.save(cassette, "base")
        replay.save(cut_short(cassette).cassette, "cut")
        replay.save(result.cassette, "run")
        before = store_campaign("db", cassette, [cut_short])
        after = store_campaign("db", cassette, [paid, cut_short])
        effects = tuple(map(effect_json, result.effects))
        after = replace(after, findings=tuple(replace(each, effects=effects) for each in after.findings))
        with write_results("db") as results:
            results.update(after)
        yield "show", printed("show", "run")
        yield "faults", printed("faults")
        yield "run, diff", printed("diff", "base", "cut")
        yield "run, diff", printed("diff", "base", "run")
        yield "score", printed("score", "base", "run", *POLICIES)
        yield "policy check", printed("policy", "check", "base", *POLICIES)
        yield "test, merge", printed("merge", "db", "--db", "merged")
        yield "report", printed("report", "--db", "db")
        yield "report FINDING", printed("report", after.findings[0].id, "--db", "db")
    rate, share = Rate.of([(result.verdict, True)]), wilson(1, 2)
    scored = replace(result, checks=(Check("scorer", True, score=1.0),))
    yield "run, diff", Sampled(**vars(scored), rate=rate, usual=rate).to_json()
    yield "test, merge", broken_baseline(result)
    yield "compare", shifts_json([Shift(before, after), Shift(after, before)])
    yield "sweep", sweep_json([Level("model.503", 0.5, rate.verdicts, 1, share, {1: share}, True)], ())
    cell, worst = Cell("typos", "", rate, True), BadRun(result.verdict, "", (), 0)
    yield (
        "sweep --vary",
        variations_json([Variation("base", rate, rate, (cell,), (worst,), ())], lambda *_: ""),
    )
