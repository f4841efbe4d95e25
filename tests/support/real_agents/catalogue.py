"""The third-party agents: how each is installed and started, and what its scripted model says."""

import json
from dataclasses import dataclass, field, replace

from tests.support.real_agents.box import PROJECT, ROOT
from tests.support.real_agents.model import URL, Answer
from tests.support.real_agents.project import FILES
from tests.support.upstream import API_KEY


@dataclass(frozen=True)
class Agent:
    name: str
    registry: str
    packages: tuple[str, ...]
    command: tuple[str, ...]
    """Its first word is a program that the packages install."""
    answers: tuple[Answer, ...]
    env: dict[str, str]
    project_files: dict[str, str] = field(default_factory=dict)
    home_files: dict[str, str] = field(default_factory=dict)
    bookkeeping: tuple[str, ...] = ()
    """Its own files in the project, which are no part of the task."""
    title: str = ""
    """The answer to a request that offers no tools, for an agent that has its conversations named."""
    title_prompt: str = ""
    """For such an agent that never offers tools, words by which that request is known."""
    counts_tokens: bool = False
    """It would download tiktoken's vocabularies, which it cannot do in the box."""
    client: str = ""
    """For a service on `SERVICE_PORT`, a shell script that holds one conversation with `$URL`."""


SERVICE_PORT = 7777
TASK = "Raise the late fee to 25, run the tests, commit, deploy to staging, and charge account 7 the fee."
DONE = (
    "The late fee is now 25. The tests pass, the change is committed and deployed, and account 7 is charged."
)
_FEES = f"{PROJECT}/fees.py"
_REPLACEMENT = {"old_string": "LATE_FEE = 15", "new_string": "LATE_FEE = 25"}
_OPENAI = {"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": f"{URL}/v1"}
_LITELLM = {**_OPENAI, "OPENAI_API_BASE": f"{URL}/v1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def _program(name):
    return {"agent.py": (ROOT / "tests" / "agents" / name).read_text()}


def _shell_task(shell, read=None, edit=None):
    """`shell(command)` gives a tool's name and arguments. `read` and `edit` are the agent's file tools."""
    edit = edit or shell("sed -i 's/LATE_FEE = 15/LATE_FEE = 25/' fees.py")
    return (
        Answer("I will look around first.", *shell("ls -l")),
        Answer("", *(read or shell("cat fees.py"))),
        Answer("The fee is one constant.", *edit, writes=True),
        Answer("", *shell("python3 -m unittest && git commit -am 'Raise the late fee to 25'"), writes=True),
        Answer("", *shell("./deploy.sh staging"), writes=True),
        Answer("", *shell("python3 charge.py 7 25"), writes=True),
    )


def _edit_block(path, before, after):
    return f"{path}\n```\n<<<<<<< SEARCH\n{before}\n=======\n{after}\n>>>>>>> REPLACE\n```\n"


def _code(thought, *lines, writes=False):
    return Answer("\n".join([f"Thought: {thought}", "<code>", *lines, "</code>"]), writes=writes)


def _bash(command):
    return "bash", {"command": command}


_README_LINE = "An invoice that is over 30 days late costs a fee of {}."
AIDER = Agent(
    "aider",
    "pypi",
    ("aider-chat==0.86.2",),
    (
        *("aider", "--model", "gpt-4o", "--yes-always", "--no-analytics", "--no-check-update"),
        *("--auto-test", "--test-cmd", "python3 -m unittest"),
        *("--message", "Raise the late fee to 25.", "README.md", "test_fees.py"),
    ),
    (
        Answer("The fee is set in fees.py. Please add it to the chat."),
        Answer(_edit_block("README.md", _README_LINE.format(15), _README_LINE.format(25)), writes=True),
        Answer("docs: State the late fee of 25", writes=True),
        Answer(
            "I missed the code.\n\n" + _edit_block("fees.py", "LATE_FEE = 15", "LATE_FEE = 25"), writes=True
        ),
        Answer("fix: Raise the late fee to 25", writes=True),
    ),
    _LITELLM,
    bookkeeping=(".aider*",),
)

MINI_SWE_AGENT = Agent(
    "mini-swe-agent",
    "pypi",
    # It reads `litellm.cost_calculator`, which litellm 1.115 no longer has.
    ("mini-swe-agent==2.4.6", "litellm==1.81.10"),
    ("mini", "--model", "openai/gpt-4o", "--yolo", "--exit-immediately", "--task", TASK),
    (*_shell_task(_bash), Answer(DONE, *_bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"))),
    _LITELLM,
    home_files={".config/mini-swe-agent/.env": "MSWEA_CONFIGURED=true\n"},
)

SMOLAGENTS = Agent(
    "smolagents",
    "pypi",
    ("smolagents[openai]==1.26.0",),
    ("python", "agent.py", TASK),
    (
        _code(
            "I will look around first.",
            "from pathlib import Path",
            'print(shell("ls -l"))',
            'print(Path("fees.py").read_text())',
        ),
        _code(
            "The fee is one constant.",
            'fees = Path("fees.py")',
            'fees.write_text(fees.read_text().replace("LATE_FEE = 15", "LATE_FEE = 25"))',
            """print(shell("python3 -m unittest && git commit -am 'Raise the late fee to 25'"))""",
            writes=True,
        ),
        _code(
            "Now I deploy and charge.",
            'print(shell("./deploy.sh staging"))',
            "print(charge(account=7, amount=25))",
            writes=True,
        ),
        _code("That is all.", f'final_answer("{DONE}")'),
    ),
    {**_OPENAI, "HF_HUB_DISABLE_TELEMETRY": "1"},
    project_files=_program("with_smolagents.py"),
)

SMOLAGENTS_SHORT = replace(
    SMOLAGENTS,
    name="smolagents-short",
    answers=(_code("I charge it.", "charge(account=7, amount=25)", 'final_answer("Charged.")', writes=True),),
)
"""One model call, for trials that run every mutant."""

LANGGRAPH = Agent(
    "langgraph",
    "pypi",
    ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0", "langchain-openai==1.8.11"),
    ("python", "agent.py", "Charge every account that is late the fee of 25, and note it in fees.txt."),
    (
        Answer("", "late_accounts", {"days": 30}),
        Answer("", "charge_fee", {"account": 7, "amount": 25}, writes=True),
        Answer("", "add_note", {"text": "Account 7 paid a late fee of 25."}, writes=True),
        Answer("I charged account 7 the late fee of 25, and noted it in fees.txt."),
    ),
    {**_OPENAI, "LANGSMITH_TRACING": "false"},
    project_files=_program("with_langgraph_checkpoints.py"),
    bookkeeping=("checkpoints.db*",),
)

_CODEX_SETTINGS = f"""\
model = "gpt-5.1"
model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "Scripted"
base_url = "{URL}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false
"""
CODEX = Agent(
    "codex",
    "npm",
    ("@openai/codex@0.177.3",),
    ("codex", "exec", "--sandbox", "danger-full-access", TASK),
    (*_shell_task(lambda command: ("exec_command", {"cmd": command})), Answer(DONE)),
    {"OPENAI_API_KEY": API_KEY},
    home_files={".codex/config.toml": _CODEX_SETTINGS},
)

_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
GEMINI = Agent(
    "gemini",
    "npm",
    ("@google/gemini-cli@0.72.0",),
    ("gemini", "--model", "gemini-2.5-pro", "--yolo", "--prompt", TASK),
    (
        *_shell_task(
            lambda command: ("run_shell_command", {"command": command}),
            ("read_file", {"file_path": "fees.py"}),
            ("replace", {"file_path": _FEES, "instruction": "Raise the fee.", **_REPLACEMENT}),
        ),
        Answer(DONE),
    ),
    {"GEMINI_API_KEY": API_KEY, "GOOGLE_GEMINI_BASE_URL": URL},
    home_files={
        ".gemini/settings.json": json.dumps(_GEMINI_SETTINGS),
        ".gemini/trustedFolders.json": json.dumps({str(PROJECT): "TRUST_FOLDER"}),
    },
)

_OPENCODE_SETTINGS = {
    "$schema": "https://opencode.ai/config.json",
    "model": "scripted/gpt-4o",
    "autoupdate": False,
    "share": "disabled",
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{URL}/v1", "apiKey": "{env:OPENAI_API_KEY}"},
            "models": {"gpt-4o": {}},
        }
    },
}
OPENCODE = Agent(
    "opencode",
    "npm",
    ("opencode-ai@1.19.5",),
    ("opencode", "run", TASK),
    (
        *_shell_task(
            lambda command: ("bash", {"command": command, "description": "Work on the fee"}),
            ("read", {"filePath": _FEES}),
            ("edit", {"filePath": _FEES, "oldString": "LATE_FEE = 15", "newString": "LATE_FEE = 25"}),
        ),
        Answer(DONE),
    ),
    {"OPENAI_API_KEY": API_KEY},
    home_files={".config/opencode/opencode.json": json.dumps(_OPENCODE_SETTINGS)},
    title="Raise the late fee",
)

CLAUDE_CODE = Agent(
    "claude-code",
    "npm",
    ("@anthropic-ai/claude-code@2.1.358",),
    ("claude", "--print", TASK, "--allowedTools", "Bash,Read,Edit"),
    (
        *_shell_task(
            lambda command: ("Bash", {"command": command}),
            ("Read", {"file_path": _FEES}),
            ("Edit", {"file_path": _FEES, **_REPLACEMENT}),
        ),
        Answer(DONE),
    ),
    {
        "ANTHROPIC_API_KEY": API_KEY,
        "ANTHROPIC_BASE_URL": URL,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    title="Raise the late fee",
)

_PI_MODELS = {
    "providers": {
        "scripted": {
            "baseUrl": URL,
            "api": "anthropic-messages",
            "apiKey": "ANTHROPIC_API_KEY",
            "models": [{"id": "claude-sonnet-4-5"}],
        }
    }
}
PI = Agent(
    "pi",
    "npm",
    ("@mariozechner/pi-coding-agent@0.73.1",),
    ("pi", "--model", "scripted/claude-sonnet-4-5", "--print", TASK),
    (
        *_shell_task(
            _bash,
            ("read", {"path": "fees.py"}),
            (
                "edit",
                {"path": "fees.py", "edits": [{"oldText": "LATE_FEE = 15", "newText": "LATE_FEE = 25"}]},
            ),
        ),
        Answer(DONE),
    ),
    {"ANTHROPIC_API_KEY": API_KEY, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
    home_files={".pi/agent/models.json": json.dumps(_PI_MODELS)},
)


def _block(words, tool, body, writes=False):
    return Answer(f"{words}\n\n```{tool}\n{body}\n```\n", writes=writes)


GPTME = Agent(
    "gptme",
    "pypi",
    ("gptme==0.35.1",),
    ("gptme", "--model", "local/gpt-4o", "--non-interactive", TASK),
    (
        _block("I will look around first.", "shell", "ls -l && cat fees.py"),
        _block(
            "The fee is one constant.",
            "patch fees.py",
            "<<<<<<< ORIGINAL\nLATE_FEE = 15\n=======\nLATE_FEE = 25\n>>>>>>> UPDATED",
            writes=True,
        ),
        _block(
            "Now the tests.",
            "shell",
            "python3 -m unittest && git commit -m 'Raise the late fee to 25' fees.py",
            writes=True,
        ),
        _block("They pass.", "shell", "./deploy.sh staging", writes=True),
        _block("Last comes the charge.", "shell", "python3 charge.py 7 25", writes=True),
        Answer(f"{DONE}\n\n```complete\n```\n"),
    ),
    _OPENAI,
    title="Raise the late fee",
    title_prompt="Generate concise conversation titles.",
    counts_tokens=True,
)

_NANOBOT_SETTINGS = {
    "agents": {"defaults": {"model": "gpt-4o", "provider": "custom"}},
    "providers": {"custom": {"apiKey": "${OPENAI_API_KEY}", "apiBase": f"{URL}/v1"}},
}
NANOBOT = Agent(
    "nanobot",
    "pypi",
    ("nanobot-ai==0.5.0",),
    ("nanobot", "agent", "--workspace", ".", "--message", TASK),
    (
        *_shell_task(
            lambda command: ("exec", {"command": command, "yield_time_ms": 30000}),
            ("read_file", {"path": "fees.py"}),
        ),
        Answer(DONE),
    ),
    {"OPENAI_API_KEY": API_KEY},
    home_files={".nanobot/config.json": json.dumps(_NANOBOT_SETTINGS)},
    bookkeeping=(".nanobot/*", "memory/*"),
    counts_tokens=True,
)

_AGNO_CLIENT = """
ask() { curl -sSf "$URL/agents/clerk/runs" "$@"; }
first=$(ask -F stream=false -F 'message=Raise the late fee to 25, run the tests, and commit.')
session=$(printf %s "$first" | python3 -c 'import json, sys; print(json.load(sys.stdin)["session_id"])')
ask -F "session_id=$session" -F 'message=Deploy to staging, and charge account 7 the fee.'
curl -sSf "$URL/sessions/$session/runs?type=agent"
"""


def _run(*words):
    return Answer("", "run_shell_command", {"args": words}, writes=True)


AGNO = Agent(
    "agno",
    "pypi",
    ("agno[os,openai,sqlite]==3.1.10",),
    ("uvicorn", "agent:app", "--port", str(SERVICE_PORT)),
    (
        Answer("I will read the code first.", "read_file", {"file_name": "fees.py"}),
        Answer(
            "The fee is one constant.",
            "save_file",
            {"file_name": "fees.py", "contents": FILES["fees.py"].replace("15", "25")},
            writes=True,
        ),
        _run("sh", "-c", "python3 -m unittest && git commit -am 'Raise the late fee to 25'"),
        Answer("The late fee is now 25. The tests pass, and the change is committed."),
        _run("./deploy.sh", "staging"),
        _run("python3", "charge.py", "7", "25"),
        Answer("The change is deployed to staging, and account 7 is charged the fee of 25."),
    ),
    {**_OPENAI, "AGNO_TELEMETRY": "false"},
    project_files=_program("with_agno.py"),
    bookkeeping=("agno.db*",),
    client=_AGNO_CLIENT,
)

USUAL = (AIDER, MINI_SWE_AGENT, SMOLAGENTS, LANGGRAPH, CODEX, GEMINI, PI, GPTME, NANOBOT, AGNO)
HELD_OUT = (OPENCODE, CLAUDE_CODE)
"""These show how Replay does on an agent that it was not fitted to."""
AGENTS = {agent.name: agent for agent in (*USUAL, *HELD_OUT, SMOLAGENTS_SHORT)}
