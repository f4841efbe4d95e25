"""What other packages add through entry points."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from replay.errors import ReplayError


@cache
def installed_points() -> EntryPoints:
    """Those of every group, since each look reads the metadata of all packages. It loads none."""
    return entry_points()


def load_plugins(group: str) -> list[Any]:
    loaded = []
    for point in sorted(installed_points().select(group=group), key=lambda point: point.name):
        try:
            loaded.append(point.load())
        except Exception as error:
            raise ReplayError(
                f"the plugin {point.name!r} ({point.value}) in {group} failed to load: {error}. "
                "Fix or uninstall its package."
            ) from error
    return loaded
