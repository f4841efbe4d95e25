"""A project with a real database, under bubblewrap: a read-only root, one folder, and no network.

As a module, it runs a command beside the scripted model.
"""

import glob
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.agents import ROOT
from tests.support.commands import REPLAY, Result

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")
PSQL = "psql -At -h /tmp -p 5544 -U shop postgres"
SERVICES = {
    "postgres": {
        "start": "postgres -D pgdata -p 5544 -k /tmp",
        "port": 5544,
        "state": f'{PSQL} -c "select * from refunds order by id"',
    },
    "redis": {
        "start": "redis-server --port 6390 --bind 127.0.0.1 --dir cache --appendonly yes",
        "port": 6390,
        "state": "redis-cli -e -p 6390 lrange refunds 0 -1",
    },
}
_TABLE = (
    "create table refunds (id serial primary key, order_id text, amount numeric, "
    "ref uuid default gen_random_uuid(), at timestamptz default now()); "
    "insert into refunds (order_id, amount) values ('A-0999', 12)"
)
# Every Debian has a user 1, and PostgreSQL wants a user with a name.
_USERS = {"root": ["--cap-add", "ALL"], "ordinary": ["--unshare-user", "--uid", "1", "--gid", "1"]}
_WALLS = ["bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--die-with-parent"]
_WALLS += [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--perms",
    "1777",
    "--tmpfs",
    "/dev/shm",
]


def why_unavailable(user):
    if not (POSTGRES and shutil.which("redis-server") and shutil.which("bwrap")):
        return "this needs Debian's postgresql, redis-server and bubblewrap"
    if user == "root" and os.geteuid():
        return "this needs root"
    return subprocess.run([*_WALLS, *_USERS[user], "true"], capture_output=True, text=True).stderr


class Shop:
    def __init__(self, folder, kind, user="ordinary"):
        self.folder, self.project, self.kind, self._user = folder, folder / "project", kind, user
        self.data = self.project / ("pgdata" if kind == "postgres" else "cache")
        self.agent = [sys.executable, "clerk.py", kind]
        for each in (self.data, folder / "home", folder / "tmp"):
            each.mkdir(parents=True)
        (folder / "tmp").chmod(0o1777)
        shutil.copy(Path(__file__).with_name("clerk.py"), self.project)
        self.set(**SERVICES[kind])

    def set(self, **service):
        (self.project / "replay.yaml").write_text(json.dumps({"services": {"db": service}}))

    def create_database(self, owner=""):
        """In a folder that anyone can reach, and then moved: the project may be closed to `owner`."""
        run = f"runuser -u {owner} --" if owner else ""
        run += f" {POSTGRES}"
        script = f"{run}/initdb -N -A trust -U shop /tmp/new && {run}/postgres --single -D /tmp/new postgres"
        made = self.run("sh", "-c", f"cd /tmp && {script}", input=_TABLE)
        assert made.status == 0, made.output
        (self.folder / "tmp/new").replace(self.data)

    def run(self, *command, input="", walls=()):
        # The checkout and the interpreter may themselves be under /tmp.
        shown = [word for path in (ROOT, sys.prefix, sys.base_prefix) for word in ("--ro-bind", path, path)]
        places = ["--bind", self.folder / "tmp", "/tmp", *shown, "--bind", self.folder, self.folder]
        env = {
            "PATH": os.environ["PATH"],
            "HOME": self.folder / "home",
            "PYTHONPATH": ROOT,
            "COLUMNS": "400",
        }
        words = [*_WALLS, *_USERS[self._user], *walls, *places, "--chdir", self.project, *command]
        done = subprocess.run(words, env=env, input=input, capture_output=True, text=True, timeout=280)
        return Result(done.returncode, done.stdout, done.stderr)

    def online(self, *command):
        return self.run(sys.executable, "-m", "tests.backing.shop", *command)

    def record(self):
        return self.online(REPLAY, "record", "-o", "refund.cassette", "--", *self.agent)

    def replay(self, verb, *options, habits=()):
        return self.run(REPLAY, verb, "refund.cassette", *options, "--", *self.agent, *habits)

    def digests(self):
        files = (path for path in self.data.rglob("*") if path.is_file())
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


if __name__ == "__main__":
    from tests.support.upstream import Upstream, ask_for, say

    def script(task, results):
        return (
            say("I have refunded $49.") if results else ask_for("refund", {"order": "A-1001", "amount": 49})
        )

    with Upstream(tls=False, script=script) as model:
        Path("model.url").write_text(model.url)
        sys.exit(subprocess.call(sys.argv[1:]))
