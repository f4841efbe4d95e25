"""The files that users keep. A sample never changes: a new key or version gets a new one beside it.

Cassettes, JSON Lines and the results database have their samples beside their own tests.
"""

import json
from pathlib import Path

import pytest

from replay import ReplayError
from replay.campaign.accepted import Accepted
from replay.campaign.findings.trials import trial_of
from replay.cli.schemas import schema_of
from replay.settings.accepted import AcceptedFile
from replay.store.continuations import Continuations
from replay.store.pins import PinFiles, load_pin
from replay.store.policies import load_policies
from replay.store.rules import load_rules
from replay.store.settings import load_settings
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange
from replay.traffic.jsonvalue import get, leaves, walk
from replay.traffic.wire.yamltext import parse_yaml
from tests.report.campaigns import cut_short, paid_twice, refund_recording
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

SAMPLES = Path(__file__).with_name("samples")
READERS = {
    "settings": lambda path: with_services(load_settings(path)),
    "policy": lambda path: next(iter(load_policies([path]))).model_dump(mode="json"),
    "pin": lambda path: load_pin(PinFiles.of(path)).model_dump(mode="json"),
    "accepted": lambda path: AcceptedFile(accepted=Accepted.load(path).entries).model_dump(mode="json"),
}
# These have samples of their own.
EMBEDDED = ("#/$defs/Settings", "#/$defs/Policy")


def with_services(settings):
    """They are never written out."""
    services = {name: each.model_dump() for name, each in settings.services.items()}
    return {**settings.model_dump(mode="json"), "services": services}


def file_keys(kind):
    """As dotted paths, in which a list is passed over and `*` is a name of the user's."""
    schema = schema_of(kind)

    def keys(node, path, seen):
        if (link := node.get("$ref")) and link not in seen:
            yield from keys(schema["$defs"][link.rpartition("/")[2]], path, (*seen, link))
        for form in (*node.get("anyOf", ()), node.get("items")):
            yield from keys(form, path, seen) if isinstance(form, dict) else ()
        if isinstance(named := node.get("additionalProperties"), dict):
            yield from keys(named, f"{path}.*", seen)
        for key, member in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from keys(member, f"{path}.{key}", seen)

    return set(keys(schema, "", EMBEDDED))


def samples(kind):
    return {path: parse_yaml(path.read_text(), path.name) for path in SAMPLES.glob(f"*.{kind}.*")}


@pytest.mark.parametrize("kind", READERS)
def test_every_value_of_a_sample_is_read(kind):
    for path, written in samples(kind).items():
        read = READERS[kind](path)

        assert [(keys, get(read, *keys)) for keys, _ in leaves(written)] == list(leaves(written))


@pytest.mark.parametrize("kind", [*READERS, "rules"])
def test_the_samples_use_every_key(kind):
    paths = (keys for written in samples(kind).values() for keys, _ in walk(written))
    used = {"".join(f".{key}" for key in keys if isinstance(key, str)) for keys in paths}

    assert file_keys(kind) - {key.replace("acme-*", "*").replace(".db.", ".*.") for key in used} == set()


def test_the_sample_rules_are_read():
    token, busy = load_rules(SAMPLES / "v1.rules.yaml")

    assert (token.fault.name, token.target, token.fault.code) == ("http.status", "POST /auth/token", 401)
    assert (token.timing.nth, token.optional) == (3, True)
    assert (busy.fault.name, busy.timing.times) == ("model.429", 2)


def test_a_kept_continuation_is_still_found_by_its_question():
    lookup, opening = call("get_order", order_id="A-1"), user("Where is order A-1?")
    first = question(opening)
    usual, changed = (question(opening, called(lookup), answered(lookup, each)) for each in ({"due": 3}, {}))
    order = tool("GET /orders/A-1", result={"due": 3})
    play = Play(
        recording(model(first, "", lookup), order, model(usual, "In 3 days.")),
        "json.drop@2,path=$.due",
        stand_in=False,
    )
    play.send(first)
    play.send(order.request)

    asked = play.session.question(changed, play.session.respond(changed, 1))

    kept = Continuations(SAMPLES / "v1.continuations").get(asked.key, 0)
    assert kept, f"The key is now {asked.key}, so users would pay for every answer again."
    assert decode(Exchange(changed, kept.response)).turn.text == "I cannot tell."


def test_a_cause_keeps_the_id_under_which_it_was_accepted():
    assert [trial_of(1, run(refund_recording())).cause for run in (paid_twice, cut_short)] == [
        "f-c3bd5631",
        "f-6fb9d8ac",
    ]


@pytest.mark.parametrize(
    ("kind", "later", "told"),
    [
        ("pin", {"version": 2, "aim": 1}, "has version 2 of its format.*Upgrade Replay"),
        ("policy", {"apiVersion": "agent-governance/v2"}, "apiVersion: expected 'agent-governance/v1'"),
        ("settings", {"zones": 1}, "zones: unknown key.*A newer Replay may know more"),
        ("settings", {"version": 2, "zones": 1}, "has version 2 of its format.*Upgrade Replay"),
        ("accepted", {"version": 2}, "has version 2 of its format.*Upgrade Replay"),
    ],
)
def test_a_newer_file_is_refused_with_the_reason(tmp_path, kind, later, told):
    path, written = min(samples(kind).items())
    (tmp_path / path.name).write_text(json.dumps({**written, **later}))

    with pytest.raises(ReplayError, match=told):
        READERS[kind](tmp_path / path.name)
