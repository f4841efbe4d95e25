"""Reads only the messages that a request adds, since each one repeats the conversation so far."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, wraps

from replay.traffic.conversation import Item, Prompt
from replay.traffic.http import Headers, Request
from replay.traffic.limits import MIB
from replay.traffic.rope import common_length

type _Read[C] = Callable[[C, Request], Prompt]

# A shorter body is read whole in less time, and a longer one is too much to keep.
_KEPT_SIZES = range(4096, 32 * MIB)
_CONVERSATIONS_KEPT, _SHORT_BODIES_KEPT = 8, 32
_SIGN = re.compile(r"[ \t\r\n]*([][{}:,])[ \t\r\n]*")
_SCANNER = json.JSONDecoder()


@dataclass(frozen=True, slots=True, eq=False)
class _History:
    body: bytes = b""
    starts: tuple[int, ...] = ()
    """Where each message begins in the body."""
    items: tuple[Item, ...] = ()
    request: tuple[object, str, Headers] | None = None
    """The codec that read it, and the rest of its request."""
    prompt: Prompt | None = None

    def shared_with(self, body: bytes) -> int:
        """How many of its messages the body repeats. The last never counts: its end is not known."""
        own, starts = memoryview(self.body), self.starts
        # Mostly it is none or all of them.
        if len(starts) < 2 or not body.startswith(own[: starts[1]]):
            return 0
        if body.startswith(own[: starts[-1]]):
            return len(starts) - 1
        return bisect_right(starts, common_length(self.body, 0, body, 0)) - 1


def remembering[C](key: str) -> Callable[[_Read[C]], _Read[C]]:
    """For a codec's `prompt`, if it reads each message of the list at `key` by itself, and that list last.

    Requests then share the very same items for the messages that they share.
    """

    def decorate(read: _Read[C]) -> _Read[C]:
        recent: tuple[_History, ...] = ()
        read_short: _Read[C] = lru_cache(_SHORT_BODIES_KEPT)(read)

        @wraps(read)
        def prompt(codec: C, request: Request) -> Prompt:
            nonlocal recent
            if len(body := request.body) not in _KEPT_SIZES:
                return (read_short if len(body) < _KEPT_SIZES.start else read)(codec, request)
            asked = codec, request.url, request.headers
            for each in recent:
                if each.prompt and each.body == body and each.request == asked:
                    return each.prompt
            options = [(0, _History()), *((each.shared_with(body), each) for each in recent)]
            shared, known = max(options, key=lambda option: option[0])
            found = _read_rest(
                lambda rest: read(codec, replace(request, body=rest)), body, key, known, shared
            )
            if found is None:
                return read(codec, request)
            others = [each for each in recent if each is not known or 2 * shared < len(known.starts) - 1]
            recent = (replace(found[1], request=asked, prompt=found[0]), *others[: _CONVERSATIONS_KEPT - 1])
            return found[0]

        return prompt

    return decorate


def _read_rest(
    read: Callable[[bytes], Prompt], body: bytes, key: str, known: _History, shared: int
) -> tuple[Prompt, _History] | None:
    """Reads the body with its shared messages cut out. None if the rest is not plainly a list of messages."""
    first, resume = (known.starts[0], known.starts[shared]) if shared else (0, 0)
    rest = body[:first] + body[resume:]
    if not (starts := _message_starts(rest, key)):
        return None
    prompt = read(rest)
    opening = tuple(item for item in prompt.items if item.path[:1] != (key,))
    added = tuple(
        replace(item, path=(key, int(item.path[1]) + shared, *item.path[2:]))
        for item in prompt.items[len(opening) :]
    )
    if not added:
        return None
    items = known.items[: bisect_right(known.items, shared - 1, key=lambda item: int(item.path[1]))] + added
    places = known.starts[:shared] + tuple(start + resume - first for start in starts)
    return replace(prompt, items=opening + items), _History(body, places, items)


def _message_starts(body: bytes, key: str) -> list[int]:
    """Empty unless the body is a JSON object that has the key once, with a list."""
    # In Latin-1 an offset in the text is an offset in the bytes.
    text = body.decode("latin-1")
    starts: list[int] = []
    try:
        sign, at = _sign(text, 0, "{")
        while sign != "}":
            name, at = _SCANNER.raw_decode(text, at)
            sign, at = _sign(text, at, ":")
            if name != key:
                at = _SCANNER.raw_decode(text, at)[1]
            elif starts:
                return []
            else:
                sign, at = _sign(text, at, "[")
                while sign != "]":
                    starts.append(at)
                    sign, at = _sign(text, _SCANNER.raw_decode(text, at)[1], ",]")
            sign, at = _sign(text, at, ",}")
    except (ValueError, RecursionError):
        return []
    return starts


def _sign(text: str, at: int, allowed: str) -> tuple[str, int]:
    found = _SIGN.match(text, at)
    if found is None or found[1] not in allowed:
        raise ValueError(f"expected one of {allowed}")
    return found[1], found.end()
