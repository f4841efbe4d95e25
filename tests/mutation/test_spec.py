"""`NAME[@TARGET][,key=value...]`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.errors import ReplayError
from replay.faults.mutation.spec import build_spec, parse_spec
from replay.faults.registry import catalogue

names = st.sampled_from(list(catalogue()))
targets = st.sampled_from(["", "3", "model:last", "tool:get_order:2", "POST */a@b?c=d", "branch:python#1"])
schedules = st.fixed_dictionaries(
    {},
    optional={
        "times": st.integers(1, 9) | st.just("always"),
        "p": st.floats(0, 1),
        "after": st.integers(0, 9),
        "nth": st.integers(1, 9),
        "start": st.floats(0, 100),
        "duration": st.floats(0, 100),
        "stage": st.integers(1, 9),
    },
)
awkward = st.lists(st.sampled_from([*'",=@\\ \n\t', "a", "p=1", ",times=2", "null", "é", "\x85"])).map(
    "".join
)


@given(names, targets, schedules)
def test_a_written_spec_reads_back_the_same(name, target, schedule):
    spec = build_spec(name, target, schedule)
    assert parse_spec(str(spec)) == spec


@given(awkward | st.text())
def test_any_text_survives_as_a_value(text):
    spec = build_spec("http.status", "", {"body": text, "times": 2})
    assert parse_spec(str(spec)) == spec


@given(names, awkward | st.text())
def test_any_spec_is_read_or_refused_with_a_message(name, rest):
    for text in (rest, name + rest, f"{name},{rest}", f"{name},path={rest}"):
        try:
            assert parse_spec(text).fault.name in catalogue()
        except ReplayError as error:
            assert str(error).startswith("in the fault")


def test_case_spaces_and_units_are_forgiven():
    assert parse_spec(" HTTP.Rate_Limit @ model , How = DATE , retry-after = 2m ,") == parse_spec(
        "http.rate_limit@model,how=date,retry_after=120"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("stream.duplicat", "Did you mean 'stream.duplicate'"),
        ("http.status,cod=500", "Did you mean 'code'"),
        ("http.status,code=99", "code=99 does not fit"),
        ("http.status,code=500,Code=501", "given twice"),
        ("http.status,code", "has no value"),
        ("http.status@", "no target follows"),
        ("json.drop,path=$[", "not a JSONPath"),
        ("context.injection,texts=a", "no parameter 'texts'"),
        ("http.status,body=" + "x" * 100_000, "longer than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(ReplayError, match=words):
        parse_spec(text)
