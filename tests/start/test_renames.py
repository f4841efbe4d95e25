"""A rename goes in a world as it does on the real disk."""

import os
import subprocess
import tempfile

import pytest

from tests.start.runs import LISTING, files, in_world, python

pytestmark = pytest.mark.usefixtures("project")

TRYING = """
import ctypes, sys
other = sys.argv[1]
def attempt(old, new, flags=0):
    libc = ctypes.CDLL(None, use_errno=True)
    print(libc.renameat2(-100, old.encode(), -100, new.encode(), flags) and ctypes.get_errno())
"""
RENAMES = {
    "a folder": "os.chmod('d/e', 0o500); os.rename('d', 'x'); os.rename('x', 'y'); os.chmod('y/e', 0o750)",
    "over an empty one": "attempt('d/e', 'empty'); os.mkdir('d/e')",
    "refused": "attempt('d', 'full'); attempt('d', 'd/e/in'); attempt('d', 'f'); attempt('d', 'empty', 1)",
    "exchanged": "attempt('d', 'full', 2)",
    "by descriptors": "fd = os.open('d', os.O_RDONLY); os.rename('e', '../e/', src_dir_fd=fd, dst_dir_fd=fd)",
    "there and back": "attempt('d', other + '/d'); print(os.listdir(other)); attempt(other + '/d/e', 'back')",
    "refused elsewhere": (
        "os.makedirs(other + '/d/in'); attempt(other + '/d', 'full'); attempt(other + '/d', 'empty', 1)\n"
        "attempt(other + '/no', 'x'); attempt('f', other + '/d'); print(os.listdir(other))"
    ),
    "still open": (
        "with open(other + '/t', 'w') as file:\n"
        "    file.write('early'); file.flush(); attempt(other + '/t', 'f'); file.write(' and late')"
    ),
    "through links": (
        "os.symlink(other, 'out'); os.symlink(os.path.abspath('d'), other + '/in')\n"
        "attempt('out/in/e', 'out/e'); attempt('out/in', 'link'); os.unlink('out'); print(os.listdir(other))"
    ),
}


@pytest.mark.parametrize("case", RENAMES)
def test_a_rename_ends_as_on_the_real_disk_which_it_leaves_alone(case):
    files(f="one", d__g="two", d__e__h="three", full__i="four")
    os.mkdir("empty")
    os.symlink("../f", "d/link")

    def really(script):
        return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout

    with tempfile.TemporaryDirectory(dir="/var/tmp") as other:
        script, before = f"{python(TRYING + RENAMES[case])} {other}; {LISTING}", really(LISTING)
        contained = in_world(script)
        assert (really(LISTING), os.listdir(other)) == (before, [])
        assert contained == really(script)
