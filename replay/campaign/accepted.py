"""Reading and extending `replay-accepted.yaml`, and what it does to a campaign."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

from replay.campaign.findings.values import Campaign
from replay.errors import ReplayError
from replay.settings.accepted import Acceptance, AcceptedFile
from replay.store.files import AnyPath, read_bytes, write_atomically
from replay.traffic.limits import MAX_SETTINGS_BYTES
from replay.traffic.text import one_line
from replay.traffic.wire.text import decode_text

DEFAULT_ACCEPTED = "replay-accepted.yaml"
_OPENING = b"# Findings that `replay test` lists without failing, until they expire.\n"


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
        findings, told = [], {}
        for finding in campaign.findings:
            # A finding may have others folded into it, which its acceptance must not hide.
            entries = [latest[cause] for cause in finding.causes if cause in latest]
            if not finding.fails or len(entries) < len(finding.causes):
                findings.append(finding)
                continue
            first = min(entries, key=lambda entry: entry.expires)
            has_expired = first.expires < today()
            state = "was accepted only until" if has_expired else "is accepted until"
            told[finding.id] = f"{finding.id} {state} {first.expires}: {one_line(first.reason, 200)}"
            findings.append(replace(finding, fails=has_expired))
        notes = (*campaign.notes, *told.values())
        return replace(campaign, findings=tuple(findings), notes=notes, accepted=tuple(told.items()))

    def _covers(self, entry: Acceptance, cassette: str) -> bool:
        if entry.cassette is None:
            return True
        named = self.path.parent / entry.cassette.replace("\\", "/")
        return "\0" not in entry.cassette and os.path.realpath(named) == os.path.realpath(cassette)


def _unaccepted(campaign: Campaign) -> Campaign:
    """A stored campaign, without what was accepted on its day."""
    ids, told = {each[0] for each in campaign.accepted}, {each[1] for each in campaign.accepted}
    findings = (replace(each, fails=True) if ids & set(each.causes) else each for each in campaign.findings)
    notes = (note for note in campaign.notes if note not in told)
    return replace(campaign, findings=tuple(findings), notes=tuple(notes))


def add_acceptances(path: AnyPath, entries: Sequence[Acceptance]) -> None:
    """The file keeps its comments and its order."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    raw = read_bytes(path, MAX_SETTINGS_BYTES) if os.path.exists(path) and Accepted.load(path) else _OPENING
    yaml, text, written = YAML(), decode_text(raw, str(path)), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, MAX_SETTINGS_BYTES
    yaml.indent(sequence=4, offset=2)
    document = None
    with suppress(YAMLError):
        # Comments are kept only beside a value.
        document = yaml.load(text) or yaml.load(f"{text.rstrip()}\naccepted:")
    if not document or document.fa.flow_style():
        raise ReplayError(f"{path} is JSON or several documents, so it is unchanged. Add the entry by hand.")
    key = next((key for key in document if key.lower() == "accepted"), "accepted")
    document[key] = document.get(key) or []
    document[key] += [entry.model_dump(exclude_none=True) for entry in entries]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(document, written)
    write_atomically(path, [written.getvalue().replace("\n", "\r\n" if b"\r" in raw else "\n").encode()])
