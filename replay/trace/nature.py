"""Whether a call reads, writes or only reports, and the reason for saying so."""

from dataclasses import dataclass
from enum import StrEnum


class Nature(StrEnum):
    MODEL = "model"
    READ = "read"
    EFFECT = "effect"
    PROTOCOL = "protocol"
    """A handshake, a listing, a notification."""
    TELEMETRY = "telemetry"


@dataclass(frozen=True, slots=True)
class Classed:
    nature: Nature
    why: str
    is_guess: bool = False
    """Nothing but a bare POST or an unknown tool name speaks for it."""
    is_idempotent: bool = False
    """An identical repeat changes nothing."""
    is_by_name: bool = False
    """Only a name speaks for it, so the reply may overrule it."""
    key_name: str = ""
    """The header or parameter that the OpenAPI file gives for an idempotency key."""


TOKEN_GRANT = Classed(Nature.READ, "a token grant")
UNKNOWN_MODEL = Classed(Nature.READ, "an unknown model API")
IDLE_FETCH = Classed(Nature.PROTOCOL, "brings no new answer")
FORBIDDEN = Classed(Nature.EFFECT, "effects.forbidden in the settings")
BARE_POST = Classed(Nature.EFFECT, "POST", is_guess=True)
UNKNOWN_TOOL = Classed(Nature.EFFECT, "a guess, since nothing shows that it only reads", is_guess=True)
