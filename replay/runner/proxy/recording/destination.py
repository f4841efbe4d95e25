"""Where a recording is written, so that a failed one never destroys the file that it was to replace."""

import os
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from replay.errors import ReplayError
from replay.store.files import AnyPath, explained
from replay.store.starts import move_start


@dataclass(frozen=True, slots=True)
class Destination:
    target: Path
    draft: Path
    """The file that grows during the run: the target itself, unless that already exists."""

    @classmethod
    def choose(cls, output: AnyPath) -> Self:
        target = Path(output)
        with explained("write", output):
            if target.exists() and not target.is_file():
                kind = "a folder" if target.is_dir() else "not a regular file"
                raise ReplayError(
                    f"cannot record to {target}: it is {kind}. Name a file, such as run.cassette."
                )
            if target.is_symlink():
                target = Path(os.path.realpath(target))
            if not target.parent.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
            return cls(
                target, _beside(target, f"recording-{secrets.token_hex(4)}") if target.exists() else target
            )

    def accept(self) -> Path:
        """Makes the recording the target."""
        if self.draft != self.target:
            with explained("write", self.target):
                if self.target.exists():
                    shutil.copymode(self.target, self.draft)
                self.draft.replace(self.target)
            move_start(self.draft, self.target)
        return self.target

    def set_aside(self) -> Path:
        """Keeps a failed recording, and any older file too. Returns where the recording is."""
        if self.draft == self.target:
            return self.target
        failed = _beside(self.target, "failed")
        with explained("write", failed):
            self.draft.replace(failed)
        move_start(self.draft, failed)
        return failed

    def discard(self) -> None:
        self.draft.unlink(missing_ok=True)


def _beside(target: Path, mark: str) -> Path:
    return target.with_name(f"{target.name.removesuffix('.cassette')}.{mark}.cassette")
