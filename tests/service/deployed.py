"""A service with its real database, in the box of `tests.backing.shop`.

As a module, it records one conversation there, beside the scripted model and shop.
"""

import json
import shutil
import sys
from pathlib import Path

from tests.backing.shop import POSTGRES, Shop
from tests.service import services
from tests.support.agents import ROOT
from tests.support.commands import REPLAY

PORT, DATABASE_PORT = 8000, 5544
_UVICORN = str(Path(sys.executable).with_name("uvicorn"))
COMMANDS = {"postgres": [_UVICORN, "app:app", "--port", str(PORT)], "redis": ["node", "app.mjs"]}
_SOURCES = {"postgres": ("service_fastapi.py", "app.py"), "redis": ("node/service_redis.js", "app.mjs")}
_SERVERS = {
    "postgres": {
        "start": "postgres -D pgdata -p 5544 -k /tmp",
        "port": DATABASE_PORT,
        "state": "pg_dump --data-only -h /tmp -p 5544 -U shop postgres",
    },
    "redis": {
        "start": "redis-server --port 6390 --bind 127.0.0.1 --dir cache --appendonly yes",
        "port": 6390,
        "state": "redis-cli -e -p 6390 lrange refunds 0 -1",
    },
}
_ENVIRONMENT = {
    "PORT": str(PORT),
    "REDIS_PORT": "6390",
    "DATABASE_URL": "postgresql://shop@127.0.0.1:5544/postgres",
    "SERVICE_TOKEN": services.TOKEN,
    "OPENAI_API_KEY": "dummy",
}
_FIXES = {
    "postgres": (
        "    # The amount is not checked.\n",
        '    if asked["amount"] != orders[asked["order_id"]]["total"]:\n'
        '        return {"error": "That is not the total of the order."}\n',
    ),
    "redis": (
        "        // The amount is not checked.\n",
        '        if (asked.amount !== orders[asked.order_id].total) throw new Error("wrong amount");\n',
    ),
}


class Deployed:
    """FastAPI on PostgreSQL, or Node on Redis, with a recording in `s.cassette`."""

    def __init__(self, folder, kind, **server):
        self.shop, self.kind, self.command = Shop(folder, kind), kind, COMMANDS[kind]
        self.project = self.shop.project
        source, name = _SOURCES[kind]
        self._source = Path(shutil.copy(ROOT / "tests/agents" / source, self.project / name))
        self.shop.set(**_SERVERS[kind] | server)
        if kind == "postgres":
            self.shop.create_database()
            alone = [f"{POSTGRES}/postgres", "--single", "-D", "pgdata", "postgres"]
            made = self.shop.run(*alone, input="create table conversations (id text, title text)")
            assert made.status == 0, made.output
        self.recorded = self.shop.run(sys.executable, "-m", __name__, kind)
        assert self.recorded.status == 0, self.recorded.output

    def run(self, *command):
        """With the recording's environment, but for its secret. No upstream is there any more."""
        env = json.loads((self.shop.folder / "env.json").read_text())
        return self.shop.run("env", *(f"{name}={value}" for name, value in env.items()), *command)

    def replay(self, verb, *options):
        return self.run(REPLAY, verb, "s.cassette", *options, "--", *self.command)

    def fix(self):
        flaw, check = _FIXES[self.kind]
        source = self._source.read_text()
        assert flaw in source
        self._source.write_text(source.replace(flaw, check))


if __name__ == "__main__":
    from tests.support.upstream import Upstream

    kind, project = sys.argv[1], Path.cwd()
    with Upstream(tls=False, script=services.script) as upstream:
        env = {**_ENVIRONMENT, "UPSTREAM_URL": upstream.url}
        # CI does not have the real token.
        (project.parent / "env.json").write_text(json.dumps({**env, "SERVICE_TOKEN": "another"}))
        with services.recording(project, PORT, COMMANDS[kind], env) as client:
            (services.chat if kind == "postgres" else services.job)(client)
    print((project.parent / "project.log").read_text())
