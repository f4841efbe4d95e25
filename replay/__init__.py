"""Record an agent's traffic, mutate it, replay it, and diff its decisions.

These names and those of `replay.extend` are the public API.
They load on first use, which keeps the command line quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replay.agent.tool import tool as tool
    from replay.api import diff as diff
    from replay.api import mutate as mutate
    from replay.api import record as record
    from replay.api import run as run
    from replay.api.campaigns import run_campaign as run_campaign
    from replay.campaign.findings.values import Campaign as Campaign
    from replay.campaign.findings.values import Finding as Finding
    from replay.errors import ReplayError as ReplayError
    from replay.judge.result import Result as Result
    from replay.judge.verdict import Verdict as Verdict
    from replay.pins.checking import check_pin as check_pin
    from replay.pins.writing import pin as pin
    from replay.pins.writing import pin_incident as pin_incident
    from replay.runner.fallback.options import Live as Live
    from replay.store.cassettes import load as load
    from replay.store.cassettes import save as save
    from replay.traffic.cassette import Cassette as Cassette

_HOMES = {
    "Campaign": "replay.campaign.findings.values",
    "Cassette": "replay.traffic.cassette",
    "Finding": "replay.campaign.findings.values",
    "Live": "replay.runner.fallback.options",
    "ReplayError": "replay.errors",
    "Result": "replay.judge.result",
    "Verdict": "replay.judge.verdict",
    "check_pin": "replay.pins.checking",
    "diff": "replay.api",
    "load": "replay.store.cassettes",
    "mutate": "replay.api",
    "pin": "replay.pins.writing",
    "pin_incident": "replay.pins.writing",
    "record": "replay.api",
    "run": "replay.api",
    "run_campaign": "replay.api.campaigns",
    "save": "replay.store.cassettes",
    "tool": "replay.agent.tool",
}
if not TYPE_CHECKING:  # A type checker takes the names from the imports above.
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'replay' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
