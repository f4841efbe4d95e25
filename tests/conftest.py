"""Keeps the tests away from the user's files, credentials and network, and offers the shared fixtures."""

import os
import re
import signal
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from tests.support import commands
from tests.support.recordings import record_once
from tests.support.upstream import API_KEY, Upstream

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

_INHERITED = re.compile(
    r"(OPENAI|ANTHROPIC|AZURE|AWS|GOOGLE|GEMINI|OLLAMA|LANGCHAIN|LANGSMITH|LOGFIRE|OTEL|REPLAY)_.*"
    r"|.*_API_KEY|(HTTPS?|ALL|NO)_PROXY|FORCE_COLOR",
    re.IGNORECASE,
)
_ISOLATED = {
    "OPENAI_API_KEY": API_KEY,
    "ANTHROPIC_API_KEY": API_KEY,
    "GOOGLE_API_KEY": API_KEY,
    "AWS_ACCESS_KEY_ID": "AKIAIOSFODNN7EXAMPLE",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-secret-access-key-0123456789a",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "DO_NOT_TRACK": "1",
}


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and every child of the tests would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--mutants", type=int, default=4, help="the budget of each framework's campaign; 1000 covers it all"
    )


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_INHERITED.fullmatch, list(os.environ)):
            patch.delenv(name)
        for name, value in _ISOLATED.items():
            patch.setenv(name, value)
        patch.setenv("REPLAY_HOME", str(tmp_path_factory.mktemp("replay-home")))
        patch.setenv("CLOUDSDK_CONFIG", str(tmp_path_factory.mktemp("no-gcloud")))
        yield


@pytest.fixture
def upstream():
    """The scripted model and shop, over HTTPS."""
    with Upstream() as server:
        yield server


@pytest.fixture
def plain_upstream():
    with Upstream(tls=False) as server:
        yield server


@pytest.fixture(scope="session")
def cli():
    """`cli(*arguments, cwd=, env=, input=, timeout=)` runs the real command, and returns a `Result`."""
    return commands.replay


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The same folder for every worker of one test run."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def recorded(shared_folder):
    """`recorded(agent=LIGHT, *flags, tls=True)` returns a `Recording`, made once for the whole run."""
    return partial(record_once, shared_folder / "recordings")
