"""Cassettes on disk."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from replay.cassette.frames import BadCassette
from replay.cassette.reader import is_derived, read_cassette
from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.store.files import AnyPath, explained, refuse_overwrite, write_atomically
from replay.store.kinds import CASSETTE
from replay.store.starts import with_start_beside
from replay.traffic.cassette import Cassette

INBOUND = "inbound"


def load(path: AnyPath) -> Cassette:
    """Read a cassette. One that was cut short opens with every finished exchange, and `cut` set."""
    cassette = _read(path)
    # Where `replay proxy` has put the requests to the agent in a file of their own.
    beside = Path(path).parent / INBOUND / Path(path).name
    if not cassette.inbound and beside.is_file() and (other := _read(beside)).created == cassette.created:
        return replace(cassette, inbound=other.exchanges)
    return cassette


def _read(path: AnyPath) -> Cassette:
    with explained("read", path), open(path, "rb") as file:
        try:
            return with_start_beside(read_cassette(file), path)
        except BadCassette as error:
            raise ReplayError(f"{path} {error}") from error


def save(cassette: Cassette, path: AnyPath) -> None:
    """Write a cassette. It replaces only a cassette, and a mutant or a run never replaces a recording."""
    if cassette.parent:
        refuse_losing_recording(path)
    replace_cassette(cassette, path)


def replace_cassette(cassette: Cassette, path: AnyPath) -> None:
    """Replaces any cassette, and that only once the new one is whole."""
    refuse_overwrite(path, CASSETTE)
    write_atomically(path, encode(cassette))


def refuse_losing_recording(output: AnyPath, *inputs: AnyPath) -> None:
    """For the output of a mutant or a run, which can be made again, as a recording cannot."""
    refuse_overwrite(output, CASSETTE, *inputs)
    target = os.path.realpath(output)
    if not os.path.isfile(target) or not os.path.getsize(target):
        return
    # A cassette that is damaged, or newer than this Replay, may be a recording too.
    with explained("read", output), open(target, "rb") as file, suppress(BadCassette):
        if is_derived(file):
            return
    raise ReplayError(
        f"{output} is not a mutant or a saved run, and a recording would be lost with it. "
        "Name another file, or remove this one."
    )
