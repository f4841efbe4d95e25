"""What a name says about whether a call reads or writes. It is the last evidence to be asked."""

import re

from replay.traffic.conversation import CLOSING_TOOLS


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


EXAMINES = _set(
    """search check preview estimate validate rerank tokenize embed embeddings moderations msearch think
    translate classify detect geocode parse analyze analyse summarize summarise predict transcribe explain
    recommend autocomplete compare recognize simulate"""
)
"""These work something out from what they are given, so a statement among that is not run."""
_READS = EXAMINES | _set(
    """get list find fetch read query lookup look retrieve describe show view count browse inspect calculate
    calculator compute mget scrape extract aggregate grep peek"""
)
RUNS = _set("execute submit")
"""These do whatever the statement that they are given does."""
_WRITES = RUNS | _set(
    """create update delete remove write send insert upsert set put add save pay cancel publish replace mark
    approve reserve make apply modify edit deploy append assign unassign attach detach enable disable activate
    deactivate register deregister subscribe unsubscribe revoke reject accept confirm terminate suspend reboot
    restart reset restore rotate purge clear wipe erase destroy rename notify resend renew reschedule enroll
    withdraw redeem buy sell increment decrement adjust toggle enqueue dequeue consume receive unlock"""
)
_ALSO_NOUNS = _set(
    """issue transfer book charge refund place commit checkout purchase deposit upload invite claim merge
    dispatch"""
)
"""Verbs that write, unless they name what is read: `refund_order`, but `refund_lookup`."""
_OFTEN_NOUNS = _set(
    "post grant import lock release move copy change start stop close archive trigger push pop"
)
"""These make a write only when they stand alone: `release_notes` and `price_change` may be anything."""
_ANY_WRITE = _WRITES | _ALSO_NOUNS | _OFTEN_NOUNS
_FACTS = _set("info history status details stats statistics summary metadata balance forecast availability")
_JOINERS = _set("and or then")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_read_name(name: str) -> bool:
    """`get_refund` and `web_search` are reads; `get_or_create_user` and `delete_list` are not."""
    if name in CLOSING_TOOLS:
        return True
    parts = words(name)
    first_verb = next((word for word in parts if word in _READS or word in _ANY_WRITE), "")
    if first_verb not in _READS:
        return first_verb in _ALSO_NOUNS | _OFTEN_NOUNS and parts[-1] in ("lookup", "search", "get", "list")
    rest = parts[parts.index(first_verb) + 1 :]
    if first_verb == "check" and rest[:1] in (["in"], ["out"]):
        return False
    # `search_index_delete` has its verb last.
    if first_verb != "get" and parts[-1] in ("create", "delete", "add", "remove", "save"):
        return False
    return not _JOINERS.intersection(rest) or not _ANY_WRITE.intersection(rest)


def is_write_name(name: str) -> bool:
    parts = words(name)
    verbs = _ANY_WRITE if len(parts) == 1 else _WRITES | _ALSO_NOUNS
    return not is_read_name(name) and bool(verbs.intersection(parts))


def is_command(name: str) -> bool:
    """Whether it opens with a verb that writes, and that could hardly be the name of a thing to fetch."""
    parts = words(name)
    return (
        bool(parts) and parts[0] in _WRITES and parts[-1] not in _FACTS | _READS and not _is_plural(parts[-1])
    )


def opens_with_write(name: str) -> bool:
    """For the name of an operation, which by convention has its verb first: `postMessage`."""
    return not is_read_name(name) and bool(_ANY_WRITE.intersection(words(name)[:1]))


def names_collection(name: str) -> bool:
    """In `bigQueryExports` the word that reads is a part of the noun."""
    first, *rest = words(name) or [""]
    return (
        bool(rest)
        and _is_plural(rest[-1])
        and first not in _READS
        and rest[-1] not in _READS
        and first != "batch"
    )


def _is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us", "sms"))


def names_fact(name: str) -> bool:
    """An operation that writes needs a verb, and `order_status` or `conversations.history` has none."""
    *before, last = words(name) or [""]
    has_verb = _WRITES.intersection(before) or _OFTEN_NOUNS.intersection(before[:1])
    return (last in _FACTS and not has_verb) or (last == "scan" and not before)


def describes_read(text: str) -> bool:
    """Whether a description opens as `Gets the ...` does, and its first sentence tells of no write."""
    first, *rest = _stems(text) or [set()]
    is_check_in = "check" in first and rest[:1] in ([{"in"}], [{"out"}])
    return bool(first & _READS) and not is_check_in and not any(each & _ANY_WRITE for each in rest)


def describes_write(text: str) -> bool:
    return any(first & (_ANY_WRITE - RUNS) for first in _stems(text)[:1])


def _stems(text: str) -> list[set[str]]:
    sentence = re.split(r"\.\s|\n", text.strip()[:300])[0]
    return [{word, word.removesuffix("s"), word.removesuffix("es")} for word in words(sentence)]
