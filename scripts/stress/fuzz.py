"""Fuzzes Replay's own parsers with atheris, which you install yourself.

Usage: python scripts/stress/fuzz.py FOLDER [SECONDS [TARGET...]]

Each target runs for SECONDS of CPU time. The first input that fails at each place is kept in FOLDER, with
its traceback beside it. The share of inputs that were not refused shows how well a target gets past the
first checks. The targets are in scripts/stress/fuzz_targets.py.
"""

import os
import sys
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["replay", "jsonpath_rfc9535"]):
    import jsonpath_rfc9535  # noqa: F401 - Replay loads it too late to be instrumented
    from fuzz_targets import TARGETS, WORDS

    from replay.errors import ReplayError


def fuzz(name, folder, seconds):
    """Never returns, since libFuzzer does not."""
    target, seeds = TARGETS[name]
    corpus = folder / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    places, inputs, accepted, deadline = set(), 0, 0, time.process_time() + seconds

    def one_input(data):
        nonlocal inputs, accepted
        inputs += 1
        try:
            target(data)
            accepted += 1
        except ReplayError:
            pass
        except Exception as error:  # noqa: BLE001 - noted, so that one finding does not hide the next
            frames = traceback.extract_tb(error.__traceback__)
            last = next((each for each in reversed(frames) if "/replay/" in each.filename), frames[-1])
            if (place := f"{name}-{Path(last.filename).stem}-{last.lineno}") not in places:
                places.add(place)
                (folder / f"{place}.input").write_bytes(data)
                (folder / f"{place}.txt").write_text(traceback.format_exc(), errors="backslashreplace")
        if time.process_time() > deadline:
            print(
                f"{name:16}{inputs:9,} inputs, {accepted / inputs:4.0%} accepted, {len(places)} findings",
                flush=True,
            )
            os._exit(bool(places))

    options = ["-seed=1", "-timeout=30", "-verbosity=0", f"-artifact_prefix={folder}/{name}-"]
    (folder / "words").write_text(
        "".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in WORDS)
    )
    atheris.Setup([name, str(corpus), f"-dict={folder}/words", *options], one_input)
    atheris.Fuzz()


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, seconds = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 25
    statuses = [
        os.waitpid(os.fork() or fuzz(name, folder, seconds), 0)[1] for name in sys.argv[3:] or TARGETS
    ]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
