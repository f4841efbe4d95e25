"""Finds the live objects of libraries that keep no list of them."""

import gc
import sys
from typing import Any


def instances(*names: str) -> list[Any]:
    """Of the classes given as MODULE:NAME, and of their subclasses. Nothing is imported."""
    places = (name.split(":") for name in names)
    kinds = [kind for module, name in places if (kind := getattr(sys.modules.get(module), name, None))]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    # By identity, since `isinstance` would wake every lazy proxy in the process.
    wanted = set(map(id, kinds))
    return [each for each in gc.get_objects() if id(type(each)) in wanted] if wanted else []
