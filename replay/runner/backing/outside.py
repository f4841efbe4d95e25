"""The servers that a recorded agent used, and that Replay did not run."""

from collections.abc import Collection
from contextlib import suppress

from replay.runner.backing.host import is_taken
from replay.settings.recipes import Server, described, server_at


def servers_among(peers: Collection[tuple[int, bool]], proxy_port: int) -> list[Server]:
    """Once the agent has ended. A local server that has ended with it was its own, or a service."""
    local = {port for port, is_local in peers if is_local and 0 < port < 2**16} - {proxy_port}
    programs = _programs(listening) if (listening := {*filter(is_taken, local)}) else {}
    remote = (server_at(port) for port, is_local in peers if not is_local and port not in listening)
    servers = [server_at(port, programs.get(port, "")) for port in listening]
    return sorted([*servers, *(each for each in remote if each.kind)])


def _programs(ports: Collection[int]) -> dict[int, str]:
    """Of those that listen. Another user's are known only to root."""
    import psutil

    found = {}
    with suppress(psutil.Error, OSError):
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.pid and each.laddr and each.laddr.port in ports:
                found[each.laddr.port] = psutil.Process(each.pid).name()
    return found


def warnings_about(servers: Collection[Server]) -> list[str]:
    databases = [each for each in servers if each.kind]
    warning = (
        f"The agent used {described(databases)}, which a replay cannot reach. Replay can run a copy in each "
        "replay: `replay suggest` writes the settings for that from this cassette. Then record again."
    )
    return [warning] * bool(databases)
