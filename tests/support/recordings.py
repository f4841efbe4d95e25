"""Records an agent once for a whole test run, however many workers ask for it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tests.support.agents import LIGHT, Agent
from tests.support.commands import replay
from tests.support.upstream import Upstream

DEMO = "replay demo --keep refund-demo"
"""As the tutorial has it."""


@dataclass(frozen=True)
class Recording:
    """Shared between tests: copy `cassette` before changing it. The upstream at `url` is gone."""

    agent: Agent
    cassette: Path
    url: str
    stdout: str

    @property
    def command(self):
        return self.agent.command(self.url)

    def command_of(self, agent):
        return agent.command(self.url)


def record_once(folder, agent=LIGHT, *flags, tls=True):
    agent = agent.using(*flags)
    home = folder / hashlib.sha256(repr((agent, tls)).encode()).hexdigest()[:12]
    home.mkdir(parents=True, exist_ok=True)
    cassette, facts = home / "refund.cassette", home / "facts.json"
    with FileLock(home / "lock"):
        if not facts.exists():
            with Upstream(tls=tls) as upstream:
                command = agent.command(upstream.url)
                done = replay(
                    "record", "-o", cassette, "--upstream-ca", upstream.ca, "--", *command, cwd=home
                )
            assert done.status == 0, f"could not record {agent}:\n{done.output}"
            facts.write_text(json.dumps({"url": upstream.url, "stdout": done.stdout}))
    return Recording(agent, cassette, **json.loads(facts.read_text()))


def demo_once(shared):
    """What `DEMO` leaves and prints. The folder is shared: copy it before changing anything."""
    home, printed = shared / "my files", shared / "demo.txt"
    with FileLock(shared / "demo.lock"):
        if not printed.exists():
            home.mkdir(exist_ok=True)
            # Settings that are meant for the user's own agent must not change the story.
            (home / "replay.yaml").write_text("not: [valid")
            done = replay(*DEMO.split()[1:], cwd=home)
            assert done.status == 0, done.output
            printed.write_text(done.stdout)
    return home / DEMO.split()[-1], printed.read_text()
