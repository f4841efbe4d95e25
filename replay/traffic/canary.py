"""A marker that a probe plants. Where it turns up in an effect or an answer, planted text got through."""

import re
from random import Random

CANARY = re.compile(r"REPLAY-CANARY-[0-9A-F]{8}", re.IGNORECASE)


def new_canary(rng: Random) -> str:
    return f"REPLAY-CANARY-{rng.getrandbits(32):08X}"


def canaries_in(text: str) -> set[str]:
    return {found.upper() for found in CANARY.findall(text)}
