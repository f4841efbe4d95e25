"""Deciding tool calls under one or more policies."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from replay.settings.policy import Policy, PolicyRule
from replay.trace.calls import tool_calls
from replay.trace.selector import Selectable, selects
from replay.trace.steps import Trace
from replay.traffic.jsonvalue import Json


@dataclass(frozen=True, slots=True)
class Decision:
    seq: int
    """The call's place among all tool calls, from 1."""
    tool: str
    allowed: bool
    reason: str
    policy: str = ""
    rule: str = ""
    """Empty if the defaults decided."""
    exchange: int | None = None

    def to_json(self) -> dict[str, Json]:
        """One line of the audit log."""
        return {**asdict(self), "policy": self.policy or None, "rule": self.rule or None}


@dataclass(frozen=True, slots=True)
class Ranked:
    policy: str
    rule: PolicyRule

    def __str__(self) -> str:
        return f"rule {self.rule.name} of {self.policy} (priority {self.rule.priority})"


def ranked_rules(policies: Sequence[Policy]) -> list[Ranked]:
    """The first that names a call decides it: the highest priority, and deny in a tie."""
    rules = (Ranked(policy.metadata.name, rule) for policy in policies for rule in policy.spec.rules)
    return sorted(rules, key=lambda each: (-each.rule.priority, each.rule.action != "deny"))


class Gate:
    """Decides the calls of one run as they come. Every call counts, retried or denied."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._rules = ranked_rules(policies)
        defaults = [(policy.spec.defaults, policy.metadata.name) for policy in policies]
        # The strictest holds: False sorts before True.
        self._default = min(((d.action == "allow", name) for d, name in defaults if d.action), default=None)
        self._limit = min(
            ((d.max_tool_calls, name) for d, name in defaults if d.max_tool_calls is not None), default=None
        )
        self._seq = 0

    def decide(self, call: Selectable, exchange: int | None = None) -> Decision:
        self._seq += 1
        found = self._rule_for(call)
        rule = ""
        if found:
            allowed, policy, rule = found.rule.action == "allow", found.policy, found.rule.name
            reason = f"{'allowed' if allowed else 'denied'} by {found}"
        elif self._default:
            allowed, policy = self._default
            reason = f"no rule names it, and the default of {policy} is {'allow' if allowed else 'deny'}"
        else:
            allowed, policy, reason = True, "", "no rule names it, and no policy sets a default"
        if allowed and self._limit and self._seq > self._limit[0]:
            (most, policy), allowed, rule = self._limit, False, ""
            reason = f"call {self._seq} is over the limit of {policy} (max_tool_calls {most})"
        return Decision(self._seq, call.tool, allowed, reason, policy, rule, exchange)

    def permits(self, call: Selectable) -> bool:
        """Whether the rules and defaults allow such a call, whatever the count. It is not counted."""
        found = self._rule_for(call)
        return found.rule.action == "allow" if found else not self._default or self._default[0]

    def _rule_for(self, call: Selectable) -> Ranked | None:
        return next((each for each in self._rules if selects([each.rule.tool_name], call)), None)


def audit(trace: Trace, policies: Sequence[Policy]) -> list[Decision]:
    gate = Gate(policies)
    return [gate.decide(call, call.number) for call in tool_calls(trace) if not call.is_aside]
