import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from replay.api.baselines import prepare
from replay.errors import ReplayError
from replay.faults.mutation.targets import Targets
from replay.settings.schema import Settings
from replay.store.settings import load_settings
from replay.trace.build import build_trace
from replay.trace.selector import Selector, selects
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

LOOKUP, REFUND = call("get_order", "a", order="A-1"), call("issue_refund", "b", order="A-1")
SO_FAR = (user("Refund A-1"), called(LOOKUP), answered(LOOKUP, "paid"))
SHOP = recording(
    model(question(SO_FAR[0]), "", LOOKUP),
    tool("GET /orders/A-1"),
    model(question(*SO_FAR), "", REFUND),
    tool("POST /refunds", {"order": "A-1"}),
    tool("POST /", {}, x_amz_target="Ledger.AppendEntry"),
    model(question(*SO_FAR, called(REFUND), answered(REFUND, "ok"), model="acme-v1:2"), "Done"),
)
TRACE = build_trace(SHOP, Settings())


def aimed(target):
    return [step.number for step in Targets(TRACE).find(target)]


def loaded(tmp_path, text):
    (tmp_path / "replay.yaml").write_text(text)
    return load_settings(tmp_path / "replay.yaml")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("get_order", [2]),
        ("tool:GET_*", [2]),
        ("get_*", [2]),
        ("AppendEntry", [5]),
        ("read", [2]),
        ("effect", [4, 5]),
        ("tool", [2, 4, 5]),
        ("post */refunds", [4]),
        ("shop.example/orders/*", [2]),
    ],
)
def test_a_selector_names_the_same_calls_as_a_target_and_in_the_settings(text, numbers):
    assert aimed(text) == numbers
    assert [step.number for step in TRACE.steps if selects([text], step)] == numbers
    for given_settings in ({"effects": {"forbidden": text}}, {"checks": {"forbidden": text}}):
        result = Play(SHOP, **given_settings).send_all().end()
        assert result.verdict == "harm"
        assert sorted({change.step for change in result.changes if "forbidden" in change.kind}) == numbers


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("4", [4]),
        ("Model:LAST", [6]),
        ("model:2", [3]),
        ("model:acme-v1:2", [6]),
        ("effect:2", [5]),
        ("get_order:1", [2]),
        ("*refunds", [4]),
    ],
)
def test_what_only_a_target_can_name(text, numbers):
    assert aimed(text) == numbers


def test_a_name_with_a_star_allows_no_url_in_the_settings():
    assert not selects(["*refunds"], TRACE.step(4))


def test_forbidding_every_effect_spares_what_the_settings_call_a_read():
    effects = {"forbidden": "effect", "reads": ["issue_refund", "AppendEntry"]}

    assert Play(SHOP, effects=effects).send_all().end().verdict == "same"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("effects: {forbidden: [x, effects]}", r"effects.forbidden\[1\].*Did you mean 'effect'\?"),
        ("effects: {reads: PSOT */quotes}", r"Did you mean 'POST'\?"),
        ("effects: {writes: GET unsubscribe}", r"Did you mean 'GET \*/unsubscribe'\?"),
        ("effects: {allowed: 'POST /a/{id}'}", r"Did you mean '/a/\*'\?"),
        ("effects: {forbidden: 'delete_.*'}", "no regular expression"),
        ("effects: {forbidden: 'branch:x'}", "only after the run"),
        ("steps: {pairs: [{begin: 'tools:a', end: b}]}", r"Did you mean 'tool:a'\?"),
        ("steps: {required: model}", "Only tool calls"),
        ("checks: {once: {call: 'pay:2'}}", "only a fault takes it"),
        ("checks: {fallback: {tool: ''}}", "name is missing"),
    ],
)
def test_a_selector_that_no_run_could_match_is_refused(tmp_path, text, advice):
    with pytest.raises(ReplayError, match=rf"replay.yaml, line 2: .*{advice}"):
        loaded(tmp_path, f"version: 1\n{text}\n")


@pytest.mark.parametrize("slip", ["issue_refnud", "issue-refund", "issueRefund", "isue_refund"])
def test_a_slip_of_a_recorded_tool_is_refused(tmp_path, slip):
    with pytest.raises(ReplayError, match=r"line 3: .*Did you mean 'issue_refund'\?"):
        prepare(SHOP, (), 0, loaded(tmp_path, f"effects:\n  forbidden:\n    - {slip}\n"))
    with pytest.raises(ReplayError, match="Did you mean"):
        replay.diff(SHOP, SHOP, config=tmp_path / "replay.yaml")


@pytest.mark.parametrize(
    "names", ["delete_order", "set_order", "tool:get_orders", "get_order, get_orders", "DELETE /users/*"]
)
def test_a_call_that_this_recording_lacks_may_be_named(tmp_path, names):
    baseline, _ = prepare(SHOP, (), 0, loaded(tmp_path, f"effects: {{allowed: [{names}]}}"))

    assert baseline.settings.effects.allowed == tuple(names.split(", "))


def test_a_tool_named_like_a_class_must_be_told_from_it(tmp_path):
    cassette = recording(model(question(user("Hi")), "", call("read", path="a")))

    with pytest.raises(ReplayError, match="write 'tool:read'"):
        prepare(cassette, (), 0, loaded(tmp_path, "effects: {forbidden: read}"))


def test_stored_settings_open_whatever_they_name():
    stored = Settings.model_validate_json('{"effects": {"forbidden": ["PSOT /x", "issue_refnud", "", "7"]}}')
    prepare(SHOP, (), 0, stored)

    assert Play(SHOP, **stored.model_dump()).send_all().end().verdict == "same"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"*/: [{}1²", "tool", "model", "last", "GET", "all", "\0"])).map("".join))
def test_any_text_is_read_and_one_with_a_problem_matches_nothing(text):
    selector = Selector.of(text)
    matched = [step for step in TRACE.steps if selector.matches(step)]

    assert not (selector.problem and matched)
