"""What the edits that have fired do to each request on its way to the model.

The agent never sees such a change, so it sends the unchanged history again with every turn. An edit's
`asks` is therefore read as changes to pieces of the conversation, which are found anew in each request.
Neither its URL nor its headers are ever used.
"""

import re
from dataclasses import dataclass, field, replace

from replay.playback.canonical import shape_of
from replay.playback.masks import Masks, Shape
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.conversation import Item
from replay.traffic.edit import Edit
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, Path, dump, get, get_dict, map_leaves, with_value


@dataclass(frozen=True)
class _Piece:
    role: str
    shape: Shape
    place: int | None
    """Which of the equal pieces, from 0; None for all of them."""
    before: Json
    after: Json


@dataclass(frozen=True)
class _Rewrite:
    edit: int = field(compare=False)
    models: tuple[str, str]
    pieces: tuple[_Piece, ...]
    members: tuple[tuple[str, Json, Json], ...]
    """Those of the body that hold no conversation, such as the tools: name, before and after."""


class Rewrites:
    """Follows one run."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._standing: list[_Rewrite] = []

    def add(self, index: int, edit: Edit, codec: ModelCodec, recorded: Request) -> None:
        asks = edit.asks or recorded
        before, after, prompt = get_dict(recorded.json()), get_dict(asks.json()), codec.prompt(recorded)
        pieces = []
        for item in prompt.items:
            old, new = get(before, *item.path), get(after, *item.path)
            if item.path and old != new:
                shape = self._shape(item)
                place = self._equal_to(item.role, shape, prompt.items).index(item)
                pieces.append(_Piece(item.role, shape, place if edit.schedule.times else None, old, new))
        others = sorted(after.keys() - {"model", *(item.path[0] for item in prompt.items if item.path)})
        members = tuple((key, before.get(key), after[key]) for key in others if before.get(key) != after[key])
        rewrite = _Rewrite(index, (prompt.model, codec.prompt(asks).model), tuple(pieces), members)
        if rewrite not in self._standing:
            self._standing.append(rewrite)

    def applied(self, codec: ModelCodec, stored: Request, target: Request) -> tuple[Request, list[int]]:
        """`target` rewritten, and the edits that changed it. `stored` is the same request, redacted."""
        if not self._standing:
            return target, []
        prompt, body, causes = codec.prompt(stored), target.json(), []
        model, original = prompt.model, body
        for rewrite in self._standing:
            earlier = (model, body)
            model = rewrite.models[1] if rewrite.models[0] == model else model
            for key, before, after in rewrite.members:
                body = with_value(body, (key,), after) if get(body, key) == before else body
            for piece in rewrite.pieces:
                equal = self._equal_to(piece.role, piece.shape, prompt.items)
                for item in equal if piece.place is None else equal[piece.place : piece.place + 1]:
                    body = _with_piece(body, item.path, piece, self._shape(item))
            causes += [rewrite.edit] * ((model, body) != earlier)
        target = target if body is original else replace(target, body=dump(body).encode())
        return target if model == prompt.model else codec.with_model(target, model), causes

    def _equal_to(self, role: str, shape: Shape, items: tuple[Item, ...]) -> list[Item]:
        return [item for item in items if item.role == role and self._shape(item).text == shape.text]

    def _shape(self, item: Item) -> Shape:
        return shape_of(item, self._masks)


def _with_piece(body: Json, path: Path, piece: _Piece, now: Shape) -> Json:
    before, after, current = piece.before, piece.after, get(body, *path)
    if all(isinstance(each, str) for each in (before, after, current)) and after.startswith(before):
        return with_value(body, path, current + after[len(before) :])
    # The new text was made from the recording, and holds its ids and times in place of this run's.
    # Learned noise is left as recorded: it may be as short as one digit.
    known = ([each for each in shape.values if not each.is_learned] for shape in (piece.shape, now))
    if fresh := {old.text: new.text for old, new in zip(*known, strict=True) if old != new}:
        pattern = re.compile("|".join(map(re.escape, sorted(fresh, key=len, reverse=True))))
        after = map_leaves(
            after, lambda leaf: pattern.sub(lambda m: fresh[m[0]], leaf) if isinstance(leaf, str) else leaf
        )
    return with_value(body, path, after)
