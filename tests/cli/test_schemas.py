import json
import re

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from replay.cli.main import cli
from replay.cli.schemas import FILES
from replay.traffic.wire.yamltext import parse_yaml
from tests.support.agents import ROOT

EXAMPLES = {
    "accepted": ["examples/replay-accepted.yaml"],
    "experiment": ["examples/experiments/*.yaml"],
    "pin": ["tests/pins/samples/*.pin.json"],
    "policy": ["examples/policy/*"],
    "rules": ["examples/rules/*", "examples/packs/*/*", "examples/plugin/*/rules/*.yaml"],
}
# Each page's examples of that kind, by their places among its YAML blocks.
PAGES = {
    "settings": {"judging.md": [0, 1], "matching.md": [0], "coding-agents.md": [0], "services.md": [0]},
    "policy": {"judging.md": [2]},
    "rules": {"faults.md": [0]},
    "live-rules": {"staging.md": [0]},
    "experiment": {"staging.md": [1]},
}


def problems(kind, text):
    schema = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    return [error.message for error in Draft202012Validator(schema).iter_errors(parse_yaml(text, kind))]


@pytest.mark.parametrize("kind", FILES)
def test_the_schemas_are_current(kind):
    printed = CliRunner().invoke(cli, ["schema", kind]).output

    assert printed == (ROOT / f"schemas/{kind}.schema.json").read_text(), "Run `replay schema -o schemas`."
    Draft202012Validator.check_schema(json.loads(printed))


@pytest.mark.parametrize("kind", FILES)
def test_a_schema_accepts_the_examples(kind):
    texts = [path.read_text() for glob in EXAMPLES.get(kind, ()) for path in ROOT.glob(glob)]
    for page, places in PAGES.get(kind, {}).items():
        blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs" / page).read_text())
        texts += [blocks[place] for place in places]

    assert texts and [problem for text in texts for problem in problems(kind, text)] == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("settings", "efects: {}"),
        ("settings", "effects: {reads: {a: 1}}"),
        ("settings", "checks: {semantic: truthful}"),
        ("accepted", "accepted: [{finding: f-0000000a, reason: a}]"),
        ("pin", "{version: 1, passes: [needs_model]}"),
        ("rules", "rules: [{target: model}]"),
    ],
)
def test_a_schema_refuses_a_mistake(kind, text):
    assert problems(kind, text)
