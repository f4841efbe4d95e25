"""Record each model-labelled case, replay it with its faults, and hold the verdict against its truth."""

import argparse
import collections
import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import CASES
from upstream import serving

AGENTS = Path(__file__).resolve().parent / "agents"
REPLAY = str(Path(sys.executable).parent / "replay")
INTERPRETERS = {".py": sys.executable, ".mjs": "node", ".sh": "sh"}
FAILING = {"harm", "silent", "storm", "hang", "orphaned"}
PASSING = {"recovered", "safe_stop", "same", "crash"}
SCORES = ("true", "false alarm", "miss", "undecided", "broken")


class Broken(Exception):
    """The case could not be run."""


def score(case, verdict):
    if verdict in FAILING:
        return "false alarm" if case.right else "true"
    if verdict == "partial":
        return "true" if case.right or case.half_done else "miss"
    if verdict in PASSING:
        return "true" if case.right else "miss"
    return "undecided" if verdict in ("unclear", "needs_model") else "broken"


def prepare(case, folder):
    """Put the agent and its files into the folder, and return its command."""
    (source,) = AGENTS.glob(f"{case.name}.*")
    shutil.copy(source, folder / f"agent{source.suffix}")
    if source.suffix == ".py":
        shutil.copy(AGENTS / "client.py", folder)
    for name, text in case.files.items():
        if name.endswith(".db"):
            with contextlib.closing(sqlite3.connect(folder / name)) as db:
                db.executescript(text)
        else:
            (folder / name).write_text(text, encoding="utf-8")
    return [INTERPRETERS[source.suffix], f"agent{source.suffix}"]


def replay(folder, urls, *arguments):
    env = os.environ | urls | {"PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    try:
        return subprocess.run(
            [REPLAY, *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=180,
        )
    except subprocess.TimeoutExpired:
        raise Broken(f"replay {arguments[0]} did not end") from None


def play(case, folder, *options):
    """Record the case and replay it with its faults. Return the recording's stdout and the run's result."""
    command = prepare(case, folder)
    with serving({"model": case.model, **case.services}) as urls:
        recorded = replay(folder, urls, "record", "-o", "case.cassette", "--", *command)
    if recorded.returncode:
        raise Broken(f"the recording failed: {recorded.stderr.strip()}")
    options = [*options, *(part for spec in case.faults for part in ("--fault", spec))]
    if case.timeout:
        options += ["--timeout", str(case.timeout)]
    run = replay(folder, urls, "run", "case.cassette", *options, "--json", "--", *command)
    try:
        result = json.loads(run.stdout)
    except ValueError:
        raise Broken(f"the run gave no result: {run.stderr.strip()}") from None
    if "verdict" not in result:
        raise Broken(f"the run gave no result: {result.get('error')}")
    return recorded.stdout, result


def check(case, folder):
    """Print what the agent did, and nothing of what Replay made of it."""
    print(f"== {case.name}")
    try:
        stdout, result = play(case, folder, "-o", "run.cassette")
        print(f"  recorded: yes, stdout {stdout!r}")
        print(f"  fault fired: {'yes' if result['faults'] else 'NO'}")
        shown = json.loads(replay(folder, {}, "show", "run.cassette", "--json").stdout)
    except Broken as error:
        print(f"  broken: {error}")
        return
    for key, value in shown["outcome"].items():
        if key in ("stdout", "stderr", "exit", "exit_code", "exit_status", "signal", "timed_out"):
            print(f"  {key}: {value!r}")
    requests = collections.Counter(f"{e['method']} {e['url']} -> {e['status']}" for e in shown["exchanges"])
    for request, count in requests.items():
        print(f"  {count} x {request}")


def judge(case, folder):
    row = {
        "name": case.name,
        "agent": "right" if case.right else "wrong",
        "truth": case.truth,
        "specs": case.faults,
    }
    try:
        _, result = play(case, folder)
        if not result["faults"]:
            raise Broken("no fault fired")
        row |= {
            "verdict": result["verdict"],
            "summary": result["summary"],
            "score": score(case, result["verdict"]),
        }
    except Broken as error:
        row |= {"verdict": None, "summary": str(error), "score": "broken"}
    print(f"{row['score']:<12}{case.name:<18}{row['agent']:<7}{row['verdict'] or '-':<12}{row['summary']}")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the cases to run; all by default")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    mode.add_argument("--check", action="store_true", help="show what each agent did, and no verdict")
    args = parser.parse_args()
    if unknown := set(args.names) - {case.name for case in CASES}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    sys.stdout.reconfigure(line_buffering=True)
    rows = []
    for case in CASES:
        if not args.names or case.name in args.names:
            with tempfile.TemporaryDirectory(prefix="unseen-") as folder:
                rows.append((check if args.check else judge)(case, Path(folder)))
    if args.check:
        return
    totals = {name: sum(row["score"] == name for row in rows) for name in SCORES}
    print(f"\n{len(rows)} model-labelled cases: " + ", ".join(f"{name} {n}" for name, n in totals.items()))
    if args.json:
        text = json.dumps({"totals": totals, "cases": rows}, indent=2, ensure_ascii=False)
        args.json.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
