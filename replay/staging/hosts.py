"""Which upstreams a fault may touch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from replay.errors import ReplayError
from replay.staging.control.access import is_loopback
from replay.trace.selector import Selector

_PATTERN = re.compile(r"(?:[a-z]+://)?(?P<host>[\w*.-]+|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}|\*))?/?")
_NAMED_IN_GLOB = re.compile(r"(?:[a-z*]+://|\*\.?)?((?:[\w-]+\.)+[\w-]+(?::\d+)?)\*?(?:/|$)")


@dataclass(frozen=True, slots=True)
class Hosts:
    patterns: tuple[tuple[str, str], ...] = ()
    """Globs for a host and for its port."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Hosts":
        return cls(tuple(map(_pattern, texts)))

    def __add__(self, other: "Hosts") -> "Hosts":
        return Hosts(self.patterns + other.patterns)

    def names(self, host: str, port: int) -> bool:
        host = host.lower().rstrip(".")
        return any(
            (fnmatchcase(host, name) or (is_loopback(name) and is_loopback(host)))
            and number in ("*", str(port))
            for name, number in self.patterns
        )

    def allows(self, host: str, port: int) -> bool:
        """Loopback needs no listing, until a part of it is listed."""
        if self.names(host, port):
            return True
        return is_loopback(host) and not any(is_loopback(name) for name, _ in self.patterns)


def named_by(target: Selector) -> Hosts:
    """The host that a URL glob spells out, if it does."""
    glob = target.glob.lower()
    found = _NAMED_IN_GLOB.match(glob) if target.aims_at_urls and not re.fullmatch(r"\*\.\w+", glob) else None
    if not found:
        return Hosts()
    return Hosts.of([found[1], f"*.{found[1]}"] if glob.startswith("*") else [found[1]])


def _pattern(text: str) -> tuple[str, str]:
    found = _PATTERN.fullmatch(text.strip().lower())
    if not found:
        raise ReplayError(
            f"{text!r} is not a host. Write one such as api.openai.com, *.shop.example or localhost:9000."
        )
    return found["host"].strip("[]").rstrip("."), found["port"] or "*"
