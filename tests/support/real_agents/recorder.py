"""Runs inside the box: serves one agent's scripted model while `replay record` runs.

Usage: python recorder.py AGENT REPLAY CASSETTE CMD...
"""

import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from tests.support.real_agents.catalogue import AGENTS
from tests.support.real_agents.model import Model


def main(name, replay, cassette, *command):
    with Model(AGENTS[name].answers, AGENTS[name].title) as model:
        status = subprocess.call(
            [replay, "record", "-o", cassette, "--upstream-ca", model.ca, "--", *command]
        )
    return status or (f"{len(model.unsaid)} answers were never asked for" if model.unsaid else 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
