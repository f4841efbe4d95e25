"""Times `replay --help` against `python -c "import click"`, and fails if it takes over twice as long.

Run it with .venv/bin/python. The two commands take turns, so that a busy machine slows both alike.
"""

import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from statistics import median

ROUNDS = 40
TARGET = 2.0
COMMANDS = {
    'python -c "import click"': [sys.executable, "-c", "import click"],
    "replay --help": [str(Path(sysconfig.get_path("scripts")) / "replay"), "--help"],
}


def milliseconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - started) * 1000


def main() -> int:
    rounds = [[milliseconds(command) for command in COMMANDS.values()] for _ in range(ROUNDS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, taken in zip(COMMANDS, medians, strict=True):
        print(f"{name:<26}{taken:6.1f} ms, median of {ROUNDS}")
    ratio = medians[1] / medians[0]
    print(f"{'ratio':<26}{ratio:6.2f}, target at most {TARGET}")
    return 0 if ratio <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
