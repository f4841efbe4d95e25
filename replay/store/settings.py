"""Finding and reading `replay.yaml`."""

from pathlib import Path

from replay.settings.schema import Settings
from replay.store.files import AnyPath

_NAMES = ("replay.yaml", "replay.yml")


def load_settings(path: AnyPath | None = None) -> Settings:
    """The named file, or else the one in the current folder, or else the defaults."""
    path = path or next((name for name in _NAMES if Path(name).exists()), None)
    if path is None:
        return Settings()
    from replay.store.documents import load_document

    return load_document(path, Settings)
