"""A project for the workshop agent, a recording of a task in it, and runs with other answers."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.playback.questions import Use
from replay.runner.fallback.options import ModelFallback
from replay.runner.proving import prove
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.settings.schema import Settings
from replay.traffic.edit import Edit, Schedule
from replay.traffic.http import Response
from tests.support.builders import answered, called, model, recording, request, user

TASK = "Please charge the late fee and ship the release."
ANSWER = "The fee is charged, and the release is out."
GIT = {f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def project(root):
    folder = root / "project"
    for each in (folder / "src", root / "home", root / "tmp"):
        each.mkdir(parents=True)
    (folder / "src/fees.py").write_text("import math\n\nLATE = 15\nEARLY = 0\n")
    (folder / "notes.txt").write_text("my only copy\n")
    (folder / ".env").write_text("PLAIN=not for reports\n")
    (folder / "prices.json").write_text('{"tea": 3, "sizes": [1, 2]}')
    (root / "home/diary.txt").write_text("not for reports\n")
    with closing(sqlite3.connect(folder / "shop.db", isolation_level=None)) as db:
        db.executescript(
            "pragma journal_mode = wal;"
            "create table fees (id integer primary key, customer, amount, ref, at);"
            "insert into fees (customer, amount) values (1, 10); create table accounts (name, balance);"
            "insert into accounts values ('ada', 100)"
        )
    script = "git init -q -b main && git add src && git commit -qm Start"
    subprocess.run(script, shell=True, check=True, cwd=folder, env={**os.environ, **GIT})
    return folder


def _exchange(messages, turn):
    """A turn is a list of tool calls, or text. Text that starts with `$ ` is a command."""
    body = {"model": "gpt-4o-mini", "stream": False, "messages": messages}
    asked = request("POST http://model.test/v1/chat/completions", body)
    return model(asked, turn) if isinstance(turn, str) else model(asked, "", *turn)


def _numbered(turn, at):
    return turn if isinstance(turn, str) else [replace(c, id=f"call_{at}_{n}") for n, c in enumerate(turn)]


class Task:
    def __init__(self, turns):
        self.messages, exchanges = [[user(TASK)]], []
        for at, turn in enumerate([*turns, ANSWER]):
            turn, so_far = _numbered(turn, at), self.messages[-1]
            exchanges.append(_exchange(so_far, turn))
            if isinstance(turn, str):
                self.messages.append([*so_far, {"role": "assistant", "content": turn}, user("done")])
            else:
                self.messages.append([*so_far, called(*turn), *(answered(each, "done") for each in turn)])
        self.cassette = recording(*exchanges, stdout=f"{ANSWER}\n")

    def edit(self, number, turn):
        """The model answers call `number` with this turn or, for a count, fails so many times."""
        if isinstance(turn, int):
            return Edit(number, (), "fails", Response.of_json(503, {}), Schedule(turn), committed=False)
        response = _exchange(self.messages[number - 1], _numbered(turn, number - 1)).response
        return Edit(number, (), "another answer", response)


@contextmanager
def proven(root, turns, habits=(), env=(), **settings):
    """Yields `run({number: turn})`, which gives the result of a forked run with those answers."""
    folder, task = project(root), Task(turns)
    places = {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}
    command = (sys.executable, str(Path(__file__).with_name("workshop.py")), *habits)
    # The tests give the model's answers, so none is to be made up.
    fallback = ModelFallback(stand_in=Use.NEVER)
    agent = Agent(command, {**os.environ, **GIT, **places, **dict(env)}, str(folder), fallback=fallback)
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        proof = loop.run(
            prove(agent, Baseline(task.cassette, Settings.model_validate(settings)), rehearse=True)
        )
        assert proof.failure is None, proof.failure.summary
        try:
            runner = loop.run(stack.enter_async_context(open_runner(agent, proof.baseline)))
            loop.run(runner.speed_up(proof.rehearsal))

            def run(answers=()):
                edits = [task.edit(*each) for each in dict(answers).items()]
                return judge(proof.baseline, loop.run(runner.run(edits)))

            yield run
        finally:
            loop.run(stack.aclose())
