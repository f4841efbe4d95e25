"""Pins on disk: NAME.pin.json, and the files of that name beside it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from replay.errors import ReplayError
from replay.settings.pin import Pin
from replay.store.continuations import folder_beside
from replay.store.files import AnyPath, write_atomically

DEFAULT_PINS = "tests/pins"
_SUFFIX = ".pin.json"


@dataclass(frozen=True)
class PinFiles:
    """The cassette's path follows from the name alone, and so never from anything in a file."""

    folder: Path
    name: str

    @classmethod
    def of(cls, path: AnyPath) -> Self:
        path = Path(path)
        if not path.name.endswith(_SUFFIX):
            raise ReplayError(
                f"{path} is no pin: the name of one ends in {_SUFFIX}. `replay pin` writes them."
            )
        return cls(path.parent, path.name.removesuffix(_SUFFIX))

    @property
    def pin(self) -> Path:
        return self.folder / f"{self.name}{_SUFFIX}"

    @property
    def cassette(self) -> Path:
        return self.folder / f"{self.name}.cassette"

    @property
    def start(self) -> Path:
        return self.folder / f"{self.name}.start"

    @property
    def continuations(self) -> Path:
        return Path(folder_beside(self.cassette))

    @property
    def test(self) -> Path:
        return self.folder / f"test_{self.name}.py"


def pins_under(folder: AnyPath) -> list[PinFiles]:
    return [PinFiles.of(path) for path in sorted(Path(folder).rglob(f"*{_SUFFIX}"))]


def load_pin(files: PinFiles) -> Pin:
    from replay.store.documents import load_document
    from replay.store.openapi import with_operations

    pin = load_document(files.pin, Pin)
    if pin.settings.effects.operations or not pin.settings.effects.openapi:
        return pin
    return pin.model_copy(update={"settings": with_operations(pin.settings, files.pin, ("settings",))})


def save_pin(pin: Pin, files: PinFiles) -> None:
    fields = pin.model_dump(mode="json", by_alias=True, exclude_unset=True)
    given = {key: value for key, value in fields.items() if value is not None and value != {}}
    write_atomically(files.pin, [f"{json.dumps(given, indent=2)}\n".encode()])


def relative_path(path: AnyPath, folder: AnyPath) -> str:
    """As it is written into a file in `folder`, to hold in any checkout."""
    return Path(os.path.relpath(os.path.realpath(path), os.path.realpath(folder))).as_posix()
