"""Reading and extending `replay-accepted.yaml`, and what it does to a campaign."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

from replay.comparison.findings import Campaign
from replay.errors import ReplayError
from replay.model.limits import MAX_SETTINGS_BYTES
from replay.model.text import one_line
from replay.settings.accepted import Acceptance, AcceptedFile
from replay.store.files import AnyPath, read_bytes, write_atomically
from replay.wire.text import decode_text

DEFAULT_ACCEPTED = "replay-accepted.yaml"
_STANDS, _EXPIRED = "is accepted until", "was accepted only until"
# These notes are all that a stored campaign keeps of an acceptance, so their wording is part of its format.
_NOTE = re.compile(rf"(f-[0-9a-f]+) (?:{_STANDS}|{_EXPIRED}) ")
_OPENING = "# Findings that `replay test` lists without failing, until they expire.\n"


def today() -> date:
    return datetime.now(UTC).date()


@dataclass(frozen=True)
class Accepted:
    path: Path
    entries: tuple[Acceptance, ...] = ()

    @classmethod
    def load(cls, path: AnyPath | None = None) -> Self:
        """The named file, or else the one in the current folder if there is one."""
        if path is None and not os.path.exists(DEFAULT_ACCEPTED):
            return cls(Path(DEFAULT_ACCEPTED))
        from replay.store.documents import load_document

        path = path or DEFAULT_ACCEPTED
        return cls(Path(path), load_document(path, AcceptedFile).accepted)

    def applied(self, campaign: Campaign) -> Campaign:
        """Just the findings that this file accepts today no longer fail, and the notes say why."""
        campaign = _unaccepted(campaign)
        ours = [entry for entry in self.entries if self._covers(entry, campaign.setup.cassette)]
        latest = {entry.finding: entry for entry in sorted(ours, key=lambda entry: entry.expires)}
        findings, notes = [], list(campaign.notes)
        for finding in campaign.findings:
            # A finding may have others folded into it, which its acceptance must not hide.
            entries = [latest[cause] for cause in finding.causes if cause in latest]
            if not finding.fails or len(entries) < len(finding.causes):
                findings.append(finding)
                continue
            first = min(entries, key=lambda entry: entry.expires)
            has_expired = first.expires < today()
            state = _EXPIRED if has_expired else _STANDS
            notes.append(f"{finding.id} {state} {first.expires}: {one_line(first.reason, 200)}")
            findings.append(replace(finding, fails=has_expired))
        return replace(campaign, findings=tuple(findings), notes=tuple(notes))

    def _covers(self, entry: Acceptance, cassette: str) -> bool:
        if entry.cassette is None:
            return True
        named = self.path.parent / entry.cassette.replace("\\", "/")
        return "\0" not in entry.cassette and os.path.realpath(named) == os.path.realpath(cassette)


def _unaccepted(campaign: Campaign) -> Campaign:
    """A stored campaign, without what was accepted on its day."""
    accepted = {found[1] for note in campaign.notes if (found := _NOTE.match(note))}
    findings = (
        replace(each, fails=True) if accepted.intersection(each.causes) else each
        for each in campaign.findings
    )
    notes = (note for note in campaign.notes if not _NOTE.match(note))
    return replace(campaign, findings=tuple(findings), notes=tuple(notes))


def add_acceptances(path: AnyPath, entries: Sequence[Acceptance]) -> None:
    """Appends to the file's text, so that its comments and order stay."""
    from replay.wire.yamltext import parse_yaml

    known, raw = 0, _OPENING.encode()
    if os.path.exists(path):
        known = len(Accepted.load(path).entries)
        raw = read_bytes(path, MAX_SETTINGS_BYTES)
    newline = "\r\n" if b"\r" in raw else "\n"
    text = re.sub(r"(?im)^(accepted:) *\[ *\]", r"\1", decode_text(raw, str(path))).rstrip("\n") + "\n"
    text += "" if re.search(r"(?im)^accepted *:", text) else "accepted:\n"
    item = re.search(r"(?m)^( *)-\s", text)
    addition = "".join(_entry_text(entry, item[1] if item else "  ") for entry in entries)
    with suppress(ReplayError):
        parsed = parse_yaml(text + addition, str(path))
        lists = list(parsed.values()) if isinstance(parsed, dict) else []
        if [len(each) for each in lists if isinstance(each, list)] == [known + len(entries)]:
            write_atomically(path, [(text + addition).replace("\n", newline).encode()])
            return
    raise ReplayError(f"{path} does not end in a list with `-`, so it is unchanged. Add this:\n{addition}")


def _entry_text(entry: Acceptance, indent: str) -> str:
    def scalar(key: str, value: str) -> str:
        return value if key in ("finding", "expires") else json.dumps(value, ensure_ascii=False)

    fields = entry.model_dump(mode="json", exclude_none=True)
    lines = f"\n{indent}  ".join(f"{key}: {scalar(key, value)}" for key, value in fields.items())
    return f"{indent}- {lines}\n"
