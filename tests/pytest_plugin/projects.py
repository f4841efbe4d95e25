"""Runs a real pytest on a project of its own."""

import shutil
import sys
from xml.etree import ElementTree

import pytest

from tests.support.commands import run
from tests.support.library import LIBRARY, ROOT

# By its entry point, and without the other plugins that happen to be installed.
ALONE = ("--disable-plugin-autoload", "-p", "replay")
AGENTS = """
import asyncio, os, subprocess, sys, threading, urllib.request
import pytest, replay
import agent, careful_agent
from bare_chat import conversation, converse, next_request, opening

URL, TASK = os.environ["SHOP"], "Please refund order A-1001."
RESET, CUT = "http.reset@tool:issue_refund,how=head", "stream.truncate@model:last,part=text"
mark = pytest.mark.replay
"""


def outcomes(*arguments, **env):
    # Not by Replay's own word, or a fault in making worlds would skip these tests.
    if not shutil.which("unshare") or run("unshare", "--map-current-user", "--mount", "--net", "true").status:
        pytest.skip("without namespaces, no function can be contained")
    return all_outcomes(*arguments, **env)


def all_outcomes(folder, tests, upstream, *options, launcher=(), **env):
    """Each case's message of failure; empty if it passed."""
    for name in ("replay/demo/agent.py", "replay/demo/careful_agent.py"):
        shutil.copy(ROOT / name, folder)
    shutil.copy(LIBRARY["refund"].cassette, folder)
    (folder / "test_agent.py").write_text(AGENTS + tests)
    env |= {"SHOP": upstream.url, "CA": upstream.ca, "PYTHONPATH": ROOT / "tests/agents"}
    options = [*ALONE, "--strict-markers", "--junitxml=out.xml", *options]
    done = run(*launcher, sys.executable, "-m", "pytest", *options, cwd=folder, env=env)
    assert done.status in (0, 1), done.output
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return {case.get("name"): "".join(case.itertext()) for case in cases}
