"""Whatever a recording does to files, a replay finds them as they were."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from replay.errors import ReplayError
from replay.runner import keeping
from tests.start.runs import LISTING, begun, changed, files, in_world, python, watched

pytestmark = pytest.mark.usefixtures("project")

WAYS = {
    "append": "echo more >> f",
    "replace": "echo new > t; mv t f",
    "through a link": "echo new > link; echo new > dirlink/g; echo new > dangling",
    "through a descriptor": "exec 7< f; echo new > /dev/fd/7; cd d; echo new > /proc/self/cwd/g",
    "through a hard link": "ln f other; echo more >> other",
    "modes": "chmod 600 f; chmod 700 d; " + python("os.fchmod(os.open('d/g', os.O_RDONLY), 0o400)"),
    "truncate": python("os.truncate('f', 1)"),
    "remove a tree": "rm -r d link",
    "rename a tree": "mv d moved; mkdir d; echo new > d/new; echo new > moved/g",
    "a link for a folder": "cp -r d copy; rm -r d; ln -s copy d",
    "a folder for a file": "rm f; mkdir -p f/in/side",
    "in a thread": python(
        "import threading\nfd = os.open('d', os.O_RDONLY)\n"
        "threading.Thread(target=lambda: os.rename('g', 'e/../h', src_dir_fd=fd, dst_dir_fd=fd)).start()"
    ),
    "sockets and pipes": "mkfifo p; " + python("import socket\nsocket.socket(socket.AF_UNIX).bind('s')"),
    "odd names": r"""echo > "$(printf 'a\nb\377')"; mkdir '~'; echo > '~/x'""",
    "node": """UV_USE_IO_URING=1 node -e 'fs.writeFile("f", "x", () => fs.promises.rename("d", "z"))'""",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_real_and_a_replay_begins_before_it(way):
    if way == "node" and not shutil.which("node"):
        pytest.skip("needs Node")
    files(f="one", d__g="two", d__e__h="three")
    for name, target in {"link": "f", "dirlink": os.path.abspath("d"), "dangling": "nowhere"}.items():
        os.symlink(target, name)

    cassette, before, notes = watched(f"{LISTING}; {WAYS[way]}")

    after = subprocess.run(["sh", "-c", f"{LISTING}"], capture_output=True).stdout
    assert notes == []
    assert [line for line in os.fsdecode(after).split("\n") if "a.start" not in line] != before.split("\n")
    assert in_world(LISTING, cassette) == before


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_changes_is_undone(seed):
    rng = Random(seed)
    files(a__a__a="1", a__b="2", b__a="3", b__c__b="4", c="5")
    forms = [
        "echo x >> A",
        "rm -r A",
        "mv -T A B",
        "mv -T A B",
        "mkdir -p A",
        "ln -s B A",
        "rmdir A",
        "cp -r A B",
    ]

    def path():
        return "/".join(rng.choices("abc", k=rng.choice([1, 1, 2, 2, 3])))

    steps = [rng.choice(forms).replace("A", path()).replace("B", path()) for _ in range(30)]
    cassette, before, _ = watched(f"{LISTING}; set +e; {'; '.join(steps)}; true")

    assert in_world(LISTING, cassette) == before


def test_a_file_gets_its_time_back_and_one_that_was_left_alone_is_read_as_it_is_now():
    files(f="old", code="old")
    os.utime("f", ns=(0, 1_234_567_890_123_456_789))
    cassette, _, _ = watched("echo new > f; echo > ~/log")
    files(code="fixed")

    assert in_world("stat -c %.9Y f; cat code; ls ~", cassette) == "1234567890.123456789\nfixed"
    assert changed(cassette) == {"f": "file", "~/log": "absent"}
    assert Path("a.start").stat().st_mode & 0o777 == 0o600


def test_what_ends_as_it_began_is_not_kept():
    files(f="same", d__g="same")
    os.mkdir("__pycache__")
    script = "printf same > f; : >> d/g; mv d e; mv e d; rm $(mktemp); tee __pycache__/a /dev/stdout < f"

    assert changed(watched(script)[0]) == {}
    assert not Path("a.start").exists()


def test_new_bytecode_stays_for_libraries_and_does_not_show_in_the_project():
    os.makedirs(".venv/site-packages")

    cassette, _, _ = watched("for d in . ~ .venv/site-packages; do mkdir $d/__pycache__; done")

    assert changed(cassette) == {"__pycache__": "absent"}


def test_later_commits_do_not_break_the_repository_that_a_replay_sees():
    git = "git -c user.name=a -c user.email=a@example.com"
    subprocess.run(f"git init -q; echo 1 > f; git add f; {git} commit -qm one", shell=True, check=True)
    cassette, _, _ = watched(f"echo 2 > f; {git} commit -qam two")
    subprocess.run(f"echo 3 > f; {git} commit -qam three; git gc -q", shell=True, check=True)

    assert [path for path in changed(cassette) if "objects" in path] == []
    assert in_world("git log --format=%s; git status -s -uno; cat f", cassette) == "one\n1\n"


def sql(statement):
    connect = "import sqlite3\ndb = sqlite3.connect('db', isolation_level=None)"
    return python(f"{connect}\nprint(db.execute({statement!r}).fetchall())")


@pytest.mark.parametrize(("journal", "is_closed_later"), [("wal", False), ("wal", True), ("persist", False)])
def test_a_database_that_the_user_holds_open_comes_back_whole(journal, is_closed_later):
    with closing(sqlite3.connect("db", isolation_level=None)) as db:
        db.executescript(f"pragma journal_mode={journal}; create table t(n); insert into t values (1)")
        cassette, _, _ = watched(sql("insert into t values (2)"))
        db.execute("insert into t values (3)")
        assert db.execute("select * from t").fetchall() == [(1,), (2,), (3,)]
        if is_closed_later:
            db.close()

        assert (
            in_world(f"{sql('select * from t')}; {sql('pragma integrity_check')}", cassette)
            == "[(1,)]\n[('ok',)]\n"
        )


def test_a_database_that_was_only_read_is_not_kept():
    with closing(sqlite3.connect("db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode=wal; create table t(n)")

        assert changed(watched(sql("select * from t"))[0]) == {}


@pytest.mark.parametrize("limit", ["MAX_START_FILE_BYTES", "MAX_START_BYTES"])
def test_a_file_past_a_limit_is_named_and_stops_a_replay_until_it_is_put_back(monkeypatch, limit):
    monkeypatch.setattr(keeping, limit, 10)
    files(small="1", large="x" * 11)

    cassette, _, (note,) = watched("echo new > small; echo new > large")

    assert "past the limit" in note and ": large." in note
    with pytest.raises(ReplayError, match=r"no longer as they were:\n  large\n"):
        begun(cassette)
    files(large="x" * 11)
    assert in_world("cat small", cassette) == "1"


def test_too_many_paths_stop_a_replay_but_a_new_folder_counts_once(monkeypatch):
    monkeypatch.setattr(keeping, "MAX_START_PATHS", 3)
    assert changed(watched("mkdir d; touch d/1 d/2 d/3 d/4")[0]) == {"d": "absent"}

    cassette, _, (note,) = watched("touch 1 2 3 4")

    assert "from 4 on none was kept" in note
    with pytest.raises(ReplayError, match="from 4 on none was kept"):
        begun(cassette)


def test_a_name_that_holds_a_secret_is_not_written_down():
    cassette, _, (note,) = watched('touch "$OPENAI_API_KEY.json" plain')

    assert changed(cassette) == {"plain": "absent"}
    assert "holds a secret" in note and os.environ["OPENAI_API_KEY"] not in note
