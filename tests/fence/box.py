"""A machine without user namespaces, made by bubblewrap: a read-only root, one folder, and no network."""

import errno
import functools
import os
import pickle
import platform
import shutil
import struct
import subprocess
import sys

import pytest

from tests.support.agents import ROOT

_DOCKER_GRANTS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "NET_RAW", "MKNOD")
USERS = {
    "root": [
        "--uid",
        "0",
        "--gid",
        "0",
        *(w for name in _DOCKER_GRANTS for w in ("--cap-add", f"CAP_{name}")),
    ],
    "ordinary": ["--uid", "1000", "--gid", "1000"],
}
# What Docker's default profile refuses, or once did: unshare, setns, mount, process_vm_readv and _writev,
# kcmp, pidfd_getfd and io_uring_setup.
_DOCKER_REFUSES = (272, 308, 165, 310, 311, 312, 438, 425)
LANDLOCK, PTRACE = 444, 101
_WALLS = [
    "bwrap",
    "--unshare-all",
    "--unshare-user",
    "--disable-userns",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
]
_WALLS += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]


@functools.cache
def _why_unavailable():
    if not shutil.which("bwrap"):
        return "bubblewrap is not on PATH"
    if platform.machine() != "x86_64":
        return "the fence is for x86-64"
    return subprocess.run([*_WALLS, "true"], capture_output=True, text=True).stderr


class Box:
    def __init__(self, folder, user="ordinary", lacking=()):
        if why := _why_unavailable():
            pytest.skip(why)
        self.folder, self._user, self._refused = folder, user, (*_DOCKER_REFUSES, *lacking)
        self.project, self.home, self.temporary = (folder / name for name in ("project", "home", "tmp"))
        for each in (self.project, self.home, self.temporary):
            each.mkdir(exist_ok=True)

    def run(self, *command, input=b""):
        steps = [(0x20, 0, 0, 0)]
        for number in self._refused:
            steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
        profile, ours = os.pipe()
        os.write(ours, b"".join(struct.pack("HBBI", *step) for step in [*steps, (0x06, 0, 0, 0x7FFF0000)]))
        os.close(ours)
        # The checkout and the interpreter may themselves be under /tmp.
        shown = [word for path in (ROOT, sys.prefix, sys.base_prefix) for word in ("--ro-bind", path, path)]
        places = ["--bind", self.temporary, "/tmp", *shown, "--bind", self.folder, self.folder]
        env = {"PATH": os.environ["PATH"], "HOME": self.home, "PYTHONPATH": ROOT, "OPENAI_API_KEY": "dummy"}
        walls = [*_WALLS, *USERS[self._user], *places, "--chdir", self.project, "--seccomp", str(profile)]
        try:
            return subprocess.run(
                [*walls, *command], env=env, input=input, capture_output=True, pass_fds=[profile], timeout=240
            )
        finally:
            os.close(profile)

    def call(self, function, *arguments):
        """What a function of `tests.fence.inside` returns in the box."""
        given = pickle.dumps((function, arguments))
        done = self.run(sys.executable, "-m", "tests.fence.inside", input=given)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        return pickle.loads(done.stdout)
