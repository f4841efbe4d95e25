"""What to do when a run went wrong for want of its database."""

from collections.abc import Iterator

from rich.text import Text

from replay.judge.result import Result
from replay.judge.verdict import CLEAN
from replay.report.terminal import labelled, plain
from replay.settings.recipes import Server, among, described, lines_for, used_in


def missing_servers(result: Result) -> list[Server]:
    if not (result.outcome and _fails_by_itself(result)):
        return []
    used = used_in(result.alignment.baseline.cassette)
    # A Unix socket that is refused shows nowhere. Then only the recording tells.
    tried = among(result.outcome.blocked, used) or [each for each in used if each.kind == "postgres"]
    return [each for each in tried if each.port not in _served(result)]


def servers_lines(result: Result) -> Iterator[Text]:
    if servers := missing_servers(result):
        yield from labelled(
            "advice",
            f"The agent tried {described(servers)}, and a replay reaches no real server. With these lines in "
            "replay.yaml, Replay runs it for each replay, on a copy of its data. Add them, stop the running "
            "server, and record again. `replay suggest` writes them too.",
        )
        # Not indented, so that they can be pasted.
        yield from map(plain, ("", "services:", *lines_for(servers), ""))
    used = used_in(result.alignment.baseline.cassette) if _fails_by_itself(result) else []
    if unkept := [each for each in used if each.port in _served(result)]:
        yield from labelled(
            "advice",
            f"Replay did not run {described(unkept)} for the recording, so its data was not kept as it was. "
            "Stop the running server, and record again.",
        )


def _fails_by_itself(result: Result) -> bool:
    """An agent may well do without its cache."""
    return bool(result.cassette.parent) and not result.fired and result.verdict not in CLEAN


def _served(result: Result) -> set[int]:
    return {service.port for service in result.alignment.baseline.settings.services.values()}
