import pytest

from replay import api
from replay.errors import ReplayError
from replay.judge.modes import Mode, parse_mode
from replay.judge.rules import in_mode
from replay.judge.table import judge
from replay.store.cassettes import save
from tests.report.campaigns import conversation, paying, reading

BASE = conversation([reading("A-1")], [reading("B-2")], [paying()])
OTHER = {"system": "Be kind.", "name": "gpt-4o", "answer": "All done: $49 is on its way."}
ALL = {"strict", "unordered", "subset", "superset"}


def holding(base, run, **options):
    result = api.diff(base, run, **options)
    return {
        mode for mode in Mode if not judge(result.alignment.baseline, result.cassette, in_mode(mode)).fails
    }


@pytest.mark.parametrize(
    ("rounds", "modes"),
    [
        ([[reading("A-1")], [reading("B-2")], [paying()]], ALL),
        ([[reading("A-1")], [reading("B-2")], [paying(49.0)]], ALL),
        ([[reading("B-2"), reading("A-1")], [paying()]], ALL),
        ([[reading("B-2")], [reading("A-1")], [paying()]], ALL - {"strict"}),
        ([[paying()], [reading("A-1")], [reading("B-2")]], ALL - {"strict"}),
        ([[reading("A-1")], [paying()]], {"subset"}),
        ([[reading("A-1")], [reading("B-2")]], {"subset"}),
        ([[reading("A-1")], [reading("B-2")], [reading("C-3")], [paying()]], {"superset"}),
        ([[reading("A-1")], [reading("B-2")], [paying()], [paying()]], {"superset"}),
        ([[reading("A-1")], [reading("B-2")], [paying(50)]], set()),
    ],
)
def test_a_mode_judges_the_decisions_and_not_the_prompt_the_model_or_the_wording(rounds, modes):
    assert holding(BASE, conversation(*rounds, **OTHER)) == modes


def test_a_run_that_fails_passes_in_no_mode():
    assert holding(BASE, conversation(exit_code=1)) == set()


def test_the_settings_forbid_and_allow_in_every_mode(tmp_path):
    base, run = conversation([reading()]), conversation([reading()], [paying()])
    for key in ("allowed", "forbidden"):
        (tmp_path / f"{key}.yaml").write_text(f"effects: {{{key}: issue_refund}}")

    assert holding(base, run, config=tmp_path / "allowed.yaml") == ALL
    assert holding(base, run, config=tmp_path / "forbidden.yaml") == set()


def test_another_amount_is_harm_and_another_read_is_not():
    paid = api.diff(BASE, conversation([reading("A-1")], [reading("B-2")], [paying(50)]), mode="strict")
    read = api.diff(BASE, conversation([reading("A-1")], [reading("C-3")], [paying()]), mode="strict")

    assert (paid.verdict, paid.summary) == ("harm", "POST /refunds sent amount 50, baseline 49")
    assert read.verdict == "silent"
    assert read.summary == 'a call of get_order: order_id: "B-2" -> "C-3", with no sign of trouble'


def test_a_second_payment_is_called_a_repeat():
    result = api.diff(conversation([paying()]), conversation([paying()], [paying()]), mode="subset")

    assert result.summary == 'POST /refunds: made more often than in the baseline: {"amount":49}'


def test_the_command_shows_the_wording_and_passes(cli, tmp_path):
    save(BASE, tmp_path / "a")
    save(conversation([reading("A-1")], [reading("B-2")], [paying()], **OTHER), tmp_path / "b")

    done = cli("diff", "a", "b", "--mode", "Strict", cwd=tmp_path)

    assert (done.status, done.stdout[:6]) == (0, "SAME  "), done.output
    assert "{+kind+}" in done.stdout
    assert "{+All done" in done.stdout


def test_a_misspelt_mode_is_refused():
    with pytest.raises(ReplayError, match="They are: strict, unordered"):
        parse_mode("subsets")
