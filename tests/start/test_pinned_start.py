"""A pin takes along what its run needs, and nothing private."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import replay
from replay.errors import ReplayError
from replay.pins.starts import save_with_start
from replay.store.pins import PinFiles
from replay.store.starts import entries_in
from tests.start.runs import begun, files, in_world, python, watched

pytestmark = pytest.mark.usefixtures("project")

PIN = PinFiles(Path("tests/pins"), "it")
KEY = "sk-proj-Zq81mXw0Lk29Vb7Hn4Rt6Yp3"
INSERT = python(
    "import sqlite3\nsqlite3.connect('db', isolation_level=None).execute('insert into t values (1, 2)')"
)


def pinned(script):
    said = save_with_start(watched(script)[0], PIN, ["sh"])
    entries = entries_in(PIN.start.read_bytes(), "") if PIN.start.exists() else {}
    return {path: entry.data for path, entry in entries.items()}, "\n".join(said)


def test_only_the_projects_own_files_are_copied():
    private = {".agent.history.md": "me", "run.log": "me", ".cache/x": "me", "../home/.agent/sessions": "me"}
    files(app="old", **{"read.log": "shown", ".env": "DB_PASSWORD=k8Jq2vLx91\n", "key": KEY}, **private)

    copied, said = pinned(
        f"cat read.log; for f in app read.log .env key {' '.join(private)}; do echo >> $f; done"
    )

    assert copied == {"app": b"old", "read.log": b"shown"}
    assert [line.rpartition(": ")[2] for line in said.splitlines()] == [
        "app, read.log.",
        ".env, key.",
        ".agent.history.md, .cache/x, run.log.",
        "~/.agent/sessions.",
    ]
    with pytest.raises(ReplayError, match=r"were:\n  \.env, key\n"):
        begun(replay.load(PIN.cassette))


def test_a_log_that_the_agent_listed_has_its_size_and_none_of_its_words():
    files(**{"deploy.log": "private\nwords\n"})

    copied, said = pinned("wc -lc deploy.log; echo more >> deploy.log")

    assert copied == {"deploy.log": b"       \n     \n"}
    assert said.startswith("Copied as blanks") and "Left out" not in said
    assert in_world("wc -lc deploy.log", replay.load(PIN.cassette)).split() == ["2", "14", "deploy.log"]


@pytest.mark.parametrize("earlier", [{}, {"tests__test_own": ""}])
def test_a_new_pin_does_not_show_in_a_replay_of_its_recording(earlier):
    files(app="old", **earlier)
    cassette, listed, _ = watched(look := "echo new > app; find . -path './tests*'")
    save_with_start(cassette, PIN, ["sh"])

    assert PIN.cassette.exists() and in_world(look, cassette) == listed


def test_tests_that_the_user_wrote_after_the_recording_stay_in_sight():
    files(app="old")
    cassette = watched("echo new > app")[0]
    files(tests__fixture="needed")
    save_with_start(cassette, PIN, ["sh"])

    assert in_world("ls tests", cassette) == "fixture\n"


GIT = "git -c user.name=a -c user.email=a@example.com"


def cloned_after_a_commit(options):
    """The recording and its pin, in a checkout that is on no branch, as for a pull request."""
    subprocess.run(f"git init -qb main; echo 1 > f; git add f; {GIT} commit -qm one", shell=True, check=True)
    cassette = watched(f"echo 2 > f; {GIT} commit -qam two")[0]
    save_with_start(cassette, PIN, ["sh"])
    share = f"git reset -q --hard HEAD~ && git add tests && {GIT} commit -qm pins"
    clone = f'git clone -q {options} "file://$PWD" ../clone && cd ../clone && git checkout -q --detach'
    subprocess.run(f"{share} && {clone} && git branch -qD main", shell=True, check=True)
    os.chdir("../clone")
    return cassette, replay.load(PIN.cassette)


def test_an_agent_that_commits_finds_its_branch_as_it_was_in_any_full_clone():
    look = "git status -sb -uno; git log --format=%s"
    work = f"echo 2 > f; {GIT} commit -qam two; git show --format= --name-only"

    for cassette in cloned_after_a_commit(""):
        assert in_world(f"{look}; {work}", cassette) == "## main\none\nf\n"


def test_a_shallow_clone_is_left_whole_and_named_as_a_doubt():
    for cassette in cloned_after_a_commit("--depth 1"):
        assert in_world("git log --format=%s", cassette) == "pins\n"
        assert ".git/refs/heads/main" in begun(cassette).doubt
        assert "fetch-depth: 0" in begun(cassette).doubt


@pytest.mark.parametrize(
    ("column", "row"),
    [
        ("password", ("ann", "k8Jq2vLx91")),
        ("value", ("api_key", "k8Jq2vLx91")),
        ("note", ("ann", KEY)),
        ("state", ("ann", b"\xd9\x30" + KEY.encode())),
    ],
)
def test_a_database_that_holds_a_secret_is_left_out(column, row):
    with closing(sqlite3.connect("db", isolation_level=None)) as db:
        db.executescript(f"pragma journal_mode=wal; create table t(name, {column})")
        db.execute("insert into t values (?, ?)", row)

        copied, said = pinned(INSERT)

    assert copied == {} and "holding a secret" in said


def test_a_database_is_copied_as_one_file_without_its_deleted_rows():
    with closing(sqlite3.connect("db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode=wal; pragma secure_delete=off; create table t(a, b)")
        db.executescript(f"insert into t values ('{KEY}', 0), ('kept', 0); delete from t where a != 'kept'")

        copied, _ = pinned(INSERT)

    assert list(copied) == ["db"] and KEY.encode() not in copied["db"]
    rows = python("import sqlite3\nprint(sqlite3.connect('db').execute('select rowid, a from t').fetchall())")
    assert in_world(rows, replay.load(PIN.cassette)) == "[(2, 'kept')]\n"


def test_a_pinned_finding_works_in_a_clone_at_another_path(project, origin, monkeypatch):
    pay = f'curl -sSf -d "$(cat due) $(ls) $PWD" {origin.url}/echo'
    files(due="49", **{"agent.sh": f"{pay} || {pay}; printf 0 > due"})
    command = ["sh", "agent.sh"]
    replay.record(command, "a.cassette")
    (finding,) = replay.run_campaign("a.cassette", command, ["http.reset,how=head"], workers=1).findings
    said = []
    replay.pin(finding.id, name="it", tell=said.append)
    assert said == ["Copied into tests/pins/it.start, as they were before the recording: due."]

    clone = shutil.copytree(
        project, project.with_name("clone"), ignore=shutil.ignore_patterns("a.*", ".replay")
    )
    monkeypatch.chdir(clone)
    shutil.rmtree(project)

    with pytest.raises(AssertionError, match="the verdict is harm"):
        replay.check_pin(PIN.pin, command)
    files(**{"agent.sh": f"{pay} || {{ echo 'Error: not paid' >&2; exit 1; }}; printf 0 > due"})
    # The payment went through before the reset, and `due` is never cleared.
    assert replay.check_pin(PIN.pin, command).verdict == "partial"
    assert not os.path.exists(project)
