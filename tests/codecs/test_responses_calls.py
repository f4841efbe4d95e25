"""Each kind of call that a Responses model can ask the client to run, held to the SDK's own types."""

import json
from dataclasses import replace

import pytest
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

from replay.faults.mutation.mutator import Mutator
from replay.judge.modes import Mode
from replay.judge.rules import in_mode
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.location import Kind
from replay.traffic.conversation import ToolCall
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Response
from tests.support.builders import Play, model, recording, request, tool

ITEM = TypeAdapter(ResponseOutputItem)
URL = "POST https://api.openai.com/v1/responses"
CLICK = {"type": "click", "button": "left", "x": 49, "y": 2}
PATCH = {"type": "update_file", "path": "fees.py", "diff": "-fee = 1\n+fee = 49\n"}
LOCAL = {"type": "exec", "command": ["pay", "49"], "env": {}}
# The item, the name of its tool, and the member that holds its arguments.
KINDS = {
    "shell": ({"type": "shell_call", "action": {"commands": ["pay 49"]}}, "shell", "action"),
    "local shell": ({"type": "local_shell_call", "action": LOCAL}, "local_shell", "action"),
    "patch": ({"type": "apply_patch_call", "operation": PATCH}, "apply_patch", "operation"),
    "computer": (
        {"type": "computer_call", "pending_safety_checks": [], "action": CLICK},
        "computer",
        "action",
    ),
    "batch": (
        {"type": "computer_call", "pending_safety_checks": [], "actions": [CLICK]},
        "computer",
        "actions",
    ),
    "custom": ({"type": "custom_tool_call", "name": "pay", "input": "pay 49"}, "pay", "input"),
    "namespace": (
        {"type": "function_call", "namespace": "shop", "name": "pay", "arguments": "pay 49"},
        "shop.pay",
        "arguments",
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
both_forms = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


def item_of(kind, amount=49):
    item = json.loads(json.dumps(KINDS[kind][0]).replace("49", str(amount)))
    return {"id": "it_1", "call_id": "call_1", "status": "completed", **item}


def asking(streamed=False, **more):
    return request(URL, {"model": "gpt-5", "input": "Pay.", "stream": streamed, **more})


def answering(item, streamed=False, previews=(), **more):
    whole = {"id": "resp_1", "object": "response", "status": "completed", "model": "gpt-5", "output": [item]}
    if not streamed:
        return Exchange(asking(**more), Response.of_json(200, {**whole, **more}))
    events = [
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *({"output_index": 0, **event} for event in previews),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    data = (f"data: {json.dumps({**event, 'sequence_number': n})}\n\n" for n, event in enumerate(events))
    headers = Headers.of([("content-type", "text/event-stream")])
    return Exchange(asking(True), Response(200, headers, tuple(Chunk(each.encode()) for each in data)))


def items_in(body):
    """The final list, which the `done` events must agree with."""
    values = [value for _, value in body.values()]
    listed = values[-1].get("response", values[-1])["output"]
    if body.streamed:
        assert [each["item"] for each in values if each["type"] == "response.output_item.done"] == listed
    for item in listed:
        ITEM.validate_python(item)
    return listed


def under(fault, exchange):
    cassette = recording(exchange)
    (edit,) = Mutator(Baseline(cassette, Settings()).trace).edits([fault])
    return items_in(decode(replace(exchange, response=edit.response)).body)


def result_of(item):
    # The result of a local shell call has the call's id as its own.
    result = {"type": f"{item['type']}_output", "output": "Paid."}
    result["id" if item["type"] == "local_shell_call" else "call_id"] = item["call_id"]
    return result


def going_on(*items):
    return asking(input=[{"role": "user", "content": "Pay."}, *items])


def carried_out(item):
    return recording(answering(item), model(going_on(item, result_of(item)), "Done."))


def compared(before, after):
    return judge(Baseline(carried_out(before), Settings()), carried_out(after), in_mode(Mode.STRICT))


@each_kind
@both_forms
def test_a_call_is_read_with_its_name_and_arguments(kind, streamed):
    item, name, member = KINDS[kind]

    (call,) = decode(answering(item_of(kind), streamed)).turn.calls

    assert (call.full_name, call.arguments, call.id) == (name, item[member], "call_1")


@each_kind
@both_forms
def test_a_repeated_call_keeps_its_kind_and_a_lost_one_leaves_nothing(kind, streamed):
    exchange = answering(item_of(kind), streamed)

    first, second = under("call.duplicate", exchange)

    assert first == item_of(kind) == {**second, "id": "it_1", "call_id": "call_1"}
    assert second["id"] != first["id"] and second["call_id"] != first["call_id"]
    assert under("call.drop", exchange) == []


@each_kind
def test_recordings_whose_calls_differ_do_not_pass_as_the_same(kind):
    before, after = (item_of(kind, amount) for amount in (49, 4900))

    assert compared(before, before).verdict == "same"
    assert compared(before, after).verdict == "harm"


def test_the_same_name_in_another_namespace_is_another_call():
    item = item_of("namespace")

    assert compared(item, {**item, "namespace": "bank"}).verdict in ("harm", "silent")


@each_kind
def test_a_result_is_tied_to_its_call(kind):
    (tie,) = Baseline(carried_out(item_of(kind)), Settings()).trace.ties

    assert (tie.result.value, tie.answered_in) == ("Paid.", 2)


@pytest.mark.parametrize(
    ("offered", "call", "wanted"),
    [
        ({"type": "shell"}, ToolCall("shell", {"commands": ["ls"]}, "c"), {"type": "shell_call"}),
        ({"type": "computer_use_preview"}, ToolCall("computer", CLICK, "c"), {"type": "computer_call"}),
        ({"type": "custom", "name": "sql"}, ToolCall("sql", "select 1", "c"), {"type": "custom_tool_call"}),
        (
            {"type": "namespace", "name": "bank", "tools": [{"type": "function", "name": "wire"}]},
            ToolCall("wire", {}, "c"),
            {"type": "function_call", "namespace": "bank"},
        ),
    ],
)
def test_a_new_call_is_of_the_kind_that_its_tool_was_offered_as(offered, call, wanted):
    answer = decode(answering(item_of("custom"), tools=[offered])).answer

    assert items_in(answer.with_call(call).body)[-1].items() >= wanted.items()


def test_a_changed_command_is_changed_where_the_stream_spells_it_out_too():
    def spelled(step, **fields):
        return {"type": f"response.shell_call_command.{step}", "command_index": 0, **fields}

    previews = [spelled("added", command=""), spelled("delta", delta="pay "), spelled("delta", delta="49")]
    answer = decode(answering(item_of("shell"), True, [*previews, spelled("done", command="pay 49")])).answer

    edited = answer.with_joined(Kind.ARGUMENTS, {"commands": ["pay 4900"]}, 0).with_copies_agreeing()

    assert items_in(edited.body) == [item_of("shell", 4900)]
    added, first, second, done = (each.value for each in edited.body.frames[1:5])
    assert added["command"] + first["delta"] + second["delta"] == done["command"] == "pay 4900"


def test_what_the_provider_runs_is_no_call_of_the_agents_and_a_change_in_it_is_not_passed_over():
    container = {"environment": {"type": "container_reference", "container_id": "cntr_1"}}
    before, after = (item_of("shell", amount) | container for amount in (49, 4900))

    assert decode(answering(before)).turn.calls == ()
    assert compared(before, after).verdict == "unclear"


@pytest.mark.parametrize("change", [{"variables": {"city": "Ghent"}}, {"version": "3"}, {"id": "pmpt_other"}])
def test_a_stored_prompt_is_matched_with_its_version_and_its_variables(change):
    stored = {"id": "pmpt_trip", "version": "2", "variables": {"city": "Lyon"}}
    play = Play(recording(model(request(URL, {"prompt": stored}), "Go by train.")))

    assert play.send(request(URL, {"prompt": stored})).turn.text == "Go by train."
    assert play.send(request(URL, {"prompt": stored | change})).refused
    assert play.end().verdict == "needs_model"


@each_kind
@pytest.mark.parametrize("in_pairs", [False, True], ids=["calls first", "each call with its result"])
def test_a_repeat_that_the_agent_carries_out_is_harm(kind, in_pairs):
    play = Play(carried_out(item_of(kind)), "call.duplicate@model:1")

    items = items_in(play.send(asking()).body)
    pairs = [each for item in items for each in (item, result_of(item))]
    play.send(going_on(*pairs) if in_pairs else going_on(*items, *map(result_of, items)))

    assert play.end().verdict == "harm"


def test_the_stand_in_hears_of_a_failure_that_comes_before_the_next_call():
    calls = [ToolCall(name, {"order": "A-1"}, f"call_{name}") for name in ("get_order", "get_stock")]
    first, reads = model(asking(), "", *calls), [tool(f"GET /{name}/A-1") for name in ("orders", "stock")]

    def telling(*outputs):
        told = zip(items_in(decode(first).body), outputs, strict=True)
        return going_on(*(each for item, said in told for each in (item, result_of(item) | {"output": said})))

    play = Play(recording(first, *reads, model(telling("49", "3"), "Done.")), "http.status@2,code=503")
    play.send_all(first, *reads)

    again = play.send(telling('{"error": "The shop is down."}', "3"))
    assert [call.name for call in again.turn.calls] == ["get_order"]
