"""What other packages add through entry points."""

from importlib.metadata import entry_points
from typing import Any

from replay.errors import ReplayError


def load_plugins(group: str) -> list[Any]:
    loaded = []
    for point in sorted(entry_points(group=group), key=lambda point: point.name):
        try:
            loaded.append(point.load())
        except Exception as error:
            raise ReplayError(
                f"the plugin {point.name!r} ({point.value}) in {group} failed to load: {error}. "
                "Fix or uninstall its package."
            ) from error
    return loaded
