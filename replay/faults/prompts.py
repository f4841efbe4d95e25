"""What faults on a model's request share. Only a real model can answer the changed request."""

from collections.abc import Iterable
from dataclasses import replace

from replay.faults.site import NotApplicable, Site
from replay.traffic.conversation import Item, Role
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Path, dump, get, with_value


def texts_of(site: Site, role: Role) -> list[Item]:
    """The role's pieces of the prompt that stand in the request as text."""
    request = site.decoded.request
    asked = request.json()
    items = [
        replace(item, value=text)
        for item in site.model_codec.prompt(request).items
        if item.role == role
        and item.kind in ("text", "result")
        and isinstance(text := get(asked, *item.path), str)
    ]
    if not items:
        raise NotApplicable(f"its prompt has no {role} text")
    return items


def asking(site: Site, summary: str, changes: Iterable[tuple[Path, str]]) -> Edit:
    request = site.decoded.request
    before = asked = request.json()
    for path, text in changes:
        asked = with_value(asked, path, text)
    if asked == before:
        raise NotApplicable("its prompt says that already")
    return replace(site.edit(summary, site.response), asks=replace(request, body=dump(asked).encode()))
