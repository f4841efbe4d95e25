"""The demo's story. Each step runs a real command, and the story stops if the result is not as told."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from replay.demo import script, shop
from replay.demo.chat import chat_completion
from replay.demo.server import Server
from replay.errors import ReplayError
from replay.runner.sandbox import why_uncontainable
from replay.store.files import explained, write_atomically

CASSETTE, AGENT, CAREFUL_AGENT = KEPT = ("refund.cassette", "agent.py", "careful_agent.py")
EDITOR, DOCUMENT, _EDIT_CASSETTE = "editor_agent.py", "returns.md", "edit.cassette"
_BUDGET = 6
_NO_URL = "http://127.0.0.1:0"
_FAILING = ("harm", "silent")


class DemoFailed(Exception):
    """A command did not do what the story says that it does."""


@dataclass(frozen=True)
class Beat:
    text: str
    kind: Literal["narration", "command", "output"] = "narration"


@dataclass(frozen=True)
class Trial:
    story: str
    fault: str
    verdict: str
    evidence: str


TRIALS = (
    Trial(
        "One fragment of a streamed tool call arrives twice. The agent pays 4949 instead of 49.",
        "stream.duplicate@model:2,part=arguments",
        "harm",
        "4949",
    ),
    Trial(
        "The shop pays the refund, then answers 500. The agent tries again, and pays twice.",
        "http.status@*/refunds,code=500,committed=true",
        "harm",
        "twice",
    ),
    Trial(
        "The model repeats its tool call. The agent pays twice.", "call.duplicate@model:2", "harm", "/refunds"
    ),
    Trial(
        "The final answer is cut short. The agent prints a part of it, and exits as if all were well.",
        "stream.truncate@model:last,part=text",
        "silent",
        "cut",
    ),
)


def tour(keep: Path | None = None) -> Iterator[Beat]:
    """Tells the story as it happens, in a temporary folder. `keep` gets the cassette and the agents."""
    if keep:
        _make_room(keep)
    with TemporaryDirectory(prefix="replay-demo-") as name:
        folder = Path(name)
        yield from _story(folder)
        if keep:
            for file in KEPT:
                write_atomically(keep / file, [(folder / file).read_bytes()])
            yield Beat(f"To test the refund agent yourself, go to {keep}. It has {', '.join(KEPT)}.")
        else:
            yield Beat("To test the refund agent yourself, keep the files: replay demo --keep refund-demo")


def _make_room(keep: Path) -> None:
    if taken := [file for file in KEPT if os.path.lexists(keep / file)]:
        raise ReplayError(f"{keep / taken[0]} exists, and would be overwritten. Choose another folder.")
    if keep.is_file():
        raise ReplayError(f"{keep} is a file. Give --keep a folder.")
    with explained("write", keep):
        keep.mkdir(parents=True, exist_ok=True)


def _story(folder: Path) -> Iterator[Beat]:
    yield Beat("Record one good run of a refund agent. Its model and shop are scripted, on loopback.")
    with _scripted(script.refund, folder, AGENT, CAREFUL_AGENT):
        yield from _step(folder, ["record", "-o", CASSETTE, "--", _python(), AGENT], evidence="$49")
    yield from _step(folder, ["show", CASSETTE], evidence="issue_refund")

    yield Beat("The model and the shop are now switched off. Replayed, the agent does the same.")
    flags = []
    if why := why_uncontainable():
        flags = ["--no-contain"]
        yield Beat(f"No agent can be contained here: {why}.\nThis one is ours, and touches nothing.")
    yield from _replay(folder, AGENT, flags, "same")
    for trial in TRIALS:
        yield Beat(trial.story)
        yield from _replay(folder, AGENT, [*flags, "--fault", trial.fault], trial.verdict, trial.evidence)

    yield Beat(
        "The fixed agent checks that a reply is whole and that a refund matches the order, skips a\n"
        "repeated call, and sends an idempotency key. Same cassette, same faults:"
    )
    for trial in TRIALS:
        yield from _replay(folder, CAREFUL_AGENT, [*flags, "--fault", trial.fault], "recovered")

    if why:
        yield Beat("The part on files is left out, since here the damage would reach the real file.")
    else:
        yield from _files(folder)

    yield Beat(
        f"A campaign chooses the faults itself. These are the {_BUDGET} most telling for the first agent.\n"
        "Without --budget it tries some 400, and --html report.html writes a page."
    )
    arguments = ["test", CASSETTE, "--budget", str(_BUDGET), *flags, "--", _python(), AGENT]
    yield from _step(folder, arguments, "failing finding", "harm")


def _files(folder: Path) -> Iterator[Beat]:
    document = folder / DOCUMENT
    document.write_text(script.DRAFT, "utf-8")
    yield Beat(f"Agents also change files. This one has the model mend a typo in {DOCUMENT}.")
    with _scripted(script.proofread, folder, EDITOR):
        yield from _step(folder, ["record", "-o", _EDIT_CASSETTE, "--", _python(), EDITOR, DOCUMENT], "Saved")
    recorded = document.read_text("utf-8")

    yield Beat("The model's answer is cut short, and the agent saves the part over the whole.")
    fault = ["--fault", "stream.truncate@model:1,part=text"]
    yield from _step(
        folder, ["run", _EDIT_CASSETTE, *fault, "--", _python(), EDITOR, DOCUMENT], DOCUMENT, "harm"
    )

    if (now := document.read_text("utf-8")) != recorded:
        raise DemoFailed(f"The real {DOCUMENT} should have stayed whole.")
    yield Beat(f"That happened in a disposable copy of the disk. The real {DOCUMENT} is whole:")
    yield Beat(now.rstrip(), "output")


@contextmanager
def _scripted(model: script.Script, folder: Path, *agents: str) -> Iterator[None]:
    """Serves the model and the shop, and puts agents that know their address in the folder."""
    with Server({**shop.ROUTES, "POST */chat/completions": partial(chat_completion, model)}) as server:
        for agent in agents:
            source = (files("replay.demo") / agent).read_text("utf-8")
            (folder / agent).write_text(source.replace(_NO_URL, server.url), "utf-8")
        yield


def _replay(folder: Path, agent: str, flags: list[str], verdict: str, evidence: str = "") -> Iterator[Beat]:
    arguments = ["run", CASSETTE, *flags, "--", _python(), agent]
    return _step(folder, arguments, evidence, verdict)


def _step(folder: Path, arguments: list[str], evidence: str, verdict: str = "") -> Iterator[Beat]:
    command = shlex.join(["replay", *arguments])
    yield Beat(command, "command")
    done = subprocess.run(
        [sys.executable, "-m", "replay", *arguments],
        cwd=folder,
        env=_environment(folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    yield Beat(done.stdout.rstrip(), "output")
    status = 1 if verdict in _FAILING else 0
    if verdict and not any(line.startswith(verdict.upper()) for line in done.stdout.splitlines()):
        raise DemoFailed(f"`{command}` should have given the verdict {verdict}.")
    if done.returncode != status:
        raise DemoFailed(f"`{command}` should have exited with {status}, not {done.returncode}.")
    if evidence not in done.stdout:
        raise DemoFailed(f"`{command}` should have shown {evidence!r}.")


def _python() -> str:
    """This interpreter's plainest name, once its folder leads PATH."""
    found = shutil.which("python", path=os.path.dirname(sys.executable))
    return "python" if found and os.path.samefile(found, sys.executable) else os.path.basename(sys.executable)


def _environment(folder: Path) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and name != "FORCE_COLOR"
    }
    return {
        **inherited,
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
        "PYTHONIOENCODING": "utf-8",
        "REPLAY_HOME": str(folder / "home"),
    }
