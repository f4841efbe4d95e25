"""A folder of recordings, as one of each shape."""

from dataclasses import replace

import pytest

from replay.campaign.folders import one_of_each_shape
from replay.errors import ReplayError
from replay.settings.schema import Settings
from replay.store.cassettes import save
from replay.traffic.http import Response
from tests.support.builders import answered, call, called, model, question, recording, tool, user


def conversation(order, *tools, retried=False):
    messages, exchanges = [user(f"About {order}")], []
    for name in tools:
        asked = call(name, f"call_{len(messages)}", order_id=order)
        line = {"get_order": f"GET /orders/{order}", "issue_refund": f"POST /refunds/{order}"}[name]
        exchanges += [model(question(*messages), "", asked), tool(line)]
        messages += [called(asked), answered(asked, {"ok": True})]
    last = model(question(*messages), f"Done with {order}")
    exchanges += [*[replace(last, response=Response(503))] * retried, last]
    return replace(recording(*exchanges), inbound=(tool(f"POST /chats/{order}", {"text": order}),))


def test_the_latest_clean_recording_of_each_shape_is_taken(tmp_path):
    refund = ("get_order", "issue_refund")
    cassettes = {
        "old": conversation("A-1", *refund),
        "new": conversation("A-2", "get_order", *refund),
        "retried": conversation("A-3", *refund, retried=True),
        "lookup": conversation("A-4", "get_order"),
        "killed": replace(conversation("A-5"), cut=True),
        "long": conversation("A-6"),
        "long.part2": conversation("A-6"),
        "1Z-unattributed": conversation("A-7"),
        "title": replace(conversation("A-8"), inbound=()),
    }
    for created, (name, cassette) in enumerate(cassettes.items(), 1):
        save(replace(cassette, created=float(created)), tmp_path / f"{name}.cassette")
    (tmp_path / "junk.cassette").write_text("no cassette")

    choice = one_of_each_shape(str(tmp_path), Settings())

    assert choice.chosen == {str(tmp_path / "new.cassette"): 3, str(tmp_path / "lookup.cassette"): 1}
    assert sorted(choice.left_out.values()) == [1, 1, 1, 1, 2]


def test_a_folder_with_nothing_to_test_says_why(tmp_path):
    with pytest.raises(ReplayError, match="no file named"):
        one_of_each_shape(str(tmp_path), Settings())
    save(replace(conversation("A-1"), cut=True), tmp_path / "a.cassette")
    with pytest.raises(ReplayError, match="1 cut short"):
        one_of_each_shape(str(tmp_path), Settings())
