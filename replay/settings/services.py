"""Servers that the agent needs, such as its database. These settings name commands."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from replay.settings.section import Section

_NAME = re.compile(r"[A-Za-z_][\w-]{0,39}", re.ASCII)
_MOST_SERVICES = 16
_LONGEST_COMMAND = 20_000


def _is_command(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("give a command for the shell, on one line or several")
    # A no-break space comes with text that was pasted from a page, and the shell would not split at it.
    return text.replace("\xa0", " ")


_Command = Annotated[str, Field(max_length=_LONGEST_COMMAND), AfterValidator(_is_command)]


class Service(Section):
    start: _Command = Field(description="The shell command that runs the server, in the agent's folder.")
    port: int = Field(ge=1, le=65535, description="The TCP port on which it listens, on loopback.")
    state: _Command | None = Field(None, description="A shell command that prints its rows, one to a line.")
    user: str | None = Field(None, min_length=1, description="Under root, the user who runs both commands.")


def _can_run_together(services: dict[str, Service]) -> dict[str, Service]:
    if len(services) > _MOST_SERVICES:
        raise ValueError(f"there are more services than the limit of {_MOST_SERVICES}")
    ports: dict[int, str] = {}
    for name, service in services.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name[:60]!r} cannot name a service. Use a word of up to 40 letters, like db")
        if (other := ports.setdefault(service.port, name)) != name:
            raise ValueError(f"{other} and {name} both have the port {service.port}. Give each its own")
    return services


Services = Annotated[
    dict[str, Service],
    BeforeValidator(lambda given: {} if given is None else given),
    AfterValidator(_can_run_together),
]
