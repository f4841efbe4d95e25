"""What MessagePack from a stranger costs to hold, since one byte of it can become seventy in memory."""

import re
from io import BytesIO
from typing import Any

import msgpack

from replay.traffic.limits import MAX_FRAME_VALUES

# What a value takes in memory, at most, beyond its own bytes.
_VALUE_BYTES = 72
_MAP_BYTES = 304
_HARMLESS_BYTES = 4096
_FEW = 16

# For each mark that a length follows: that length's bytes, and the values for each unit of it.
_CONTAINERS = {0xDC: (2, 1), 0xDD: (4, 1), 0xDE: (2, 2), 0xDF: (4, 2)}
# One wide character makes Python hold a whole text at four bytes a character, so 16 count as a value.
_STRINGS = {0xC4: (1, 0), 0xC5: (2, 0), 0xC6: (4, 0), 0xD9: (1, 1 / 16), 0xDA: (2, 1 / 16), 0xDB: (4, 1 / 16)}
_LONGEST_SMALL = 32
_SMALL_VALUES = re.compile(
    rb"(?:[\0-\x80\x90\xc0\xc2\xc3\xe0-\xff]|[\xcc\xd0].|[\xcd\xd1]..|[\xca\xce\xd2].{4}|[\xcb\xcf\xd3].{8}|"
    + b"|".join(rb"\x%x.{%d}" % (0xA0 + length, length) for length in range(_LONGEST_SMALL))
    + rb"){1,100000}+",
    re.DOTALL,
)


def has_too_many_values(plain: bytes) -> bool:
    """Counts without building anything. May raise ValueError if it is not one whole value."""
    if len(plain) <= MAX_FRAME_VALUES:
        if len(plain) > _HARMLESS_BYTES:
            # Raises if an array claims members that it lacks; unpacking would make room for them first.
            msgpack.Unpacker(BytesIO(plain), max_buffer_size=len(plain)).skip()
        return False
    count, passed, at = 1, 0, 0
    while count <= MAX_FRAME_VALUES and at < len(plain):
        mark, passed = plain[at], passed + 1
        if passed > count:
            raise ValueError("bytes follow the record")
        if 0x80 <= mark < 0xA0:
            count += mark & 15 if mark & 16 else 2 * (mark & 15)
            at += 1
        elif sized := _CONTAINERS.get(mark) or _STRINGS.get(mark):
            length = int.from_bytes(plain[at + 1 : at + 1 + sized[0]])
            count += int(length * sized[1])
            at += 1 + sized[0] + (length if mark in _STRINGS else 0)
        elif run := _SMALL_VALUES.match(plain, at):
            passed += (run.end() - at - 1) // _LONGEST_SMALL
            at = run.end()
        else:
            raise ValueError("a value is of an unknown type, or cut short")
    return count > MAX_FRAME_VALUES


def unpack_and_weigh(plain: bytes) -> tuple[Any, int]:
    """The value, and the bytes of memory that it takes."""
    weight = len(plain)

    def weigh_list(items: list[Any]) -> list[Any]:
        nonlocal weight
        weight += _VALUE_BYTES * (1 + len(items))
        if len(items) < _FEW:
            for item in items:
                if type(item) is str:
                    weight += 4 * len(item)
        else:
            weight += 4 * sum(map(len, filter(str.__instancecheck__, items)))
        return items

    def weigh_map(members: dict[Any, Any]) -> dict[Any, Any]:
        nonlocal weight
        weight += _MAP_BYTES
        for key, member in members.items():
            weight += 2 * _VALUE_BYTES + 4 * len(key)
            if type(member) is str:
                weight += 4 * len(member)
        return members

    value = msgpack.unpackb(
        plain, unicode_errors="surrogatepass", list_hook=weigh_list, object_hook=weigh_map, max_ext_len=0
    )
    return value, weight
