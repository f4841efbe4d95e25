import json
import re
from random import Random
from typing import Any, Literal

import pytest
import yaml
from pydantic import BaseModel, Field, field_validator

from replay.errors import ReplayError
from replay.store.documents import error_at, load_document
from replay.traffic.wire.yamltext import parse_yaml


class Rule(BaseModel):
    tool_name: str
    action: Literal["allow", "deny"] = "allow"
    max_calls: int = Field(1, ge=1)

    @field_validator("tool_name")
    @classmethod
    def has_no_space(cls, name):
        if " " in name:
            raise ValueError("a name has no spaces")
        return name


class Settings(BaseModel):
    rules: list[Rule | str] = []
    by_host: dict[str, Rule] = {}
    env: dict[str, Any] = {}


TEXT = "rules:\n- tool_name: pay\n  action: deny\nenv:\n  My-Key: no\n"
VALUE = Settings(rules=[Rule(tool_name="pay", action="deny")], env={"My-Key": "no"})


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "s.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", " # why\r\n\r\n").encode("utf-16"),
        TEXT.replace("tool_name", "Tool-Name").replace("rules", "RULES").replace("deny", "Deny"),
        f"---\n{TEXT}by_host:\n# a: b\n---\n",
        TEXT.replace("tool_name: pay", "<<: {tool_name: pay, action: allow}"),
        json.dumps(VALUE.model_dump(), indent="\t"),
    ],
    ids=["clean", "bom", "windows", "spelling", "empty section", "merge", "json"],
)
def test_a_file_reads_the_same_however_it_is_saved(saved, content):
    assert load_document(saved(content), Settings) == VALUE


@pytest.mark.parametrize("content", ["", "\n# nothing yet\n", "---\n", b"\xef\xbb\xbf"])
def test_an_empty_file_gives_the_defaults(saved, content):
    assert load_document(saved(content), Settings) == Settings()


def test_the_keys_of_a_free_mapping_keep_their_spelling(saved):
    settings = load_document(
        saved("By-Host: {My-Host: {TOOL_NAME: a}}\nenv: {RULES: {Tool-Name: 1}}"), Settings
    )
    assert settings == Settings(by_host={"My-Host": Rule(tool_name="a")}, env={"RULES": {"Tool-Name": 1}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("action", "acton"), "line 3: rules[0].acton: unknown key. Did you mean 'action'?"),
        ("zzz: 1", "line 1: zzz: unknown key. The keys here are rules, by_host, env."),
        (TEXT.replace("action: deny", "Max-Calls: 0"), "line 3: rules[0].Max-Calls: expected greater than"),
        (TEXT.replace("pay", "p y"), "line 2: rules[0].tool_name: a name has no spaces."),
        ("\nrules:\n- action: deny", "line 3: rules[0].tool_name: this key is required."),
        ("rules: pay", 'line 1: rules: expected a list; found "pay".'),
        ("- a", "line 1: expected keys with values; found a list. Put the list under `rules:`."),
        (TEXT + "rules: []", "line 6: the key 'rules' appears twice."),
        (TEXT + "Rules: []", "line 6: Rules: the key 'rules' appears twice."),
        ('{"env": {},\n"env": {}}', "line 2: the key 'env' appears twice."),
        ("env:\n\ta: 1", "Indent with spaces"),
        ("env: [1\nrules: 2", "line 2: this is not valid YAML"),
        ("env: {}\n---\nenv: {}", "line 3: a second document"),
        ("env: !!python/name:os.getpid", "line 1: the tag !!python/name:os.getpid is not plain data."),
        ("env: &a {b: *a}", "line 1: the alias *a names no finished anchor."),
        (f"a: &a {'[' * 150}{']' * 150}\nb: {'[' * 150}*a{']' * 150}", "line 2: values nest deeper"),
        ("\nenv: \x1b", "line 2: YAML cannot hold the control character"),
        (b"\nenv: \xe9", "line 2: the text is not UTF-8."),
        ("#" * 5_000_000, "larger than the limit of 4 MiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_with_its_file_line_and_key(saved, content, message):
    with pytest.raises(ReplayError, match=rf"s\.yaml.*{re.escape(message)}"):
        load_document(saved(content), Settings)


def test_a_caller_can_point_at_the_line_of_a_key(saved):
    path = saved("\nRULES:\n- a\n- action: deny\n  Tool-Name: x")
    error = error_at(path, ("rules", 1, "tool_name"), "no such tool.")
    assert str(error) == f"{path}, line 5: RULES[1].Tool-Name: no such tool."


def test_whatever_pyyaml_or_json_writes_reads_back_the_same(saved):
    rng = Random(0)
    leaves = [
        None,
        True,
        0,
        -7,
        1.5,
        1e-9,
        1e22,
        "",
        "no",
        "007",
        "1e3",
        "2024-01-01",
        "é😀\n",
        "<<",
        "a: b",
        "\x85",
    ]

    def value(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaves)
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return rng.choice([items, {str(rng.choice(leaves)): item for item in items}])

    for _ in range(150):
        shared = value(3)
        data = {"a": shared, "b": shared}
        assert parse_yaml(yaml.dump(data), "s") == data
        assert load_document(saved(json.dumps({"env": data})), Settings).env == data
