"""Runs each command that writes on a disk with little room, and checks that it fails cleanly or not at all.

Usage: unshare -rm python scripts/stress/disk.py

The disk is a tmpfs of 1 MiB, mounted in the namespace that `unshare` makes. A command passes if it does
its job, or exits with 2 and a message; it must leave an older output as it was, and no partial file.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from replay.cassette.writer import encode
from replay.store.cassettes import load
from replay.traffic.cassette import Cassette

SCALE = str(Path(__file__).with_name("scale.py"))
ROOM_KIB = (0, 4, 64)
OLDER = b"".join(encode(Cassette((), parent="older")))
"""A mutant, which every command may replace."""


def replay(*arguments, cwd):
    command = [sys.executable, "-m", "replay", *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )


def fill(disk, room):
    for old in disk.iterdir():
        old.unlink()
    (disk / "out.cassette").write_bytes(OLDER)
    with suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - room * 1024)


def problem(done, disk):
    if "Traceback" in done.stderr or done.returncode not in (0, 1, 2):
        return f"crashed: {done.stderr[-1500:]}"
    if list(disk.glob(".*.partial")) or list(disk.glob("*.recording-*")):
        return "left a partial file"
    is_older = (disk / "out.cassette").read_bytes() == OLDER
    if done.returncode == 2:
        is_named = "no space" in done.stderr or "disk is full" in done.stderr
        return "" if is_older and is_named else f"damaged the older file, or named no cause: {done.stderr}"
    if "test" in done.args:
        return "" if (disk / "out.db").stat().st_size else "claimed a result that it did not save"
    return "claimed a result that it did not save" if is_older or load(disk / "out.cassette").cut else ""


def main():
    if Path("/proc/self/uid_map").read_text().split()[2] != "1":
        sys.exit(__doc__)
    pipes, failures = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, 0
    with (
        TemporaryDirectory() as home,
        subprocess.Popen([sys.executable, SCALE, "upstream"], **pipes) as server,
    ):
        url = f"http://127.0.0.1:{int(server.stdout.readline())}"
        agent, disk = ["--", sys.executable, SCALE, "agent", url, "turns", "10"], Path(home, "disk")
        replay("record", "-o", "base.cassette", *agent, cwd=home).check_returncode()
        replay("export", "base.cassette", "-o", "base.jsonl", cwd=home).check_returncode()
        out = ["-o", disk / "out.cassette"]
        commands = [
            ["record", *out, *agent],
            ["mutate", "base.cassette", "--fault", "model.503", *out],
            ["import", "base.jsonl", *out],
            ["run", "base.cassette", *out, *agent],
            ["test", "base.cassette", "--budget", "12", "--workers", "1", "--db", disk / "out.db", *agent],
        ]
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", disk], check=True)
        try:
            for command in commands:
                for room in ROOM_KIB + (128, 256) * (command[0] == "test"):
                    fill(disk, room)
                    done = replay(*command, cwd=home)
                    failures += bool(wrong := problem(done, disk))
                    said = done.stderr.partition("Error: ")[2].partition("\n")[0].replace(f"{home}/", "")
                    print(
                        f"{command[0]:7}{room:4} KiB free: exit {done.returncode}", wrong or said, flush=True
                    )
        finally:
            subprocess.run(["umount", disk], check=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
