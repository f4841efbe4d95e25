"""Prints what wrapped functions return and raise. Runs on Python 3.9, beside a copy of `tool.py`."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import subprocess
import sys
import threading
import uuid

from tool import tool

Point = collections.namedtuple("Point", "x y")


class State(enum.Enum):
    PAID = "paid"


@dataclasses.dataclass(frozen=True)
class Order:
    total: decimal.Decimal
    state: State
    days: tuple


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


class Locked(Exception):
    def __init__(self):
        self._lock = threading.Lock()

    def __str__(self):
        return f"locked: {self._lock.locked()}"


VALUES = [
    None,
    "naïve \ud800",
    Order(decimal.Decimal("49.10"), State.PAID, (datetime.date(2026, 1, 2),)),
    {1: b"\xff", 2: {3}},
    [Point(1, 2.0), uuid.UUID(int=5), pathlib.PurePosixPath("a/b")],
]
ERRORS = [
    KeyError("A-1"),
    FileNotFoundError(2, "No such file"),
    Declined(code=51),
    Locked(),
    subprocess.CalledProcessError(3, ["ls"]),
    SystemExit(4),
]


def ran():
    with open(sys.argv[1], "a") as log:
        log.write("ran\n")


@tool(name="value", read_only=True, ignore=["lock"])
def give(index, lock=None):
    ran()
    return VALUES[index]


@tool
async def fail(index):
    ran()
    raise ERRORS[index]


@tool
async def wait():
    ran()
    await asyncio.Event().wait()


@tool
def count(limit):
    yield from (give(0) or number for number in range(limit))


async def main():
    for index in range(len(VALUES)):
        print(ascii(give(index, lock=threading.Lock())))
    for index, expected in enumerate(ERRORS):
        try:
            await fail(index)
        except type(expected) as error:
            print(type(error).__name__, error, getattr(error, "code", ""), getattr(error, "errno", ""))
    try:
        await asyncio.wait_for(wait(), 0.2)
    except asyncio.exceptions.TimeoutError:
        print("gave up")
    print(list(count(2)))


asyncio.run(main())
