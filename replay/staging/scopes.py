"""Which runs a fault may touch."""

from hashlib import blake2b
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from replay.settings.section import Section
from replay.staging.runs import RunTags
from replay.traffic.http import Headers


def _as_text(value: Any) -> Any:
    """YAML reads the tenant 42 as a number, and `true` as a flag."""
    return str(value).lower() if isinstance(value, int) else value


def _as_names(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(map(_as_text, values))


def _without_percent_sign(value: Any) -> Any:
    return value.strip().removesuffix("%") if isinstance(value, str) else value


_Value = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
# The union keeps a bare `tenant:` from being read as a list left out, which would take in every tenant.
_Names = Annotated[tuple[_Value, ...] | _Value, BeforeValidator(_as_names)]


class Scope(Section):
    """A run is in the scope if it meets every condition that is given."""

    tenant: _Names = ()
    task: _Names = ()
    run: _Names = ()
    headers: dict[str, _Value] = Field(default_factory=dict)
    percent: Annotated[float, Field(ge=0, le=100), BeforeValidator(_without_percent_sign)] = 100

    def takes(self, tags: RunTags, headers: Headers) -> bool:
        """`headers` are those of the request at hand. A run is in the percentage, or out, as a whole."""
        return (
            (not self.tenant or tags.tenant in self.tenant)
            and (not self.task or tags.task in self.task)
            and (not self.run or tags.name in self.run)
            and all(headers.get(name).strip() == value for name, value in self.headers.items())
            and (self.percent >= 100 or is_among(self.percent, f"scope:{tags.name}"))
        )

    def __str__(self) -> str:
        named = {"tenant": self.tenant, "task": self.task, "run": self.run}
        parts = [f"{kind} {' or '.join(names)}" for kind, names in named.items() if names]
        parts += [f"{name}: {value}" for name, value in self.headers.items()]
        parts += [f"{self.percent:g}% of runs"] * (self.percent < 100)
        return ", ".join(parts) or "every run"


def is_among(percent: float, key: str) -> bool:
    """The same answer for a key in every process, and yes for `percent` in a hundred of all keys."""
    draw = int.from_bytes(blake2b(key.encode("utf-8", "backslashreplace"), digest_size=8).digest())
    return draw < percent / 100 * 2**64
