"""The parts of the live proxy, put together. The same for `replay proxy` and inside mitmdump."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from replay.errors import ReplayError
from replay.staging.control.access import Access
from replay.staging.control.active_faults import ActiveFaults
from replay.staging.control.otlp import TraceExporter
from replay.staging.control.registry import StopMark
from replay.staging.control.runlog import RunLog
from replay.staging.hosts import Hosts
from replay.staging.live.archive import Archive
from replay.staging.live.closing import Closing
from replay.staging.live.drafts import Drafts
from replay.staging.live.enforcement import Enforcement
from replay.staging.live.injection import Injection
from replay.staging.live.rules import admit, load_live_rules
from replay.staging.live.sites import Sites
from replay.staging.live.tracker import RunTracker
from replay.store.policies import load_policies
from replay.store.settings import load_settings

_MAX_NOTICES = 10

type _Stamp = tuple[tuple[str, int, int], ...]


@dataclass(frozen=True)
class ProxyPlan:
    access: Access = field(default_factory=Access)
    port: int = 8080
    control_port: int = 0
    rules: str | None = None
    allowed_hosts: Sequence[str] = ()
    seed: int = 0
    idle: float = 30.0
    config: str | None = None
    policies: Sequence[str] = ()
    audit: str | None = None
    record: str | None = None
    sample: float = 100.0
    max_disk: int = 10**9
    personal: bool = False
    otlp: str | None = None
    reverse: str | None = None
    inbound: str | None = None
    inbound_port: int = 0
    upstream_ca: str | None = None


class LiveService:
    kind = "proxy"

    def __init__(self, plan: ProxyPlan, tell: Callable[[str], None]) -> None:
        """Reads every file first, so that bad input stops the proxy before it listens."""
        self.plan = plan
        self.url = ""
        self._tell = tell
        self._notices: deque[str] = deque(maxlen=_MAX_NOTICES)
        self._reload_trouble = ""
        self._given_hosts = self.hosts = Hosts.of(plan.allowed_hosts)
        # On a port that is chosen anew each time, a proxy is never the same one again.
        identity = os.path.realpath(plan.rules) if plan.rules else f"port {plan.port or time.time_ns()}"
        self.active_faults = ActiveFaults(StopMark(f"proxy {identity}"), admit)
        self._loaded = self._seen = _stamp(plan.rules)
        self._load_rules()
        settings = load_settings(plan.config)
        sites = Sites(settings)
        self.injection = Injection(self.active_faults, sites, lambda: self.hosts, plan.seed)
        policies = tuple(load_policies(plan.policies))
        self.enforcement = Enforcement(policies, plan.audit, sites, self.notice) if policies else None
        archive = Archive(Path(plan.record), plan.max_disk) if plan.record else None
        self._exporter = TraceExporter(plan.otlp, self.notice) if plan.otlp else None
        self.drafts = Drafts(archive, plan.sample, plan.personal, self.notice) if archive else None
        closing = Closing(settings, RunLog(), self.notice, self._exporter)
        self.tracker = RunTracker(closing, plan.idle, self.drafts, has_inbound=bool(plan.inbound))

    @property
    def notices(self) -> Sequence[str]:
        return tuple(filter(None, (*self._notices.copy(), self._reload_trouble)))

    def notice(self, text: str) -> None:
        if text not in self._notices.copy():
            self._notices.append(text)
            self._tell(text)

    def run_log(self) -> RunLog:
        return self.tracker.brought_up_to_date()

    def tick(self) -> None:
        self.tracker.sweep()
        # A file is read once it has stayed the same for a tick, and so is not half written.
        before, self._seen = self._seen, _stamp(self.plan.rules)
        if self._seen == before != self._loaded:
            self._loaded = self._seen
            try:
                self._load_rules()
                self._reload_trouble = ""
            except ReplayError as error:
                self._reload_trouble = f"The old rules stay in force: {error}"
            self._tell(self._reload_trouble or f"Reloaded {self.plan.rules}.")

    def close(self) -> None:
        self.tracker.close()
        if self._exporter:
            self._exporter.close()

    def _load_rules(self) -> None:
        if self.plan.rules:
            rules = load_live_rules(self.plan.rules)
            self.hosts = self._given_hosts + rules.hosts
            self.active_faults.set_rules(rules.faults)


def _stamp(rules: str | None) -> _Stamp:
    with contextlib.suppress(OSError):
        if rules:
            paths = sorted(Path(rules).iterdir()) if os.path.isdir(rules) else [Path(rules)]
            return tuple((path.name, path.stat().st_mtime_ns, path.stat().st_size) for path in paths)
    return ()
