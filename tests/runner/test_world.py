"""Runs `world_trials.py` as each kind of user, in a box whose only writable files are its own."""

import os
import shutil
import sys

import pytest

from tests.support.agents import ROOT
from tests.support.commands import run

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
OPEN_TO_ALL = ("/", "/etc", "/home", "/tmp", "/var/tmp", "/dev/shm", "/srv/nested", "/opt/theirs/open")
MOUNTS = ("/srv/own", "/srv/nested/data")
AS_USER = ("setpriv", "--reuid=4321", "--regid=4321", "--clear-groups")
# The box hides parts of /proc, as a container does. A new one over it is whole.
WHOLE_PROC = ("unshare", "--mount-proc")
WITHOUT_MOUNTING = ("setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin")
# Whose processes the agent sees, how to become that user, and the trials in which it makes a difference.
WAYS = {
    "user": ("own", (*WHOLE_PROC, *AS_USER), ""),
    "root": ("own", (), "no_change or wrecks or sockets or sandbox_of or signalled or moved"),
    "user in a container": ("shared", AS_USER, "signalled or kill_9"),
    "root in a container": ("shared", WITHOUT_MOUNTING, "signalled"),
}


def box(processes):
    words = ["bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--die-with-parent"]
    words += ["--dev", "/dev", "--proc", "/proc"]
    if processes == "shared":
        words += ["--ro-bind", "/dev/null", "/proc/version"]
    for folder in ("/var", "/srv", "/opt", "/opt/theirs", *OPEN_TO_ALL):
        words += ["--dir", folder, "--chmod", "0777" if folder in OPEN_TO_ALL else "0755", folder]
    for folder in MOUNTS:
        words += ["--perms", "0777", "--tmpfs", folder]
    for path in (*SYSTEM, os.path.realpath(sys.base_prefix), sys.prefix, str(ROOT)):
        words += ["--perms", "0755", "--dir", os.path.dirname(path), "--ro-bind-try", path, path]
    return [*words, "--chdir", "/home"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow
def test_the_world_holds(way):
    processes, become, chosen = WAYS[way]
    if not shutil.which("bwrap") or run(*box(processes), "true").status:
        pytest.skip("these trials delete and kill broadly, and there is no bubblewrap to box them in")
    if os.geteuid():
        become = () if way.startswith("user") else pytest.skip("only root can try it as root")
    trials = ("-m", "pytest", "-q", "-c", os.devnull, "--noconftest", "-p", "no:cacheprovider", "--tb=short")
    env = {"BOXED_PROCESSES": processes, "HOME": "/home", "TMPDIR": None, "REPLAY_HOME": None}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTHONPATH": ROOT, "PYTHONDONTWRITEBYTECODE": 1}
    words = (*box(processes), *become, sys.executable, *trials, ROOT / "tests/runner/world_trials.py")

    done = run(*words, "-k", chosen, env=env, timeout=280)

    assert done.status == 0, done.output
