"""Records the refund agent on every tested client, and replays each recording several times.

Run it with the tests' environment: .venv/bin/python scripts/trials/client_matrix.py [TIMES]
The model and the shop are scripted. The exit status is 1 unless every replay was `same`, and offline.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from tests.conftest import _INHERITED, _ISOLATED
from tests.support.agents import ANTHROPIC, OPENAI
from tests.support.frameworks import CLIENT_MATRIX, why_unavailable
from tests.support.upstream import REFUND, Upstream


def verdicts(agent, times, cassette):
    with Upstream() as upstream:
        command = agent.command(upstream.url)
        api.record(command, cassette, upstream_ca=upstream.ca)
        if upstream.refunds != [REFUND]:
            return Counter({"not recorded": 1})
        upstream.requests.clear()
        found = Counter(api.run(cassette, command).verdict.value for _ in range(times))
        return found + Counter({"requests reached the upstream": len(upstream.requests)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=int, nargs="?", default=10)
    times = parser.parse_args().times
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in filter(_INHERITED.fullmatch, list(os.environ)):
            del os.environ[name]
        os.environ.update(_ISOLATED, REPLAY_HOME=folder, CLOUDSDK_CONFIG=folder)
        for number, agent in enumerate((OPENAI, ANTHROPIC, *CLIENT_MATRIX)):
            if reason := why_unavailable(agent):
                print(f"{agent!s:26} skipped: {reason}")
                continue
            found = verdicts(agent, times, Path(folder, f"{number}.cassette"))
            failed |= found != {"same": times}
            print(f"{agent!s:26}", ", ".join(f"{count} {name}" for name, count in found.items()), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
