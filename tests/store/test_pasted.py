"""Files that were pasted from a page or edited by hand."""

import re

import pytest

from replay.cassette.importers.detect import import_recording
from replay.errors import ReplayError
from replay.store.rules import load_rules
from replay.trace.selector import Selector
from replay.traffic.http import Request
from replay.traffic.wire.yamltext import parse_yaml

VCR = "interactions:\n- request:\n    method: POST\n    uri: http://a/\n    body: '7'\n"
VCR += "  response: {status: 200}\n"
LINE = (
    '{"type":"exchange","request":{"method":"POST","url":"http://a/","body":"7"},"response":{"status":200}}'
)


@pytest.mark.parametrize(
    "text",
    [
        VCR.replace("POST", "' post '"),
        LINE.replace('"exchange"', '" exchange "'),
    ],
)
def test_a_recording_imports_as_the_clean_one_does(text):
    (exchange,) = import_recording(text.encode(), "f").exchanges

    assert exchange.request == Request("POST", "http://a/", body=b"7")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            VCR.replace("body: ", "body:\xa0").replace("'7'", "'{\"a\": 7}'"),
            "line 5: there is a no-break space",
        ),
        (VCR.replace("uri: ", "uri:\xa0"), "Line 4 has a no-break space"),
        (f"\n```\n{LINE}\n```", "f is a Markdown code block"),
        (f"[{LINE}]", "in one array"),
        (LINE[:-1] + ",}", "a comma comes before the closing bracket"),
        (LINE[:-1] + "// why\n}", "a comment cannot stand inside a value"),
    ],
)
def test_a_refused_recording_names_the_cause(text, message):
    with pytest.raises(ReplayError, match=re.escape(message)):
        import_recording(text.encode(), "f")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n```yaml\nrules:\n- model.503\nrulez: []\n```\n", "rules.json is a Markdown code block"),
        ('// ours\n{\n"rules": ["model.503"]\n}', "Start the comment on line 1 with #"),
    ],
)
def test_a_mistake_in_a_pasted_table_is_named(tmp_path, text, message):
    (tmp_path / "rules.json").write_text(text)

    with pytest.raises(ReplayError, match=re.escape(message)):
        load_rules(tmp_path / "rules.json")


def test_any_space_may_part_a_method_from_its_glob():
    assert Selector.of("POST\xa0*/quotes").matches_request(Request("POST", "http://a/quotes"))


@pytest.mark.parametrize("count", [99, 100])
def test_the_limit_on_yaml_values_is_exact(count):
    text = "[" + "1," * count + "]"
    if count < 100:
        assert parse_yaml(text, "f", most_values=100) == [1] * count
    else:
        with pytest.raises(ReplayError, match="more values than the limit of 100"):
            parse_yaml(text, "f", most_values=100)
