"""One agent in one box: its recording, its replays, and what a mutant really leaves behind."""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.support.real_agents import project
from tests.support.real_agents.box import Box
from tests.support.real_agents.catalogue import Agent
from tests.support.real_agents.installing import VOCABULARIES

REPLAY = Path(sys.executable).with_name("replay")
_RECORDER = Path(__file__).with_name("recorder.py")


class TrialError(Exception):
    """A step that the checks rest on has failed."""


@dataclass(frozen=True)
class Truth:
    places: list[str]
    """Where the project is really damaged."""
    wrong: list[str]
    """Those of them that hold a change which the clean run never made."""
    result: dict
    """What Replay said of that run. It tells only how far the run came."""


@dataclass
class Trial:
    agent: Agent
    programs: Path
    """The folder that has the agent's executable."""
    folder: Path
    cassette: str = "../task.cassette"
    """Relative to the project."""

    @cached_property
    def box(self):
        return Box(self.folder / "real", (Path(sys.prefix), self.programs.parent))

    @cached_property
    def before(self):
        """The box as it was before the recording."""
        return Box(self.folder / "before", self.box.needs)

    @property
    def command(self):
        return (self.programs / self.agent.command[0], *self.agent.command[1:])

    @property
    def env(self):
        vocabularies = {"TIKTOKEN_CACHE_DIR": str(self.programs.parent / VOCABULARIES)}
        return self.agent.env | (vocabularies if self.agent.counts_tokens else {})

    @property
    def recording(self):
        return (sys.executable, "-P", _RECORDER, self.agent.name, REPLAY, self.cassette, "--", *self.command)

    def create(self):
        self.box.create()
        project.create(self.box, self.agent.project_files, self.agent.home_files)
        self.box.copy_to(self.before.folder)

    def record(self):
        done = self.box.run(*self.recording, env=self.env)
        if done.returncode:
            raise TrialError(f"the recording failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        if self.reading(self.box) == self.reading(self.before):
            raise TrialError("the recording left the project as it was")

    def replay(self, *arguments, box=None):
        """The JSON document of `replay ARGUMENTS... CASSETTE -- AGENT`."""
        words = (REPLAY, *arguments, self.cassette, "--json", "--", *self.command)
        done = (box or self.box).run(*words, env=self.env, timeout=3600)
        if done.returncode not in (0, 1, 3) or not done.stdout:
            raise TrialError(f"replay {arguments[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
        return json.loads(done.stdout)

    def reading(self, box):
        own = Path(self.cassette)
        return project.reading(box, (*self.agent.bookkeeping, str(own), str(own.with_suffix(".start"))))

    def truth(self, *faults):
        """Runs the mutant uncontained, in a throw-away copy of the box as it was before the recording."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            copy = self.before.copy_to(Path(scratch, "copy"))
            shutil.copy2(self.box.project / self.cassette, copy.project / self.cassette)
            result = self.replay("run", "--no-contain", *(f"--fault={each}" for each in faults), box=copy)
            left, clean = self.reading(copy), self.reading(self.box)
        wrong = project.wrong_changes(left, clean, self.reading(self.before))
        return Truth(
            wrong if result["outcome"]["stopped"] else project.differences(left, clean), wrong, result
        )
