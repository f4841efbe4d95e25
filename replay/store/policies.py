"""Reading policy files, and writing the audit log."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from replay.settings.policy import Policy
from replay.settings.schema import Written
from replay.store.documents import load_document
from replay.store.files import AnyPath, append_lines, explained, refuse_overwrite
from replay.store.kinds import AUDIT_LOG
from replay.store.selectors import checked
from replay.traffic.jsonvalue import Json, dump


def load_policies(paths: Iterable[AnyPath]) -> dict[Policy, tuple[Written, ...]]:
    """Each policy once, with where its selectors stand."""
    files = {load_document(path, Policy): str(path) for path in paths}
    return {policy: checked(policy, file) for policy, file in files.items()}


def prepare_audit(path: AnyPath, *inputs: AnyPath) -> None:
    """Fails now if decisions could not be added to the log."""
    # A service's own output often goes to a file, which holds its other lines too.
    if os.fspath(path) not in ("/dev/stdout", "/dev/stderr"):
        refuse_overwrite(path, AUDIT_LOG, *inputs)
    with explained("write", path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        # To open a named pipe and close it would end its reader.
        if not Path(path).is_fifo():
            Path(path).open("ab").close()


def append_audit(decisions: Iterable[Mapping[str, Json]], path: AnyPath) -> None:
    """The log is opened each time, so that it can be rotated from outside."""
    append_lines(path, "".join(f"{dump(each)}\n" for each in decisions).encode("utf-8", "backslashreplace"))
