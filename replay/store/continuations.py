"""A real model's answers, one small JSON file each, so that they can be committed, reviewed and merged."""

import base64
import json
import os
from pathlib import Path

from replay.errors import ReplayError
from replay.playback.questions import Question
from replay.store.files import AnyPath, explained, read_bytes, write_atomically
from replay.traffic.continuation import Continuation
from replay.traffic.http import Chunk, Headers, Response
from replay.traffic.jsonvalue import Json, get, parse
from replay.traffic.limits import MAX_BODY_BYTES
from replay.traffic.wire.text import decode_text

VERSION = 1


def folder_beside(cassette: AnyPath) -> str:
    return os.path.splitext(cassette)[0] + ".continuations"


class Continuations:
    """With no folder they are kept in memory."""

    def __init__(self, folder: AnyPath | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._in_memory: dict[tuple[str, int], Continuation] = {}

    def prepare(self) -> None:
        """Fails before an answer is paid for, if it could not be kept."""
        if self._folder:
            with explained("write", self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
            if not os.access(self._folder, os.W_OK):
                raise ReplayError(f"cannot write {self._folder}. Name another folder with --continuations.")

    def answer(self, question: Question) -> Continuation | None:
        """One that was kept without its thread serves for any."""
        keys = dict.fromkeys((question.key, question.key.partition(".")[0]))
        return next(filter(None, (self.get(key, question.sample) for key in keys)), None)

    def get(self, key: str, sample: int) -> Continuation | None:
        if self._folder is None:
            return self._in_memory.get((key, sample))
        path = self._folder / f"{key}-{sample}.json"
        if not os.path.isfile(path):
            return None
        return _read(parse(decode_text(read_bytes(path, MAX_BODY_BYTES), str(path))), path)

    def add(self, key: str, sample: int, continuation: Continuation) -> Continuation:
        """Returns the one that is kept, as later runs will get it. An earlier one stands."""
        if earlier := self.get(key, sample):
            return earlier
        document, name = _written(continuation), f"{key}-{sample}.json"
        if self._folder is None:
            self._in_memory[key, sample] = _read(document, name)
        else:
            text = json.dumps(document, indent=1, ensure_ascii=False) + "\n"
            write_atomically(self._folder / name, [text.encode("utf-8", "backslashreplace")])
        return _read(document, name)


def _written(continuation: Continuation) -> dict[str, Json]:
    data = continuation.response.body
    try:
        body: Json = [line.decode() for line in data.splitlines(keepends=True)]
    except UnicodeDecodeError:
        body = {"base64": base64.b64encode(data).decode()}
    return {
        "version": VERSION,
        "model": continuation.model,
        "asked": continuation.asked,
        "said": continuation.said,
        "ids": list(continuation.ids),
        "content_type": continuation.response.headers.get("content-type"),
        "body": body,
    }


def _read(document: Json, path: AnyPath) -> Continuation:
    if type(version := get(document, "version")) is int and version > VERSION:
        raise ReplayError(f"{path} was written by a newer Replay. Upgrade Replay.")
    match document:
        case {"ids": [*ids], "content_type": str(kind), "body": body} if (
            _are_texts(ids) and kind.isprintable()
        ):
            if data := _bytes(body):
                headers = Headers.of([("content-type", kind)] if kind else [])
                return Continuation(Response(200, headers, (Chunk(data),)), tuple(ids))
    raise ReplayError(
        f"{path} is damaged, and holds no answer. Restore it, or delete it and run with --live."
    )


def _bytes(body: Json) -> bytes:
    try:
        match body:
            case [*lines] if _are_texts(lines):
                return "".join(lines).encode()
            case {"base64": str(text)}:
                return base64.b64decode(text, validate=True)
    except ValueError:
        pass
    return b""


def _are_texts(values: list[Json]) -> bool:
    return all(isinstance(value, str) for value in values)
