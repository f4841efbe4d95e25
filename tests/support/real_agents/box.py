"""Runs commands under bubblewrap: a read-only root, one scratch folder, no network, an ordinary user.

The scratch folder is always seen at the same path, so a copy of it can take its place.
"""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
INSIDE = Path("/mnt")
PROJECT, HOME = INSIDE / "project", INSIDE / "home"

_USER = "1000"
_ENVIRONMENT = {
    "HOME": str(HOME),
    "USER": "dev",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "DO_NOT_TRACK": "1",
    # Replay's own certificates stay out of the home folder, which is compared byte for byte.
    "REPLAY_HOME": str(INSIDE / "replay"),
}


@dataclass(frozen=True)
class Box:
    folder: Path
    needs: tuple[Path, ...] = ()
    """Folders that must stay in sight, even if they lie under /tmp."""

    @property
    def project(self):
        return self.folder / PROJECT.name

    @property
    def home(self):
        return self.folder / HOME.name

    def create(self):
        for folder in (self.project, self.home, self.folder / "tmp"):
            folder.mkdir(parents=True)
        (self.folder / "passwd").write_text(f"dev:x:{_USER}:{_USER}::{HOME}:/bin/bash\n")

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True)
        return Box(folder, self.needs)

    def command(self, arguments, env):
        folder = self.folder
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
        mounts += ["--bind", folder, INSIDE, "--bind", folder / "tmp", "/tmp"]
        mounts += ["--ro-bind", folder / "passwd", "/etc/passwd"]
        for needed in (ROOT, *self.needs):
            mounts += ["--ro-bind", needed, needed] if needed.is_relative_to("/tmp") else []
        variables = {**_ENVIRONMENT, "PATH": _path(), **env}
        settings = [word for pair in variables.items() for word in ("--setenv", *pair)]
        walls = ["--unshare-all", "--unshare-user", "--uid", _USER, "--gid", _USER, "--die-with-parent"]
        # As one word: an agent that lists processes would take bubblewrap's for a copy of itself.
        line = ("sh", "-c", f"exec {shlex.join(map(str, arguments))}") if arguments else ()
        start = ["--new-session", "--clearenv", *settings, "--chdir", PROJECT, "--", *line]
        return [str(word) for word in ("bwrap", *walls, *mounts, *start)]

    def run(self, *arguments, env=None, timeout=600):
        return subprocess.run(
            self.command(arguments, env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )


def why_no_box():
    """Empty if bubblewrap works here."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed, and mutated commands may only run inside it"
    trial = ["bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    tried = subprocess.run(trial, capture_output=True, text=True)
    return f"bubblewrap cannot make a box here: {tried.stderr.strip()}" if tried.returncode else ""


def _path():
    programs = [Path(sys.executable).resolve(), *filter(None, map(shutil.which, ("git", "node")))]
    return os.pathsep.join(dict.fromkeys([*map(os.path.dirname, programs), "/usr/bin", "/bin"]))
