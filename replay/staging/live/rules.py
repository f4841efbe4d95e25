"""The rules file of the live proxy: a table of rules, and how far they may reach."""

import os
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from replay.errors import ReplayError, did_you_mean
from replay.faults.mutation.spec import Spec
from replay.faults.mutation.targets import as_target
from replay.settings.rules import Rule, RuleTable
from replay.settings.section import Texts
from replay.staging.control.messages import DEFAULT_BUDGET, DEFAULT_EXPIRY, Budget, Expiry, FaultOrder
from replay.staging.hosts import Hosts
from replay.staging.scopes import Scope
from replay.store.documents import error_at, load_document
from replay.store.rules import load_rules, table_specs
from replay.trace.selector import Selector
from replay.traffic.jsonvalue import Path

_NEEDS_A_PROCESS = tuple(
    f"workflow.{name}" for name in ("kill", "kill_subagent", "pause", "starve", "restart", "refuse")
)


def _are_hosts(texts: tuple[str, ...]) -> tuple[str, ...]:
    try:
        Hosts.of(texts)
    except ReplayError as error:
        raise ValueError(str(error)) from error
    return texts


_HostList = Annotated[Texts, AfterValidator(_are_hosts)]


class LiveRule(Rule):
    hosts: _HostList = Field((), description="Narrows the rule to some of the allowed hosts.")
    scope: Scope | str | None = None
    expires: Expiry | None = None
    budget: Budget | None = None


class LiveTable(RuleTable):
    """`scope`, `expires` and `budget` hold for each rule that has none of its own."""

    rules: tuple[LiveRule | str, ...] = ()
    hosts: _HostList = Field((), description="The upstreams that faults may touch.")
    scopes: dict[str, Scope] = Field(default_factory=dict, description="Scopes, by name.")
    scope: Scope | str = Field(default_factory=Scope)
    expires: Expiry = DEFAULT_EXPIRY
    budget: Budget = DEFAULT_BUDGET


@dataclass(frozen=True)
class LiveRules:
    hosts: Hosts = field(default_factory=Hosts)
    faults: tuple[tuple[FaultOrder, Spec], ...] = ()


def load_live_rules(path: str) -> LiveRules:
    """A folder or an installed pack has plain rules, which get the default limits."""
    if not os.path.isfile(path):
        specs = [spec for spec in load_rules(path) if _is_kept(spec)]
        return LiveRules(faults=tuple((FaultOrder(spec=str(spec)), spec) for spec in specs))
    table = load_document(path, LiveTable)
    if not table.model_fields_set:
        raise ReplayError(f"{path} is empty. List faults under `rules:`, or write `rules: []` for none.")
    usual = _scope(path, table, table.scope, ("scope",))
    faults = []
    for index, (rule, spec) in enumerate(zip(table.rules, table_specs(path, table), strict=True)):
        try:
            if not _is_kept(spec):
                continue
        except ReplayError as error:
            raise error_at(path, ("rules", index), str(error)) from error
        own = LiveRule(fault=rule) if isinstance(rule, str) else rule
        order = FaultOrder(
            spec=str(spec),
            scope=usual if own.scope is None else _scope(path, table, own.scope, ("rules", index, "scope")),
            hosts=own.hosts,
            expires=own.expires or table.expires,
            budget=own.budget or table.budget,
        )
        faults.append((order, spec))
    return LiveRules(Hosts.of(table.hosts), tuple(faults))


def target_of(spec: Spec) -> Selector:
    """With no recording in which to find the most telling site, a fault goes wherever it applies."""
    return as_target(spec.target or spec.fault.default_target or "all")


def admit(spec: Spec, order: FaultOrder) -> None:
    """Refuses a fault that could never fire on live traffic."""
    Hosts.of(order.hosts)
    if reason := _objection(spec):
        raise ReplayError(f"{spec.title} cannot work on live traffic: {reason}.")


def _objection(spec: Spec) -> str:
    target = target_of(spec)
    parameters: dict[str, Any] = dict(spec.fault)
    if spec.fault.name in _NEEDS_A_PROCESS or parameters.get("how") == "stdin":
        return "it acts on the agent's processes, which only `replay run` has in hand"
    if spec.fault.name.startswith("inbound."):
        return "it acts on the requests that `replay run` sends to a service"
    if parameters.get("file") and not parameters.get("texts"):
        return "only a rules file may name a file of probes"
    group, place = target.position or (target, 1)
    if place < 0:
        return "which call is the last is not known until the run is over. Use a number"
    problem = "A branch is known only after the run." if group.kind == "branch" else group.problem
    return problem and f"{spec.target!r} is no target there. {problem.rstrip('.')}"


def _is_kept(spec: Spec) -> bool:
    if spec.optional and _objection(spec):
        return False
    admit(spec, FaultOrder(spec=""))
    return True


def _scope(path: str, table: LiveTable, scope: Scope | str, keys: Path) -> Scope:
    if isinstance(scope, Scope):
        if empty := [name for name in scope.model_fields_set if getattr(scope, name) in ((), {})]:
            raise error_at(path, (*keys, empty[0]), "it is empty, and would take in every run. Fill it in.")
        return scope
    if scope not in table.scopes:
        hint = did_you_mean(scope, table.scopes) or " Declare it under `scopes:`."
        raise error_at(path, keys, f"there is no scope {scope!r}.{hint}")
    return _scope(path, table, table.scopes[scope], ("scopes", scope))
