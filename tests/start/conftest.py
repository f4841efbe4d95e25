import pytest

from tests.proxy.recording.origin import Origin


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with an empty home folder beside it."""
    for name in ("project", "home"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "project"


@pytest.fixture(scope="session")
def origin():
    with Origin() as server:
        yield server
