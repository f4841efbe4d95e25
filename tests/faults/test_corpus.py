"""Laws that hold for every fault on every public recording, and on a shop with the tools that they lack."""

from dataclasses import replace
from functools import cache
from itertools import islice

import pytest

from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.mutator import Mutator
from replay.faults.registry import catalogue
from replay.faults.site import NotApplicable
from replay.settings.schema import Settings
from replay.trace.build import build_trace
from replay.traffic.jsonvalue import leaves
from tests.faults.examples import BUILT_IN, usable_spec
from tests.faults.test_tool_faults import SHOP
from tests.faults.test_workflow_faults import TEAM
from tests.service.test_faults import ORDERS
from tests.support.builders import recording, tool
from tests.support.corpus import corpus_cassette, needs_corpus, public_names

# The parts of a model's turn that a fault may change, by its name or its area.
MAY_CHANGE = {
    "call": {"calls"},
    "call.add": {"calls", "stop"},
    "call.drop": {"calls", "stop"},
    "context": set(),
    "context.reply_injection": {"text"},
    "cost": set(),
    "input": set(),
    "cost.usage": {"usage"},
    "workflow": set(),
    "model.stop": {"stop"},
    **dict.fromkeys(["model.text", "model.degraded", "model.bad_json"], frozenset({"text"})),
    "model.repeat_action": {"text"},
    "model.wrong_value": {"text", "calls"},
    **dict.fromkeys(
        ["model.length", "model.truncated", "model.refusal", "model.empty", "model.repetition"],
        frozenset({"text", "calls", "stop"}),
    ),
    **dict.fromkeys(
        ["model.identity", "model.slow", "stream.slow", "stream.no_choices", "call.encoding", "http.latency"],
        frozenset(),
    ),
    **dict.fromkeys(["http.bandwidth", "http.slowdown", "http.slow_close", "http.length"], frozenset()),
}
ONE_FIELD = ("json.null", "json.retype", "json.wrong", "json.edge", "json.rename")


@cache
def mutators():
    cassettes = {name: corpus_cassette(name) for name in public_names()} | {"shop": SHOP, "team": TEAM}
    cassettes["service"] = ORDERS
    cassettes["approval"] = recording(tool("POST /refunds"), stdout="Pay? [y/n] Paid.", stdin=b"y\n")
    return {name: Mutator(build_trace(cassette, Settings())) for name, cassette in cassettes.items()}


def first_edits(spec, site):
    try:
        return list(islice(edits_at(spec, site, seed=7), 3))
    except NotApplicable as reason:
        assert str(reason)
        return []


@needs_corpus
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_fault_is_repeatable_changes_something_and_nothing_else(name):
    assert edits_that_keep_the_laws(name, mutators())


def edits_that_keep_the_laws(name, mutators):
    """How many were made. It fails on any other."""
    made = 0
    for source, mutator in mutators.items():
        for step in mutator.trace.compared_steps:
            site, where = mutator.site(step), f"{source}, exchange {step.number}"
            edits = first_edits(usable_spec(name), site)
            assert edits[:1] == first_edits(usable_spec(name), site)[:1], where
            for edit in edits:
                made += 1
                assert mutator.edits(edit.specs, seed=7) == (edit,), f"{where}: {edit.specs}"
                assert_real_change(edit, step, f"{where}: {edit.specs}")
                assert_nothing_else(name, edit, site, f"{where}: {edit.specs}")
    return made


def assert_real_change(edit, step, where):
    def sent(response):
        return replace(response, chunks=()), [(chunk.data, chunk.delay) for chunk in response.chunks]

    otherwise = (
        edit.loops
        or edit.signal
        or edit.client
        or edit.restarts
        or edit.stdin is not None
        or edit.asks not in (None, step.request)
    )
    assert otherwise or sent(edit.response) != sent(step.decoded.response), where


def assert_nothing_else(name, edit, site, where):
    before, after = site.decoded, site.with_response(edit.response).decoded
    allowed = set() if edit.harmless else MAY_CHANGE.get(name, MAY_CHANGE.get(name.partition(".")[0]))
    if allowed is not None and after.response.status and not catalogue()[name].replaces:
        changed = {
            key for key in before.turn.__slots__ if getattr(before.turn, key) != getattr(after.turn, key)
        }
        assert changed <= allowed, where
        assert after.response.status == before.response.status, where
    if name.startswith(("call.", "json.", "stream.", "context.")):
        assert after.response.headers == before.response.headers, where
    if name in ("stream.duplicate", "stream.drop", "stream.corrupt") and "copies" not in edit.specs[0]:
        assert len(
            {frame.data for frame in before.body.frames} ^ {f.data for f in after.body.frames}
        ) <= 2 or (before.response.headers.media_type == "application/json"), where
    if name in ONE_FIELD and before.result is not None:
        old, new = dict(leaves(before.result)), dict(leaves(after.result))
        assert len({path[:1] for path in old if old[path] != new.get(path)}) <= 1, where
    if edit.asks:
        was, now = before.prompt(), before.codec.prompt(edit.asks)
        assert (was.model, was.tools, len(was.items)) == (now.model, now.tools, len(now.items)), where
