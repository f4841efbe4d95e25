"""What users install is whole, and agrees with what the tests ran on."""

import ast
import os
import re
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.agents import ROOT
from tests.support.commands import run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    built = run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    assert built.status == 0, built.output
    return next(folder.glob("*.whl"))


def files_under(folder):
    found = (path for path in (ROOT / folder).rglob("*") if path.is_file())
    return {path.relative_to(ROOT).as_posix() for path in found if path.suffix != ".pyc"}


def test_the_wheel_holds_every_file_that_runs_and_no_other(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    shared = f"replay_agents-{PROJECT['project']['version']}.data/data/share/replay/"

    assert names == files_under("replay") | {shared + name for name in files_under("addons")}
    assert {"replay/demo/agent.py", f"{shared}addons/record.py"} <= names
    assert any(name.startswith("replay/agent/") and name.endswith("js") for name in names)


@pytest.mark.slow
def test_the_wheels_demo_works_outside_the_checkout(wheel, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    python, replay = (Path(paths["scripts"], name) for name in ("python", "replay"))
    installed = run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    assert installed.status == 0, installed.output
    # The dependencies are borrowed. A folder added this way has its own .pth files ignored, and with
    # them the editable install of the checkout.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    origin = run(python, "-c", "import replay; print(replay.__file__)", cwd=tmp_path)
    demo = run(replay, "demo", cwd=tmp_path)

    assert Path(origin.stdout.strip()).is_relative_to(home)
    assert demo.status == 0, demo.output
    assert all(each in demo.stdout for each in ("49 -> 4949", "returns.md is whole", "failing finding"))


def pins(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def test_the_lock_holds_exact_versions_and_no_address():
    assert [line for line in pins("dev") if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line)] == []


def test_users_get_the_versions_that_the_tests_ran_on():
    runtime, dev = ({line.partition(" ")[0] for line in pins(name)} for name in ("runtime", "dev"))

    assert runtime < dev


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("runtime", PROJECT["project"]["dependencies"]), ("dev", PROJECT["dependency-groups"]["dev"])],
    ids=["runtime", "dev"],
)
def test_the_lock_is_up_to_date(name, wanted):
    versions = dict(line.partition(" ")[0].split("==") for line in pins(name))

    for requirement in (Requirement(line) for line in wanted if isinstance(line, str)):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run scripts/lock"


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_source_imports_nothing_that_only_developers_have():
    extras = [line for lines in PROJECT["project"]["optional-dependencies"].values() for line in lines]
    offered = {canonicalize_name(Requirement(line).name) for line in [*pins("runtime"), *extras]}
    # `distributed` brings Dask, and the plugin is only ever loaded by pytest.
    offered |= {"replay-agents", "dask", "pytest"}
    providers = packages_distributions()

    # replay.agent runs among the agent's packages, not ours.
    sources = (path for path in ROOT.glob("replay/**/*.py") if not path.is_relative_to(ROOT / "replay/agent"))
    imported = {name for path in sources for name in imported_packages(path)}
    missing = {
        name
        for name in imported & providers.keys()
        if offered.isdisjoint(map(canonicalize_name, providers[name]))
    }

    assert missing == set()
