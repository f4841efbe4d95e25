import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay import api
from replay.errors import ReplayError
from replay.judge.change import Change, Kind, Weight
from replay.report.advice import ADVICE, advice_for
from replay.report.edited_events import edited_events
from replay.report.side_by_side import Fold, Mark, side_by_side
from replay.report.spending import changed_measures, measures
from replay.report.word_differences import word_difference
from replay.store.settings import load_settings
from tests.report.campaigns import conversation, cut_short, paid_twice, paying, reading, refund_recording
from tests.support.builders import Play


def changed(spans):
    return [span.text for span in spans if span.changed]


def outline(result):
    entries = side_by_side(result).entries
    return [each.count if isinstance(each, Fold) else (each.mark, each.title, *each.tags) for each in entries]


def test_only_the_words_that_differ_are_marked():
    before, after = word_difference("Refund 49.50 to Ann today", "Refund 4949 to Ann next week")

    assert (changed(before), changed(after)) == (["49.50", "today"], ["4949", "next week"])


@given(*[st.lists(st.sampled_from(["a", "bc", " ", ",", "1.5", "é"]), max_size=12).map("".join)] * 2)
def test_marked_texts_are_whole_and_what_is_unmarked_is_shared(one, other):
    sides = word_difference(one, other)

    assert ["".join(span.text for span in side) for side in sides] == [one, other]
    assert len({"".join(span.text for span in side if not span.changed) for side in sides}) == 1


def test_a_change_deep_in_a_long_text_is_shown_with_its_surroundings_only():
    _, after = word_difference(
        "word " * 50_000 + "49 " + "end " * 999, "word " * 50_000 + "4949 " + "end " * 999
    )

    assert changed(after) == ["4949"]
    assert sum(len(span.text) for span in after) < 200


def test_equal_steps_are_folded_and_a_retry_stands_alone():
    result = paid_twice(refund_recording())

    assert outline(result) == [
        3,
        (Mark.CHANGED, "POST /refunds", "fault"),
        (Mark.ADDED, "POST /refunds", "again", "harm"),
        1,
        (Mark.SAME, "output"),
    ]
    assert [(m.name, m.before, m.after) for m in changed_measures(result.alignment)] == [
        ("requests", "5", "6"),
        ("retries", "0", "1"),
    ]


def test_a_loop_is_shown_once_with_its_count():
    cassette = refund_recording()
    result = Play(cassette).send_all(*cassette.exchanges[:2] * 21).end()

    assert outline(result)[:3] == [
        2,
        (Mark.ADDED, "model call 1", "again", "20 times"),
        (Mark.ADDED, "GET /orders/A-1001", "again", "20 times"),
    ]
    assert (Mark.MISSING, "POST /refunds") in outline(result)


def test_a_new_prompt_is_shown_once_and_the_steps_still_pair_up():
    result = api.diff(refund_recording(), conversation([reading()], [paying()], system="Be kind."))
    first = side_by_side(result).entries[0]

    assert outline(result) == [(Mark.CHANGED, "model call 1"), 4, (Mark.SAME, "output")]
    assert [(f.label, changed(f.before), changed(f.after)) for f in first.fields if f.changed] == [
        ("system", ["brief"], ["kind"])
    ]


@pytest.mark.parametrize(
    ("fault", "label", "gone", "new"),
    [
        ("json.set@2,path=$.ok,value=7", "body", "true", "7"),
        ("http.status@2,code=503", "status", "200", "503"),
        ("stream.duplicate@model:2,part=arguments", "event", "", "arguments"),
    ],
)
def test_the_edited_part_of_a_response_is_shown(fault, label, gone, new):
    play = Play(refund_recording(), fault)
    field = edited_events(play.baseline.trace, play.end().cassette.edits[0])[0]

    assert field.label.startswith(label)
    assert "".join(changed(field.before)) == gone
    assert new in "".join(changed(field.after))


def test_each_kind_of_finding_has_advice_of_its_own():
    cassette = refund_recording()

    assert "idempotency key" in advice_for(paid_twice(cassette))
    assert "stop reason" in advice_for(cut_short(cassette))
    assert advice_for(Play(cassette, "stream.rechunk@model:1").send_all().end()) == ""
    assert {kind for kind in Kind if Change(kind, "").weight in (Weight.HARM, Weight.STORM)} <= ADVICE.keys()


def private(name):
    return conversation([reading()], name=name)


def test_a_dearer_model_is_no_storm_and_an_unknown_price_is_not_zero(tmp_path):
    config = tmp_path / "prices.yaml"
    config.write_text("prices:\n  acme-large: {input: 10, output: 40}\n  ACME-*: {input: 1, output: 4}\n")
    unpriced = api.diff(private("acme-small"), private("acme-large"))
    priced = api.diff(private("acme-small"), private("acme-large"), config=config)

    assert (unpriced.verdict, priced.verdict) == ("recovered", "recovered")
    assert [
        (m.before, m.after) for r in (unpriced, priced) for m in measures(r.alignment) if m.name == "cost"
    ] == [
        ("unknown", "unknown"),
        ("$0.000280", "$0.002800"),
    ]


@pytest.mark.parametrize("price", ["{input: -1, output: 1}", "{input: 1}", "3", "{input: .nan, output: 1}"])
def test_a_price_that_is_none_is_refused_with_its_line(tmp_path, price):
    (tmp_path / "replay.yaml").write_text(f"prices:\n  acme: {price}\n")

    with pytest.raises(ReplayError, match=r"line 2: prices\.acme"):
        load_settings(tmp_path / "replay.yaml")
