"""Which fault, if any, a live request meets. Knows nothing of mitmproxy or of sockets."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random

from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.trigger import Trigger
from replay.faults.site import NotApplicable, Site
from replay.playback.in_force import standing_response
from replay.staging.control.active_faults import ActiveFaults, Armed
from replay.staging.hosts import Hosts, named_by
from replay.staging.live.rules import target_of
from replay.staging.live.run import Call, LiveRun
from replay.staging.live.sites import Sites
from replay.trace.selector import Selector
from replay.traffic.edit import Edit, Schedule
from replay.traffic.http import Response


@dataclass(frozen=True, slots=True)
class Firing:
    armed: Armed
    edit: Edit
    only_delays: bool = False
    """The upstream's own response can stream through, once the edit's delay has passed."""


@dataclass(frozen=True, slots=True)
class Candidate:
    armed: Armed
    rule: int
    schedule: Schedule
    seed: int
    early: Firing | None = None
    """Set if what the fault does is known without the upstream's response."""


@dataclass(frozen=True, slots=True)
class Awaited:
    """A fault is due, and needs the upstream's whole response to work on."""

    site: Site
    candidates: Sequence[Candidate]
    key: int
    asked_at: float


class Injection:
    def __init__(
        self, active_faults: ActiveFaults, sites: Sites, allowed: Callable[[], Hosts], seed: int
    ) -> None:
        self._active_faults, self._sites, self._allowed, self._seed = active_faults, sites, allowed, seed
        self._draws = Random(seed)

    def at_request(self, run: LiveRun, call: Call, host: str, port: int) -> Firing | Awaited | None:
        if run.standing and (firing := self._standing(run, call, host, port)):
            return firing
        active = self._active_faults.active()
        aimed = [armed for armed in active if self._takes(armed, run, call, host, port)]
        if not aimed:
            return None
        site, key, now = self._sites.before_answer(run, call), self._sites.key(call), run.elapsed()
        # As at replay, a fallback to another model escapes a fault that does not name that model.
        if run.first_models.setdefault(key, site.decoded.model) != site.decoded.model:
            aimed = [armed for armed in aimed if _names_its_model(target_of(armed.spec))]
        candidates = [each for armed in aimed if (each := self._candidate(armed, run, site))]
        if run.trigger is None:
            run.trigger = Trigger(self._scheduled(armed, run) for armed in active)
        if any(each.early is None for each in candidates):
            # On a copy, since a fault that turns out not to apply must leave the counts alone.
            due = deepcopy(run.trigger).choose(candidates, key, now)
            if due is not None and candidates[due].early is None:
                return Awaited(site, candidates, key, now)
        due = run.trigger.choose(candidates, key, now)
        return None if due is None else self._fire(run, candidates[due].early)

    def at_response(self, run: LiveRun, awaited: Awaited, response: Response) -> Firing | None:
        site = awaited.site.with_response(response)
        # The upstream has done the work, so it is too late for an edit that says it has not.
        firings = [
            (candidate, Firing(candidate.armed, edit))
            for candidate in awaited.candidates
            if (edit := _first_edit(candidate, site))
            and edit.committed == site.step.committed
            and not edit.asks
        ]
        trigger = run.trigger or Trigger(())
        due = trigger.choose([candidate for candidate, _ in firings], awaited.key, awaited.asked_at)
        return None if due is None else self._fire(run, firings[due][1])

    def _takes(self, armed: Armed, run: LiveRun, call: Call, host: str, port: int) -> bool:
        if not self._reaches(armed, host, port):
            return False
        # Unnamed traffic has no runs to choose among, so each request has its own draw.
        tags, scope = run.tags, armed.order.scope
        if scope.percent < 100 and not run.is_named and not scope.run:
            tags = tags._replace(name=str(self._draws.random()))
        return scope.takes(tags, call.request.headers) and self._sites.is_aimed_at(
            target_of(armed.spec), run, call
        )

    def _reaches(self, armed: Armed, host: str, port: int) -> bool:
        return _may_touch(self._allowed(), target_of(armed.spec), armed.order.hosts, host, port)

    def _scheduled(self, armed: Armed, run: LiveRun) -> Candidate:
        seed = Random(f"{self._seed}:{run.tags.name}".encode("utf-8", "replace")).getrandbits(63)
        return Candidate(armed, armed.id, armed.spec.timing.schedule(), seed)

    def _candidate(self, armed: Armed, run: LiveRun, site: Site) -> Candidate | None:
        candidate = self._scheduled(armed, run)
        edit = _first_edit(candidate, site)
        if edit is None:
            return None if armed.spec.fault.replaces else candidate
        only_delays = edit.response.delay > 0 and replace(edit.response, delay=0) == site.response
        if only_delays or edit.asks or not edit.committed:
            return replace(candidate, early=Firing(armed, edit, only_delays))
        return candidate

    def _fire(self, run: LiveRun, firing: Firing | None) -> Firing | None:
        if firing is None or not self._active_faults.spend(firing.armed):
            return None
        edit = replace(firing.edit, specs=(firing.armed.order.spec,))
        if edit.loops or edit.window:
            run.standing = firing.armed, edit
        return replace(firing, edit=edit)

    def _standing(self, run: LiveRun, call: Call, host: str, port: int) -> Firing | None:
        """What an edit that fired earlier goes on doing to the model."""
        assert run.standing
        armed, edit = run.standing
        if not self._reaches(armed, host, port) or not self._sites.is_aimed_at(
            Selector.of("model"), run, call
        ):
            return None
        # Its number seeds the ids of a looping answer, and that of a site starts anew in each part of a run.
        step = replace(self._sites.step(run, call), number=self._draws.getrandbits(63))
        if (response := standing_response(edit, step, call.request)) and self._active_faults.spend(armed):
            return Firing(armed, replace(edit, response=response, committed=False))
        return None


@lru_cache(maxsize=4096)
def _may_touch(allowed: Hosts, target: Selector, only: tuple[str, ...], host: str, port: int) -> bool:
    """A file that lists no hosts allows each rule those that the rule itself names."""
    narrowed = Hosts.of(only)
    if only and not narrowed.names(host, port):
        return False
    return allowed.allows(host, port) or (
        not allowed.patterns and (narrowed + named_by(target)).names(host, port)
    )


def _names_its_model(target: Selector) -> bool:
    return target.aims_at_urls or (target.kind == "model" and not target.glob.isdigit())


def _first_edit(candidate: Candidate, site: Site) -> Edit | None:
    try:
        return next(edits_at(candidate.armed.spec, site, candidate.seed))
    except NotApplicable:
        return None
