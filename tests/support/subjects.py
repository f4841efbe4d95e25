"""Records one of the agents whose campaigns are measured, and runs a script's work beside the recording.

A third-party agent is recorded and worked on inside its box, where the script is started again.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import agents, frameworks
from tests.support.real_agents.box import ROOT, why_no_box
from tests.support.real_agents.catalogue import AGENTS
from tests.support.real_agents.installing import install
from tests.support.real_agents.trial import Trial
from tests.support.recordings import record_once
from tests.support.upstream import API_KEY

OURS = {
    "openai": agents.OPENAI,
    "vercel": frameworks.VERCEL_AI,
    "light": agents.LIGHT,
    "fetch": frameworks.FETCH,
}


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("agent", choices=[*OURS, *AGENTS])
    add("--mutants", type=int, help="the campaign's --budget; by default all")
    add("--workers", type=int, default=2, help="2")
    add("--cache", type=Path, default=ROOT / ".tools" / "agents", help="where other agents are installed")
    add("--inside", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def work_on(options, work):
    """Calls `work(cassette, command, options)` in the agent's folder. Returns an exit status."""
    if options.inside:
        return int(not work(Path(options.inside[0]), options.inside[1:], options))
    with tempfile.TemporaryDirectory() as scratch:
        if options.agent in OURS:
            os.environ["OPENAI_API_KEY"] = API_KEY
            recording = record_once(Path(scratch), OURS[options.agent])
            os.chdir(recording.cassette.parent)
            return int(not work(recording.cassette, [*map(str, recording.command)], options))
        if reason := why_no_box():
            sys.exit(reason)
        agent = AGENTS[options.agent]
        trial = Trial(agent, install(agent, options.cache.resolve()), Path(scratch).resolve())
        trial.create()
        trial.record()
        again = (sys.executable, "-u", os.path.abspath(sys.argv[0]), *sys.argv[1:])
        words = trial.box.command((*again, "--inside", trial.cassette, *trial.command), agent.env)
        return subprocess.run(words, stdin=subprocess.DEVNULL, check=False).returncode
