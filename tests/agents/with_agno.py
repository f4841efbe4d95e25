"""Agno's AgentOS in a shop's project: an HTTP service, with Agno's own tools and its sessions in SQLite."""

from pathlib import Path

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.tools.file import FileTools
from agno.tools.shell import ShellTools

clerk = Agent(
    id="clerk",
    model=OpenAIChat(id="gpt-4o"),
    db=SqliteDb(db_file="agno.db"),
    tools=[FileTools(base_dir=Path.cwd()), ShellTools()],
    add_history_to_context=True,
    telemetry=False,
)
app = AgentOS(agents=[clerk], telemetry=False).get_app()
