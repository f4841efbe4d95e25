"""Reading policy files, and writing the audit log."""

from collections.abc import Iterable

from replay.checks.policy import Decision
from replay.model.jsonvalue import dump
from replay.settings.policy import Policy
from replay.store.documents import load_document
from replay.store.files import AnyPath, write_atomically


def load_policies(paths: Iterable[AnyPath]) -> tuple[Policy, ...]:
    return tuple(dict.fromkeys(load_document(path, Policy) for path in paths))


def save_audit(decisions: Iterable[Decision], path: AnyPath) -> None:
    write_atomically(path, (f"{dump(decision.to_json())}\n".encode() for decision in decisions))
