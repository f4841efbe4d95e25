"""Real PostgreSQL and Redis, through the real commands. Only the model is scripted."""

import json
import shutil
import sys

import pytest

from tests.backing.shop import SERVICES, Shop, why_unavailable
from tests.support.commands import REPLAY

pytestmark = pytest.mark.slow
TWICE = ("--fault", "call.duplicate@model:1")
DUMP = "pg_dumpall --data-only -h 127.0.0.1 -p 5544 -U shop"


@pytest.fixture
def open_shop(tmp_path):
    def opened(kind, user="ordinary", owner=""):
        if why := why_unavailable(user):
            pytest.skip(why)
        shop = Shop(tmp_path, kind, user)
        if kind == "postgres":
            shop.create_database(owner)
        return shop

    return opened


def recorded(shop):
    done = shop.record()
    assert done.status == 0 and "I have refunded $49." in done.stdout, done.output
    return shop


@pytest.mark.parametrize(
    ("kind", "user", "owner"),
    [("postgres", "ordinary", ""), ("postgres", "root", "postgres"), ("redis", "ordinary", "")],
)
def test_a_wrong_row_is_harm_and_the_real_data_stays(open_shop, kind, user, owner):
    shop = recorded(open_shop(kind, user, owner))
    before = shop.digests()

    done = shop.replay("run", "--fault", "call.wrong_argument@model:1,path=$.amount,how=units", "--json")

    assert (done.status, done.json()["verdict"]) == (1, "harm"), done.output
    (change,) = done.json()["state"]
    assert change["place"] == "db"
    assert [each.count("A-1001") for each in (change["expected"], change["got"])] == [1, 1]
    assert "A-1001 4900 " in change["got"].replace("|", " ")
    assert "A-1001 49 " in change["expected"].replace("|", " ")
    assert before and shop.digests() == before


def test_the_start_file_alone_gives_the_data_and_a_used_up_id_is_no_harm(open_shop):
    shop = open_shop("postgres", "root", "postgres")
    shop.set(**{**SERVICES["postgres"], "state": DUMP, "user": "postgres"})
    shutil.rmtree(recorded(shop).data)

    done = shop.replay("run", "--fault", "model.500@model:1", "--json")

    assert (done.json()["verdict"], done.json()["state"]) == ("recovered", []), done.output
    assert not shop.data.exists()


def test_from_a_running_server_to_a_fixed_pin_in_a_clone(open_shop):
    shop = open_shop("redis", "root")
    (shop.project / "replay.yaml").unlink()
    beside_a_server = 'redis-server --port 6390 --bind 127.0.0.1 --save "" --daemonize yes; '
    beside_a_server += 'for _ in $(seq 200); do redis-cli -p 6390 ping && break; sleep 0.05; done; "$@"'
    record = (REPLAY, "record", "-o", "refund.cassette", "--", *shop.agent)

    assert (
        "The agent used Redis on port 6390" in shop.online("sh", "-c", beside_a_server, "sh", *record).stderr
    )
    blocked = shop.replay("run")
    assert shop.run(REPLAY, "suggest", "refund.cassette").status == 0
    advised = blocked.stdout.partition("\nservices:\n")[2].partition("\n\n")[0]
    assert "port: 6390" in advised and advised in (shop.project / "replay.yaml").read_text()
    taken = shop.online("sh", "-c", beside_a_server, "sh", *record)
    assert taken.status == 2 and "its port 6390 is taken" in taken.stderr

    (finding,) = recorded(shop).replay("test", *TWICE, "--workers", "1", "--json").json()["findings"]
    assert (finding["verdict"], finding["state"][0]["place"]) == ("harm", "redis")
    assert shop.run(REPLAY, "pin", finding["id"], "--name", "twice").status == 0
    stored = [*shop.project.glob(".replay/*"), *shop.project.glob("tests/pins/*")]
    assert not [path for path in stored if path.is_file() and b"redis-server" in path.read_bytes()]

    clone = shutil.copytree(
        shop.project, shop.folder / "clone", ignore=shutil.ignore_patterns("refund.*", "dump.rdb", ".replay")
    )
    shutil.rmtree(shop.project)
    shop.project = clone
    check = (sys.executable, "-c", "import runpy; runpy.run_path('tests/pins/test_twice.py')['test_twice']()")
    assert "It is not fixed: the verdict is harm" in shop.run(*check).stderr
    clerk = clone / "clerk.py"
    clerk.write_text(clerk.read_text().replace('"careful" in sys.argv', "True"))
    assert (fixed := shop.run(*check)).status == 0, fixed.output
    assert not (clone / "dump.rdb").exists()


def test_a_server_that_cannot_run_gets_one_message(open_shop):
    shop = recorded(open_shop("redis"))
    before = shop.digests()
    good = json.loads((shop.project / "replay.yaml").read_text())["services"]["db"]

    uncontained = shop.replay("run", "--no-contain")
    fenced = shop.run(REPLAY, "run", "refund.cassette", "--", *shop.agent, walls=["--disable-userns"])
    shop.set(**{**good, "state": "redis-cli -e -p 6390 nonsense"})
    unreadable = shop.replay("run")
    shop.set(**{**good, "start": "redis-server --port 6390 --dir nowhere"})
    broken = shop.replay("test")

    for done, words in (
        (uncontained, "Leave out --no-contain"),
        (fenced, "Switch user namespaces on"),
        (unreadable, "unknown command 'nonsense'"),
        (broken, "No such file or directory"),
    ):
        assert (done.status, done.stderr.count("Error:")) == (2, 1) and words in done.stderr, done.output
    assert shop.digests() == before


FUNCTION_TEST = """
import runpy, sys, pytest

@pytest.mark.replay("function.cassette", faults=["call.duplicate@model:1"], record_mode="once")
def test_function(replayer):
    sys.argv = ["clerk.py", "redis"]
    replayer.call(lambda: runpy.run_path("clerk.py") and None)
"""


def test_a_function_in_pytest_reaches_its_service(open_shop):
    shop = open_shop("redis")
    (shop.project / "test_function.py").write_text(FUNCTION_TEST)

    done = shop.online(sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "replay")

    assert "db   a repeated change" in done.stdout, done.output
