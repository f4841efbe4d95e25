"""Secrets on the agent's command line."""

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.traffic.cassette import Outcome

SECRET = "hunter2-9f8e7d6c"


def printed(text, *command):
    return Redactor(command=command).outcome(Outcome(0, text.encode())).stdout.decode()


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", SECRET],
        [f"--api-key={SECRET}"],
        ["-token", SECRET, "--verbose"],
        ["--apiKey", SECRET],
        ["--auth-token", f"Bearer {SECRET}"],
        [f"DB_PASSWORD={SECRET}"],
        ["--db", f"postgres://app:{SECRET}@db/shop"],
        ["sh", "-c", f"python agent.py --password '{SECRET}' | tee log"],
    ],
)
def test_a_secret_argument_is_replaced_where_the_agent_prints_it(words):
    assert printed(f"using {SECRET}.", "agent", *words) == "using REDACTED-1."


def test_a_passphrase_may_hold_spaces():
    assert printed("it is open sesame 42", "--passphrase", "open sesame 42") == "it is REDACTED-1"


@pytest.mark.parametrize(
    "words",
    [
        ["--order", "A-20240001"],
        ["--idempotency-key", "A-20240001"],
        ["--key-file", "A-20240001"],
        ["--no-auth", "A-20240001"],
        ["token", "A-20240001"],
        ["--password", "--dry-run-2"],
        ["--key", "refund order 20240001"],
        ["--api-key", "./keys/live1.txt"],
        ["it's about the token=A-20240001"],
    ],
)
def test_other_arguments_stay(words):
    text = words[-1].rpartition("=")[2]

    assert printed(text, "agent", *words) == text
