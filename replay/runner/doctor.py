"""Finds out why an agent's traffic is not being caught."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from replay.agent.mounts import NOTES
from replay.agent.notes import changes
from replay.agent.processes import short_name
from replay.errors import ReplayError
from replay.runner.environment import agent_environment
from replay.runner.probe import Seen, probing
from replay.runner.proxy.authority import Authority
from replay.runner.sandbox import CannotContain, Sandbox, Surroundings
from replay.settings.recipes import among, lines_for
from replay.settings.services import Service
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.text import listed

_CONTAINER_TOOLS = {"docker", "docker-compose", "podman", "podman-compose", "nerdctl", "kubectl"}
_WATCH_INTERVAL = 0.05
_MAX_LISTED = 10

type _Notes = defaultdict[str, set[str]]


@dataclass(frozen=True, slots=True)
class Problem:
    cause: str
    summary: str
    fix: str


@dataclass(frozen=True, slots=True)
class Diagnosis:
    hosts: tuple[str, ...]
    """Those for which a request reached the proxy."""
    problems: tuple[Problem, ...]
    remarks: tuple[str, ...] = ()

    @property
    def caught(self) -> bool:
        return not self.problems


async def diagnose(
    command: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    allow_uncontained: bool = False,
    services: Mapping[str, Service] | None = None,
) -> Diagnosis:
    """Run the agent against a proxy that refuses everything, and explain what did not arrive there."""
    words = _words(command)
    # A container's daemon is outside the namespace, so running this could reach an upstream.
    if tools := _container_tools(command):
        return Diagnosis((), (_container(tools),), ("The command was not run.",))
    authority = Authority.load()
    notes: _Notes = defaultdict(set)
    async with AsyncExitStack() as stack:
        try:
            surroundings = Surroundings(env=env, services=services or {})
            sandbox = await stack.enter_async_context(Sandbox.open(True, surroundings))
        except CannotContain as refusal:
            if not allow_uncontained:
                raise ReplayError(
                    f"The agent cannot be contained: {refusal.why}. Whatever it sends around the proxy "
                    "would reach the real service. Add --allow-uncontained to run it all the same."
                ) from None
            sandbox = await stack.enter_async_context(Sandbox.open(contain=False))
        with (
            sandbox.shared_path(NOTES) as (ours, theirs),
            open(ours, "w+", encoding="utf-8", errors="replace") as file,
        ):
            seen = await stack.enter_async_context(probing(sandbox.listener, authority.server_context))
            env = agent_environment(env, sandbox.listener.getsockname()[1], authority.ca_file)
            watcher = asyncio.create_task(_watch(sandbox.pid, notes))
            try:
                outcome = await sandbox.run(
                    command, env=env | {"REPLAY_NOTES": theirs}, stdin=None, timeout=timeout
                )
            finally:
                watcher.cancel()
            for line in file:
                kind, _, value = line.rstrip("\n").partition(" ")
                notes[kind].add(value)
    if re.search(r"(^|[ /])(env (-i|-|--ignore-environment)|(unset|env -u) https?_proxy) ", words, re.I):
        notes["scrubbed"].add("the command")
    if re.search(r"\bno_proxy=\S|--no-?proxy\b", words, re.I):
        notes["no_proxy"].add("the command")
    around = set(outcome.blocked) if sandbox.contained else notes["connect"]
    databases = {address for address in around if any(each.kind for each in among([address]))}
    problems = [*_around_the_proxy(around - databases, seen, notes), *_at_the_proxy(seen, authority.ca_file)]
    if not problems and not seen.requested:
        problems.append(_no_request(outcome))
    remarks = []
    if databases:
        remarks.append(
            f"The agent tried {_listed(databases)}, by the port a database or a queue. A replay reaches no "
            "real server, but can run its own. Add these lines to replay.yaml:\nservices:\n"
            + "\n".join(lines_for(among(databases)))
        )
    if not sandbox.contained:
        remarks.append(
            "The agent was not contained. Only Python and Node were watched for direct connections."
        )
    return Diagnosis(tuple(sorted(seen.requested)), tuple(problems), tuple(remarks))


def _words(command: Sequence[str]) -> str:
    return " ".join(command) + " "


def _container_tools(command: Sequence[str]) -> set[str]:
    tools = "|".join(_CONTAINER_TOOLS)
    launched = re.findall(
        rf"(?:^|[ /;&(])({tools}) (?:run|exec|compose|up|start|container) ", _words(command)
    )
    return {*launched, *map(os.path.basename, command[:1])} & _CONTAINER_TOOLS


async def _watch(root: int, notes: _Notes) -> None:
    """Look at the processes in any language, as far as they live long enough."""
    while True:
        await asyncio.sleep(_WATCH_INTERVAL)
        with suppress(psutil.Error):
            for process in psutil.Process(root).children(recursive=True):
                with suppress(psutil.Error):
                    env, argv = process.environ(), process.cmdline()
                    notes["program"].add(process.name())
                    # A process that is ending has no environment, and one not yet the agent has ours.
                    if env and argv and argv != psutil.Process(root).cmdline():
                        for kind, name in changes(env, short_name(process.name(), argv)):
                            notes[kind].add(name)


def _around_the_proxy(addresses: set[str], seen: Seen, notes: _Notes) -> Iterator[Problem]:
    if not seen.requested and (tools := notes["program"] & _CONTAINER_TOOLS):
        yield _container(tools)
    if not addresses:
        return
    yield Problem(
        "bypass",
        f"The agent went around the proxy to {_listed(addresses)}.",
        "Give the client the proxy in $HTTPS_PROXY and the CA in $SSL_CERT_FILE, in place of its "
        "own. Java needs -Dhttps.proxyHost and -Dhttps.proxyPort; Go skips the proxy for localhost. "
        "What is not HTTP cannot be recorded: wrap the function with `replay.tool`.",
    )
    if notes["scrubbed"]:
        yield Problem(
            "scrubbed_environment",
            f"The proxy variables were removed for {_listed(notes['scrubbed'])}.",
            "Pass the whole environment on, as in env={**os.environ, ...}. "
            "Start a stdio MCP server as `replay mcp -- SERVER_CMD`.",
        )
    if notes["no_proxy"]:
        yield Problem(
            "no_proxy",
            f"NO_PROXY was set again for {_listed(notes['no_proxy'])}.",
            "Leave NO_PROXY and no_proxy empty under Replay. Look in the agent's code, launcher and .env.",
        )


def _at_the_proxy(seen: Seen, ca_file: Path) -> Iterator[Problem]:
    silent = seen.hung_up - seen.requested - seen.http2_only
    if hosts := seen.rejected_ca | silent:
        verb = "rejected" if seen.rejected_ca else "hung up after seeing"
        yield Problem(
            "untrusted_ca",
            f"The client {verb} Replay's certificate for {_listed(hosts)}.",
            f"Make it trust {ca_file} (also in $SSL_CERT_FILE), and turn off certificate pinning. "
            "For Java, import that file into a trust store with keytool.",
        )
    if seen.http2_only:
        yield Problem(
            "http2_only",
            f"The client speaks only HTTP/2 or gRPC to {_listed(seen.http2_only)}.",
            'Replay speaks HTTP/1.1. Allow that, or choose a REST transport, such as transport="rest".',
        )
    if seen.not_http:
        yield Problem(
            "not_http",
            f"What the agent sent through the proxy to {_listed(seen.not_http)} is not HTTP.",
            "Use the service's HTTP interface, or wrap the function that calls it with `replay.tool`.",
        )


def _container(tools: set[str]) -> Problem:
    return Problem(
        "container",
        f"The agent is started with {_listed(tools)}, and a container gets neither the proxy nor the CA.",
        "Install Replay in the image and run it there, with the agent's own command after `--`.",
    )


def _no_request(outcome: Outcome) -> Problem:
    if outcome.stopped is Stopped.TIMEOUT:
        ending = "before the time ran out"
        fix = "Pipe in the input that it waits for, or raise --timeout. It cannot be called from outside."
    elif outcome.exit_code:
        ending = f"and exited with status {outcome.exit_code}"
        fix = "Run the command by itself and fix what it reports, such as a missing API key."
    else:
        ending = "and exited normally"
        fix = "Give it a task that calls a model over HTTP, and turn off any cache."
    return Problem("no_request", f"The agent made no request, {ending}.", fix)


def _listed(names: Iterable[str]) -> str:
    return listed(sorted(names), _MAX_LISTED)
