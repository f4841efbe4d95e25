"""A response's body as a list of events that can be edited one by one."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from replay.traffic import jsonvalue
from replay.traffic.http import Chunk, Response
from replay.traffic.jsonvalue import Json, Path
from replay.traffic.wire.framing import Frame, Framing


@dataclass(frozen=True, slots=True)
class Body:
    """Edits return a new body, in which untouched frames keep their bytes."""

    framing: Framing
    frames: tuple[Frame, ...] = ()

    @classmethod
    def read(cls, response: Response, framing: Framing) -> Self:
        """Each frame takes the timing of the chunk that completed it."""
        chunks = response.chunks
        chunk_ends = list(accumulate(len(chunk.data) for chunk in chunks))
        frames, end, next_chunk = [], 0, 0
        for frame in framing.split(response.body):
            end += len(frame.raw)
            last = bisect_left(chunk_ends, end)
            delay = sum(chunk.delay for chunk in chunks[next_chunk : last + 1])
            frames.append(Frame(frame.raw, frame.data, frame.value, frame.name, chunks[last].at, delay))
            next_chunk = last + 1
        return cls(framing, tuple(frames))

    def into(self, response: Response) -> Response:
        """The response with this body, one chunk a frame."""
        times = accumulate((frame.at for frame in self.frames), max)
        pieces = zip(self.framing.join(self.frames), times, self.frames, strict=True)
        return replace(response, chunks=tuple(Chunk(raw, at, frame.delay) for raw, at, frame in pieces))

    @property
    def streamed(self) -> bool:
        return self.framing.streamed

    def values(self) -> Iterator[tuple[int, Json]]:
        """The index and value of each frame that holds JSON."""
        return ((index, frame.value) for index, frame in enumerate(self.frames) if frame.value is not None)

    def get(self, index: int, path: Path = ()) -> Json:
        return jsonvalue.get(self.frames[index].value, *path)

    def with_frames(self, frames: Iterable[Frame]) -> "Body":
        return Body(self.framing, tuple(frames))

    def with_data(self, index: int, data: str) -> "Body":
        return self.splice(index, index + 1, [self.framing.rewrite(self.frames[index], data)])

    def with_value(self, index: int, path: Path, value: Json) -> "Body":
        return self.with_values([(index, path, value)])

    def with_values(self, changes: Iterable[tuple[int, Path, Json]]) -> "Body":
        """Many edits in one pass over the frames."""
        frames = list(self.frames)
        for index, path, value in changes:
            changed = jsonvalue.with_value(frames[index].value, path, value)
            frames[index] = self.framing.rewrite(frames[index], jsonvalue.dump(changed))
        return self.with_frames(frames)

    def with_appended(self, index: int, path: Path, value: Json) -> "Body":
        """One more element in the list at the path, which is made if it is missing."""
        return self.with_value(index, path, [*jsonvalue.get_list(self.get(index, path)), value])

    def without_value(self, index: int, path: Path) -> "Body":
        return self.with_value(index, (), jsonvalue.without(self.frames[index].value, path))

    def insert(self, index: int, frames: Iterable[Frame]) -> "Body":
        return self.splice(index, index, frames)

    def splice(self, start: int, stop: int, frames: Iterable[Frame]) -> "Body":
        return self.with_frames([*self.frames[:start], *frames, *self.frames[stop:]])
