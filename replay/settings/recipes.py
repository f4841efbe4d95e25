"""The settings to add for a server that an agent needs. A recording gives only its port and its kind."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from replay.traffic.cassette import Cassette
from replay.traffic.text import listed

_MOST_SERVERS = 4
_STORED = re.compile(r"([a-z]*):(\d{1,5})", re.ASCII)
_LOOPBACK = re.compile(r"127\.[\d.]+|\[::1\]")
# A line for each member, since Redis gives those of a set or a hash in any order.
_REDIS_STATE = """>-
      redis-cli -e -p {port} eval "local rows = {{}}
      local reads = {{string = {{'mget'}}, list = {{'lrange', 0, -1}}, set = {{'smembers'}},
      hash = {{'hgetall'}}, zset = {{'zrange', 0, -1, 'withscores'}}, stream = {{'xrange', '-', '+'}}}}
      for _, key in ipairs(redis.call('keys', '*')) do
      local kind = redis.call('type', key).ok local read = reads[kind] or {{'mget'}}
      local got = redis.call(read[1], key, unpack(read, 2))
      local size = (kind == 'hash' or kind == 'zset') and 2 or 1
      for at = 1, #got, size do
      local row = kind == 'stream' and got[at][2] or {{unpack(got, at, at + size - 1)}}
      rows[#rows + 1] = key .. ' ' .. cjson.encode(row) end end return rows" 0"""


class _Recipe(NamedTuple):
    title: str
    ports: tuple[int, ...] = ()
    programs: tuple[str, ...] = ()
    start: str = "the-server --port {port}  # the command that runs it"
    state: str = "the-client --port {port}  # a command that prints its rows, one to a line"


_RECIPES = {
    "postgres": _Recipe(
        "PostgreSQL",
        (5432,),
        ("postgres", "postmaster"),
        "postgres -D pgdata -p {port} -k /tmp  # pgdata is its data folder",
        "pg_dumpall --data-only -h 127.0.0.1 -p {port}  # add -U and a superuser's name, if it is not yours",
    ),
    "redis": _Recipe(
        "Redis",
        (6379,),
        ("redis-server", "valkey-server"),
        "redis-server --bind 127.0.0.1 --port {port}  # add --dir and its data folder, if it has one",
        _REDIS_STATE,
    ),
    "mysql": _Recipe("MySQL", (3306,), ("mysqld", "mariadbd")),
    "mongodb": _Recipe("MongoDB", (27017,), ("mongod",)),
    "sqlserver": _Recipe("SQL Server", (1433,)),
    "oracle": _Recipe("Oracle", (1521,)),
    "nats": _Recipe("NATS", (4222,)),
    "amqp": _Recipe("a message queue", (5671, 5672)),
    "bolt": _Recipe("a graph database", (7687,)),
    "cassandra": _Recipe("Cassandra", (9042,)),
    "kafka": _Recipe("Kafka", (9092,)),
    "": _Recipe("a server"),
}


class Server(NamedTuple):
    kind: str
    """Empty if it is not known."""
    port: int

    @property
    def has_recipe(self) -> bool:
        """If not, its lines only show what to fill in."""
        return _RECIPES[self.kind].start != _RECIPES[""].start

    def __str__(self) -> str:
        """As a cassette stores it."""
        return f"{self.kind}:{self.port}"


def server_at(port: int, program: str = "") -> Server:
    by_program = (kind for kind, recipe in _RECIPES.items() if program in recipe.programs)
    by_port = (kind for kind, recipe in _RECIPES.items() if port in recipe.ports)
    return Server(next(by_program, "") or next(by_port, ""), port)


def used_in(recording: Cassette) -> list[Server]:
    """Those that the agent connected to while it was recorded, or that a saved run was kept from."""
    stored = map(_STORED.fullmatch, recording.start.servers if recording.start else ())
    found = [Server(each[1] if each[1] in _RECIPES else "", int(each[2])) for each in stored if each]
    return _one_a_port([*found, *among(recording.outcome.blocked if recording.outcome else ())])


def among(addresses: Iterable[str], used: Iterable[Server] = ()) -> list[Server]:
    """Those that are on this machine, or on a database's port. `used` may know what kind they are."""
    known = {server.port: server for server in used}
    found = []
    for host, _, port in (address.rpartition(":") for address in addresses):
        if _STORED.fullmatch(f":{port}"):
            server = known.get(int(port)) or server_at(int(port))
            found += [server] * bool(server.kind or _LOOPBACK.fullmatch(host))
    return _one_a_port(found)


def _one_a_port(servers: list[Server]) -> list[Server]:
    by_port = {each.port: each for each in reversed(servers) if 0 < each.port < 2**16}
    return sorted(by_port.values(), key=lambda each: (not each.kind, each.port))[:_MOST_SERVERS]


def described(servers: Iterable[Server]) -> str:
    return listed([f"{_RECIPES[each.kind].title} on port {each.port}" for each in servers])


def lines_for(servers: Iterable[Server]) -> Iterator[str]:
    """What goes under `services:`."""
    names = set()
    for kind, port in servers:
        name = f"{kind or 'server'}{port if kind in names or not kind else ''}"
        names.add(kind)
        recipe = _RECIPES[kind]
        text = f"  {name}:\n    start: {recipe.start}\n    port: {{port}}\n    state: {recipe.state}"
        yield from text.format(port=port).splitlines()
