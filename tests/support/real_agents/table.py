"""The one table of all agents. A figure that was not measured is left blank."""

import re
from collections import Counter
from dataclasses import dataclass, field

from tests.support.real_agents.agreement import AGREED, FALSE_ALARM, MISSED, UNDECIDED
from tests.support.real_agents.catalogue import Agent

_HEADINGS = (
    *("Agent", "Version", "Clean replays", "Mutants a second"),
    *("Mutants", "Undecided", "Agreed", "Missed", "False alarms"),
)


@dataclass
class Figures:
    agent: Agent
    clean: list[str] = field(default_factory=list)
    """The verdict of each replay with no fault."""
    outcomes: Counter = field(default_factory=Counter)
    rate: float = 0.0
    """Mutants a second in a default `replay test`, with its clean and confirming runs."""

    def cells(self):
        version = re.split("==|@", self.agent.packages[0])[-1]
        clean = f"{self.clean.count('same')} of {len(self.clean)}" if self.clean else ""
        cells = [self.agent.name, version, clean, f"{self.rate:.2f}" if self.rate else ""]
        if total := self.outcomes.total():
            cells += [total, f"{self.outcomes[UNDECIDED] / total:.0%}"]
            cells += [self.outcomes[outcome] for outcome in (AGREED, MISSED, FALSE_ALARM)]
        return cells + [""] * (len(_HEADINGS) - len(cells))


def markdown(figures):
    head, *rows = (f"| {' | '.join(map(str, row))} |" for row in (_HEADINGS, *map(Figures.cells, figures)))
    return "\n".join([head, "|---" * len(_HEADINGS) + "|", *rows])
