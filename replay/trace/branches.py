"""Which part of a multi-agent run each exchange belongs to."""

import re
from collections.abc import Sequence

from replay.trace.ties import Tie
from replay.trace.volatile import TIME, UUID
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.jsonvalue import dump

_VOLATILE = re.compile(f"{UUID}|{TIME}")


def branch_names(exchanges: Sequence[Decoded], ties: Sequence[Tie]) -> list[str]:
    """A sub-process goes by its own name, and each further conversation in the main one by `chat-N`.

    A tool's requests belong to the conversation that asked for them.
    """
    names = [each.exchange.branch for each in exchanges]
    openings: dict[str, str] = {}
    latest = ""
    for index, each in enumerate(exchanges):
        if each.is_model and not names[index]:
            prompt = each.prompt()
            if not prompt.follows:
                opening = next((item.value for item in prompt.items if item.role == "user"), None)
                key = _VOLATILE.sub("", dump(opening))
                latest = openings.setdefault(key, f"chat-{len(openings) + 1}" if openings else "")
            names[index] = latest
    for tie in ties:
        for number in tie.exchanges:
            names[number - 1] = names[number - 1] or names[tie.asked_in - 1]
    return names
