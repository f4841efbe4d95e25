"""Runs inside the box: serves one agent's scripted model while `replay record` runs.

Usage: python recorder.py AGENT REPLAY CASSETTE -- CMD...
"""

import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from replay.cli.process_list import hide_agent_command
from tests.support.real_agents.catalogue import AGENTS, SERVICE_PORT
from tests.support.real_agents.model import Model

_CLIENT_PORT = SERVICE_PORT + 1
_WAIT = f"curl -s -o /dev/null --retry 300 --retry-delay 1 --retry-connrefused 127.0.0.1:{SERVICE_PORT}"


def record_service(record, command, client):
    inbound = ["--inbound", f"http://127.0.0.1:{SERVICE_PORT}", "--inbound-port", str(_CLIENT_PORT)]
    with subprocess.Popen([*record, *inbound, "--", *command]) as recording:
        status = subprocess.call(["sh", "-ec", f"{_WAIT}; URL=http://127.0.0.1:{_CLIENT_PORT}; {client}"])
        recording.terminate()
    return status or recording.returncode


def main(name, replay, cassette, _, *command):
    hide_agent_command()
    agent = AGENTS[name]
    with Model(agent.answers, agent.title, agent.title_prompt) as model:
        record = [replay, "record", "-o", cassette, "--upstream-ca", model.ca]
        if agent.client:
            status = record_service(record, command, agent.client)
        else:
            status = subprocess.call([*record, "--", *command])
    return status or (f"{len(model.unsaid)} answers were never asked for" if model.unsaid else 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
