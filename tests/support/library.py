"""The scripted cassettes in cassettes/, and the agent of each."""

import sys
from dataclasses import dataclass

from tests.support.agents import PARALLEL, ROOT, SEARCH

_ASKED = {5: "Where is A-1001?", 12: "Where is A-1002?", 24: "Please refund order A-1001."}
_TURNS = "".join(f"{_ASKED.get(turn, f'This is remark {turn}.')}\n" for turn in range(1, 26))


@dataclass(frozen=True)
class Entry:
    name: str
    script: str
    flags: tuple[str, ...] = ()
    has_turns: bool = False
    stdin: bytes = b""

    @property
    def cassette(self):
        return ROOT / "cassettes" / f"{self.name}.cassette"

    def command(self, url="http://127.0.0.1:9"):
        """At replay any loopback port will do, since Replay answers for it."""
        return [sys.executable, str(ROOT / self.script), "--url", url, *self.flags]


LIBRARY = {
    entry.name: entry
    for entry in (
        Entry("refund", "replay/demo/agent.py"),
        Entry("retrieval", "replay/demo/agent.py", SEARCH),
        Entry("mcp", "tests/agents/mcp_refund.py"),
        Entry("fan-out", "tests/agents/team.py", PARALLEL, has_turns=True),
        Entry("conversation", "tests/agents/help_desk.py", has_turns=True, stdin=_TURNS.encode()),
    )
}
