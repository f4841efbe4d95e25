"""Records the scripted cassettes in cassettes/, from the agents and the upstream of the tests.

Run it from the checkout, in the tests' environment:
.venv/bin/python -m scripts.generators.record_library [NAME...]
"""

import sys

from replay import api
from tests.support.library import LIBRARY
from tests.support.upstream import Upstream


def main() -> None:
    for name in sys.argv[1:] or LIBRARY:
        entry = LIBRARY[name]
        with Upstream(tls=False) as upstream:
            if entry.has_turns:
                upstream.hold_conversations()
            cassette = api.record(entry.command(upstream.url), entry.cassette, stdin=entry.stdin)
        if cassette.outcome is None or cassette.outcome.exit_code:
            sys.exit(f"The agent failed; see `replay show {entry.cassette}`.")
        print(f"{entry.cassette.name}: {len(cassette.exchanges)} exchanges")


if __name__ == "__main__":
    main()
