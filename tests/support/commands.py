"""Runs programs as a user would, the real `replay` command above all."""

import json
import os
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

REPLAY = str(Path(sysconfig.get_path("scripts")) / "replay")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    def json(self):
        assert self.stdout.strip(), f"exit status {self.status} and no JSON:\n{self.stderr}"
        return json.loads(self.stdout)


def run(*command, cwd=None, env=None, input="", timeout=120):
    """`env` is laid over the environment; a value of None takes that variable out."""
    merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [str(word) for word in command]
    with subprocess.Popen(words, cwd=cwd, env=merged, encoding="utf-8", errors="replace", **pipes) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        finally:
            _stop(process)
    return Result(process.returncode, stdout, stderr)


def replay(*arguments, **options):
    return run(REPLAY, *arguments, **options)


def _stop(process):
    # Asked first, so that it can end the processes that it started.
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
