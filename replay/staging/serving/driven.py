"""What a client tells the server of a run: that it begins, and what traffic does not show of its end."""

import io
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from replay.cassette.frames import BadCassette
from replay.cassette.reader import read_cassette
from replay.errors import ReplayError
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request

BEGIN_PATH, END_PATH = "/replay/begin", "/replay/end"
CASSETTE_TYPE = "application/vnd.replay.cassette"


class Beginning(BaseModel, extra="forbid"):
    cassette: str
    """The digest of the recording."""
    alone: bool = False
    """Whether unnamed requests are this run's until it ends."""


class _Printed(BaseModel, extra="forbid"):
    exit_code: int = 0
    stdout: str
    stderr: str = ""


@dataclass(frozen=True)
class End:
    outcome: Outcome | None = None
    inbound: tuple[Exchange, ...] = ()
    is_driven: bool = False
    """Then the agent may have background work left, and the client will ask again."""


def read_beginning(request: Request) -> Beginning:
    try:
        return Beginning.model_validate_json(request.body)
    except ValidationError as error:
        raise ReplayError('Send JSON such as {"cassette": "DIGEST", "alone": true}.') from error


def read_end(request: Request) -> End:
    try:
        if request.headers.media_type == CASSETTE_TYPE:
            cassette = read_cassette(io.BytesIO(request.body))
            return End(cassette.outcome, cassette.inbound, is_driven=True)
        if not request.body.strip():
            return End()
        said = _Printed.model_validate_json(request.body)
    except (ValidationError, BadCassette) as error:
        raise ReplayError(
            'Send no body, or JSON such as {"exit_code": 0, "stdout": "...", "stderr": ""}.'
        ) from error
    stdout, stderr = (text.encode("utf-8", "replace") for text in (said.stdout, said.stderr))
    return End(Outcome(said.exit_code, stdout, stderr))
