"""Where policies disagree, and which side holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from replay.judge.checks.policy import Ranked, ranked_rules
from replay.settings.policy import Policy


@dataclass(frozen=True, slots=True)
class Conflict:
    subject: str
    """A tool, or a key of the defaults."""
    resolution: str
    """The action or the limit that holds."""
    reason: str


def conflicts(policies: Sequence[Policy], tools: Iterable[str] = ()) -> list[Conflict]:
    """Two globs conflict if one covers the other, or if both name one of the `tools`."""
    rules = ranked_rules(policies)
    subjects = dict.fromkeys(_glob(name) for name in [*(each.rule.tool_name for each in rules), *tools])
    return [*_between_rules(rules, subjects), *_between_defaults(policies)]


def _glob(name: str) -> str:
    return name.lower().removeprefix("tool:")


def _between_rules(rules: Sequence[Ranked], subjects: Iterable[str]) -> Iterator[Conflict]:
    globs = [(_glob(each.rule.tool_name), each) for each in rules]
    seen = set()
    for subject in subjects:
        naming = [each for glob, each in globs if glob == subject or fnmatchcase(subject, glob)]
        for loser in naming[1:]:
            winner = naming[0]
            if loser.rule.action != winner.rule.action and (winner, loser) not in seen:
                seen.add((winner, loser))
                is_tie = winner.rule.priority == loser.rule.priority
                why = "deny wins a tie" if is_tie else "the higher priority wins"
                reason = f"{winner} says {winner.rule.action}, {loser} says {loser.rule.action}; {why}"
                yield Conflict(subject, winner.rule.action, reason)


def _between_defaults(policies: Sequence[Policy]) -> Iterator[Conflict]:
    for key in ("action", "max_tool_calls"):
        stated = [
            (policy.metadata.name, value)
            for policy in policies
            if (value := getattr(policy.spec.defaults, key)) is not None
        ]
        values = {value for _, value in stated}
        if len(values) > 1:
            sides = ", ".join(f"{name} says {value}" for name, value in stated)
            strictest = "deny" if key == "action" else str(min(values))
            yield Conflict(f"defaults.{key}", strictest, f"{sides}; the strictest holds")
