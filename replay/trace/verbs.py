"""What a name says about whether a call reads or writes."""

import re

from replay.model.conversation import CLOSING_TOOLS

_READS = frozenset(
    """get list search find fetch read query lookup look retrieve describe show view count check browse
    inspect preview estimate calculate calculator compute validate rerank tokenize embed embeddings
    moderations msearch mget think""".split()  # noqa: SIM905
)
_WRITES = frozenset(
    """create update delete remove write send insert upsert set put add save submit pay cancel issue
    execute publish transfer replace mark book charge refund approve reserve place make apply modify
    edit commit deploy""".split()  # noqa: SIM905
)
_JOINERS = frozenset({"and", "or", "then"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_read_name(name: str) -> bool:
    """`get_refund` and `web_search` are reads; `get_or_create_user` and `delete_list` are not."""
    if name in CLOSING_TOOLS:
        return True
    parts = words(name)
    first_verb = next((word for word in parts if word in _READS or word in _WRITES), "")
    if first_verb not in _READS:
        # `refund_lookup` names what is looked up; `delete_search` does not.
        return (
            len(parts) > 1 and parts[-1] == "lookup" and first_verb in ("refund", "issue", "book", "charge")
        )
    rest = parts[parts.index(first_verb) + 1 :]
    if first_verb == "check" and rest[:1] in (["in"], ["out"]):
        return False
    return not _JOINERS.intersection(rest) or not _WRITES.intersection(rest)


def is_write_name(name: str) -> bool:
    return not is_read_name(name) and bool(_WRITES.intersection(words(name)))
