"""A run's end state quotes the user's files, and so may quote their secrets."""

import pytest
from click.testing import CliRunner

import replay
from replay.cassette.redact.redactor import Redactor
from replay.cli.main import cli
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.state import How, State, StateChange

SECRET = "tr0ub4dor-and-3-horses"
PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n"
PEM += "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END PRIVATE KEY-----"


def cleaned(place, text):
    outcome = Outcome(0, state=State((StateChange(place, How.WRONG, text, text),)))
    clean = Redactor().outcome(outcome)
    (change,) = clean.state.changes
    assert change.expected == change.got and Redactor().outcome(clean) == clean
    return change.got


@pytest.mark.parametrize(
    ("place", "text", "clean"),
    [
        (".env", "A=1\nDB_PASSWORD=hunter2\r\nB=2", "A=1\nDB_PASSWORD=REDACTED-1\r\nB=2"),
        (".env", "DB_PASSWORD=p&ss (word", "DB_PASSWORD=REDACTED-1"),
        ("up.sh", "export SMTP_PASS='two words' # mail", "export SMTP_PASS='REDACTED-1' # mail"),
        ("app.ini", "user = me\npassword = hunter2", "user = me\npassword = REDACTED-1"),
        ("ci/app.yaml", '  - api_key: "abc"\n    key: name', '  - api_key: "REDACTED-1"\n    key: name'),
        ("shop.db:users", '{"id": 1, "password": "hunter2"}', '{"id": 1, "password": "REDACTED-1"}'),
        ("notes", "postgres://me:s3cr3t-pw@db/shop", "postgres://me:REDACTED-1@db/shop"),
    ],
)
def test_a_secret_goes_and_the_rest_of_its_line_stays(place, text, clean):
    assert cleaned(place, text) == clean


def test_a_key_of_several_lines_goes():
    assert "BKcw" not in cleaned("id_rsa", PEM) + cleaned(".env", f"SIGNING_KEY={PEM}")


def test_code_and_plain_settings_stay():
    text = 'password = args.password\nAPI_KEY = os.environ["API_KEY"]\nTOKEN_BUDGET=4000\nKEY_FILE=a.pem'

    assert cleaned("app.py", text) == text


def test_redact_finds_a_value_of_the_environment_in_every_text(tmp_path, monkeypatch):
    text, path = f"a {SECRET} b", str(tmp_path / "run.cassette")
    state = State((StateChange(text, How.WRONG, text, text),), (text,), (text,), (text,))
    replay.save(Cassette((), Outcome(0, state=state)), path)
    monkeypatch.setenv("SHOP_TOKEN", SECRET)

    assert "outcome: state" in CliRunner().invoke(cli, ["redact", "--check", path]).stdout
    assert CliRunner().invoke(cli, ["redact", path]).exit_code == 0
    assert repr(replay.load(path).outcome.state) == repr(state).replace(SECRET, "REDACTED-1")
