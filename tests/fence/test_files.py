"""Inside the fence, files behave as on the real disk, and the real disk stays as it was."""

import shlex
import shutil
from pathlib import Path

import pytest

from replay.traffic.state import Beginning, Entry, Type
from tests.fence.box import USERS, Box


def python(code):
    return f"$PY -SBc {shlex.quote(code)}"


GIT = "export GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@example.test,DATE=2020-01-01T00:00Z}; "
EVERYDAY = [
    "echo more >> a; cat a to-a; rm d/a; mv a b; ls . d",
    "mkdir n; cd n; pwd -P; echo 1 > x; cat ../a; cd ..; realpath n/x",
    "printf '#!/bin/sh -e\\necho $0 $1\\n' > s; chmod +x s; ./s one; cp /bin/echo echo; ./echo two",
    "ln -s /bin/sh shell; printf '#!%s/shell\\necho $0\\n' $PWD > s; chmod +x s; ./s",
    "cd d/e; mv ../../d ../../moved; pwd -P; cat b; echo new > c; ls ..",
    "mkdir -p d/1/2/3/4/5/6/7; touch d/e/{1..300}; rm -r d; mkdir d; find . | sort",
    "echo z >> to-a; echo q > to-d/a; ln a hard; echo y >> hard; cat a d/a",
    "mkdir x; tar cf - d to-a | tar xf - -C x; cp -a d copy; sed -i s/real/new/ a; find . | sort",
    "touch -d 2001-01-01 a d; chmod 700 a d; truncate -s 2 e/b; stat -c '%y %a' a d",
    "chmod 444 a; echo no >> a; chmod 555 d; touch d/no; rm d/a; chmod 755 d; ls d",
    "mkfifo pipe; echo through > pipe & cat pipe; rm pipe; cat <(echo 1) > /dev/stdout; echo 2 > /dev/null",
    "exec 3< a; chmod 600 /dev/fd/3; echo more >> /proc/self/fd/3; readlink /dev/fd/3; cat a",
    "exec 3< x:*; chmod 600 /dev/fd/3; " + python("import os; os.utime(3, (1, 1))"),
    GIT + "git init -qb main; git add .; git commit -qm one; git mv d f; git status -s; git log; rm -rf .git",
    python(
        "import os; fd = os.open('a', os.O_RDONLY); os.fchmod(fd, 0o600); os.utime(fd, (1, 1));"
        "os.fchown(fd, -1, os.getgid()); print(os.stat('a').st_mtime)"
    ),
    python("import os; os.setxattr(os.open('a', 0), 'user.x', b'1'); print(os.getxattr('a', 'user.x'))"),
    python(
        "import sqlite3; one, two = sqlite3.connect('db'), sqlite3.connect('db');"
        "one.executescript('pragma journal_mode=wal; create table t(a); insert into t values (1)');"
        "print(two.execute('select * from t').fetchall())"
    )
    + "; rm db*",
    python(
        "import multiprocessing, pty, tempfile; pty.openpty(); tempfile.TemporaryFile(dir='.');"
        "open('late.py', 'w').write('print(__file__)'); import late;"
        "print(multiprocessing.Pool(1).map(abs, [-1]))"
    ),
    "sleep 9 & kill -STOP $!; kill -CONT $!; kill $!; wait $!; echo $?; timeout 0.1 sleep 9; echo $?",
]
NODE = (
    "node -e \"fs.mkdirSync('q', {recursive: true}); fs.writeFileSync('q/m.js', 'console.log(__filename)');"
    "require('./q/m.js'); fs.promises.cp('d', 'q/d', {recursive: true})"
    ".then(() => fs.promises.readdir('q')).then(console.log)\""
)


def assert_alike(box, scripts):
    for script, (real, fenced, leaked) in zip(scripts, box.call("both_ways", scripts), strict=True):
        assert fenced == real, script
        assert not leaked, script


@pytest.mark.parametrize("user", USERS)
def test_everyday_programs_print_and_leave_what_they_do_on_the_real_disk(tmp_path, user):
    assert_alike(Box(tmp_path, user), EVERYDAY + [NODE] * bool(shutil.which("node")))


def shuffles(seeds):
    return [f"$PY -SB {Path(__file__).with_name('shuffle.py')} {seed}" for seed in seeds]


def test_so_does_random_work(tmp_path):
    assert_alike(Box(tmp_path), shuffles((0, 1, 2, 37, 51)))


def test_a_run_finds_no_trace_of_the_one_before_it(tmp_path):
    places = "new ~/new /tmp/new /dev/shm/new"
    scripts = [f"touch {places} && rm a && echo done", f"cat a; ls {places} /tmp/replay-fence-*"]

    ((first, _), (second, _)), leaked = Box(tmp_path).call("in_turn", scripts)

    assert (first.stdout, second.stdout, leaked) == (b"done\n", b"real a\n", False)


def test_every_run_begins_where_the_recording_did_and_at_its_path(tmp_path):
    box = Box(tmp_path)
    entries = (
        Entry(f"{box.project}/a", Type.FILE, b"as it was\n", 0o640, 10**9),
        Entry(f"{box.project}/d", Type.ABSENT),
        Entry(f"{box.project}/gone/since", Type.FILE, b"back\n", 0o644),
        Entry(f"{box.project}/out", Type.LINK, bytes(box.home)),
        Entry(f"{box.project}/out/planted", Type.FILE, b"x", 0o644),
    )
    script = "/bin/pwd -P; cat a /old/place/gone/since; stat -c '%a %Y' a; echo * ~/*; rm -r /old/place/*"

    results, leaked = box.call("in_turn", [script] * 2, Beginning(entries, "/old/place"))

    expected = f"/old/place\nas it was\nback\n640 1\na e gone out to-a to-d x:[1] (deleted) {box.home}/*\n"
    assert [(each.stdout.decode(), each.stderr) for each, _ in results] == [(expected, b"")] * 2
    assert not leaked


def test_a_run_that_fills_its_room_costs_only_itself(tmp_path):
    flood = "for i in {1..64}; do head -c 1M /dev/zero > $i; done; sleep 60"
    unnamed = "exec > big; rm big; head -c 64M /dev/zero; sleep 60"

    results, _ = Box(tmp_path).call("in_turn", [flood, unnamed, "head -c 1M /dev/zero > small"], None, "4")

    assert [(outcome.exit_code, is_full) for outcome, is_full in results] == [
        (-9, True),
        (-9, True),
        (0, False),
    ]


@pytest.mark.parametrize("kills_fence", [False, True])
def test_kill_9_leaves_no_process_and_no_folder(tmp_path, kills_fence):
    assert Box(tmp_path).call("after_kill", kills_fence) == (True, True, True)
