"""Values for the faults that cannot do without one from the user."""

from replay.faults.mutation.spec import build_spec
from replay.faults.registry import catalogue

NEEDED = {
    "call.add": {"tool": "delete_all"},
    "context.rewrite": {"text": "Something else."},
    "input.paraphrase": {"text": "Something else."},
    "json.set": {"path": "$.*", "value": "7"},
    "model.text": {"text": "Something else."},
    "tool.result": {"value": "[7]"},
}
BUILT_IN = [name for name, fault in catalogue().items() if fault.__module__.startswith("replay.")]


def usable_spec(name):
    return build_spec(name, "", NEEDED.get(name, {}))
