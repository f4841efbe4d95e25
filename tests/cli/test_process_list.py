import sys

import pytest

from tests.support.commands import run

SEES_ITSELF = """
import sys
from replay.cli import main
main.cli = lambda **_: print(open("/proc/self/cmdline").read().split("record")[-1].split("\\0"), sys.argv[1:])
main.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_an_agent_that_looks_for_a_copy_of_itself_does_not_find_replay():
    done = run(sys.executable, "-c", SEES_ITSELF, "record", "-o", "a", "--", "bin/gptme", "--", "thé")

    listed, _, own = done.stdout.partition("] [")
    assert listed.startswith("['', '-o', 'a', '--', '', ''") and "gptme" not in listed and "th" not in listed
    assert own == "'record', '-o', 'a', '--', 'bin/gptme', '--', 'thé']\n"
