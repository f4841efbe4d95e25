import shutil

import pytest
from click.shell_completion import ShellComplete

from replay.cli.main import cli
from tests.support.commands import REPLAY, run


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("rec", ["record"]),
        ("run a.cassette --fault stream.trun", ["stream.truncate"]),
        ("test a.cassette --fault stream.trun", ["stream.truncate"]),
        ("run a.cassette --fail-on harm,h", ["harm,hang"]),
        ("test a.cassette --fail-on sil", ["silent"]),
    ],
)
def test_commands_faults_and_verdicts_are_offered(line, offered):
    *words, typed = line.split()

    found = ShellComplete(cli, {}, "replay", "").get_completions(words, typed)

    assert [each.value for each in found] == offered


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_completes_with_the_documented_line():
    script = (
        'eval "$(_REPLAY_COMPLETE=bash_source "$0")"; '
        "COMP_WORDS=(replay run a --fail-on orph); COMP_CWORD=4; "
        '_replay_completion "$0"; echo "${COMPREPLY[@]}"'
    )

    assert run("bash", "-c", script, REPLAY).stdout == "orphaned\n"
