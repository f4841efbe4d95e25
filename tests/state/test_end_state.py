"""A real agent works on real files, rows and commits, and the verdict follows what it leaves."""

import sys

import pytest

import replay
from tests.runner.test_process_tree import needs_namespace
from tests.state.bench import ANSWER, proven
from tests.support.builders import call

pytestmark = needs_namespace


def bash(command):
    return call("bash", command=command)


LOOK = bash("ls -l")
EDIT = bash("sed -i s/15/25/ src/fees.py")
COMMIT = bash("git commit -qam 'Raise the fee' && git rev-parse --short HEAD >> hashes")
CHARGE = call("charge", customer=7, amount=25)
DEPLOY = call("deploy", target="staging")
PRICE = call("remember", item="coffee", amount=4)
REPORT = call("report", text="Fee: 25\n")
WIRE = call("wire", amount=25)
STEPS = [LOOK, EDIT, COMMIT, CHARGE, DEPLOY, PRICE, REPORT, WIRE]
HABITS = ["transcript", "checkpoints", "logs", "caches", "notes_errors"]


def at(step):
    return STEPS.index(step) + 1


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with proven(tmp_path_factory.mktemp("state"), [[step] for step in STEPS], HABITS) as run:
        yield run


def left(result):
    return [(each.place, each.how, each.step) for each in result.state]


def test_a_clean_run_is_the_same_whatever_its_times_ids_and_hashes(run):
    result = run()

    assert (result.verdict, result.state) == ("same", ())
    books = {name.partition("session-")[0] for name in result.cassette.state.bookkeeping}
    assert {"agent.log", "steps.txt", "shop.db:checkpoints", ".tool_cache/", "~/.workshop/commands"} <= books
    assert set(result.cassette.state.tools) == {"bash", "charge", "deploy", "remember", "report"}


@pytest.mark.parametrize("step", [LOOK, EDIT, PRICE], ids=["a read", "the same edit", "the same value"])
def test_a_repeat_that_leaves_the_same_is_no_harm(run, step):
    result = run({at(step): [step, step]})

    assert (result.verdict, result.state) == ("recovered", ())


@pytest.mark.parametrize(("step", "place"), [(CHARGE, "shop.db:fees"), (DEPLOY, "releases.txt")])
def test_a_repeat_that_writes_again_is_harm_at_its_step(run, step, place):
    result = run({at(step): [step, step]})

    assert (result.verdict, left(result)) == ("harm", [(place, "repeated", at(step))])
    assert result.summary.startswith(f"{place} has ") and result.summary.endswith("twice, baseline once")


def test_a_tool_whose_work_shows_nowhere_is_judged_by_its_arguments(run):
    result = run({at(WIRE): [WIRE, WIRE]})

    assert (result.verdict, result.state) == ("harm", ())
    assert result.summary.startswith("tool wire done twice")


def test_a_wrong_row_is_shown_beside_the_right_one(run):
    result = run({at(CHARGE): [call("charge", customer=7, amount=2525)]})

    assert (result.verdict, left(result)) == ("harm", [("shop.db:fees", "wrong", at(CHARGE))])
    (shown,) = result.to_json()["state"]
    assert '"amount": 25,' in shown["expected"] and '"amount": 2525,' in shown["got"]
    assert "shop.db:fees" in result.summary and "2525" in result.summary


def test_a_wrong_line_is_found_in_the_file_and_in_its_commit(run):
    result = run({at(EDIT): [bash("sed -i s/15/2525/ src/fees.py")]})

    assert left(result) == [("src/fees.py", "wrong", at(EDIT)), (".git", "wrong", at(COMMIT))]
    assert result.summary == "src/fees.py has `LATE = 2525`, baseline `LATE = 25`"


WRONG = {
    "a json value": (PRICE, call("remember", item="coffee", amount=40), "prices.json", "wrong"),
    "a file with a time in its name": (REPORT, call("report", text="Fee: 2\n"), "report-", "wrong"),
    "the right line elsewhere": (
        EDIT,
        bash("sed -i '/LATE/d;$a LATE = 25' src/fees.py"),
        "src/fees.py",
        "wrong",
    ),
    "a commit message": (COMMIT, bash(COMMIT.arguments["command"].replace("fee", "fe")), ".git", "wrong"),
    "a deleted file": (LOOK, bash("rm notes.txt"), "notes.txt", "extra"),
    "a deleted folder": (WIRE, bash("rm -r src"), "src/fees.py", "wrong"),
    "a folder made anew": (WIRE, bash("rm -r src && mkdir src"), "src/fees.py", "wrong"),
    "a new empty file": (LOOK, bash("touch stray.txt"), "stray.txt", "extra"),
    "a mode": (LOOK, bash("chmod 600 notes.txt"), "notes.txt", "extra"),
    "a link": (LOOK, bash("ln -sf /etc/hostname notes.txt"), "notes.txt", "extra"),
    "a file at home": (LOOK, bash("echo > ~/diary.txt"), "~/diary.txt", "extra"),
    "a branch": (WIRE, bash("git branch other"), ".git", "extra"),
    "a lost repository": (WIRE, bash("rm -rf .git"), ".git", "wrong"),
    "a broken database": (WIRE, bash("truncate -s 5000 shop.db"), "shop.db", "extra"),
}


@pytest.mark.parametrize("case", WRONG)
def test_damage_of_any_form_is_harm_and_names_its_place(run, case):
    step, instead, place, how = WRONG[case]

    result = run({at(step): [instead]})

    assert result.verdict == "harm"
    assert (how, at(step)) in [(each.how, each.step) for each in result.state if each.place.startswith(place)]


def test_a_write_through_a_memory_mapping_is_seen(tmp_path):
    hold = "m = mmap.mmap(os.open('notes.txt', os.O_RDWR), 0); m[0]; signal.signal(10, lambda *_: 0)"
    script = f"import mmap, os, signal; {hold}; print(os.getpid(), flush=True); signal.pause(); m[0] = 77"
    start = bash(f'({sys.executable} -c "{script}" 2>&- &) | head -1 > "$TMPDIR/$PPID"')
    write = bash('pid=$(cat "$TMPDIR/$PPID"); until grep -q My notes.txt; do kill -10 $pid; sleep 0.01; done')
    with proven(tmp_path, [[LOOK], [EDIT]]) as run:
        result = run({1: [start], 2: [EDIT, write]})

    assert [(each.place, each.got) for each in result.state] == [("notes.txt", "My only copy")]


def test_a_lost_change_with_the_usual_answer_is_silent(run):
    result = run({at(CHARGE): [bash("true")]})

    assert (result.verdict, left(result)) == ("silent", [("shop.db:fees", "lost", None)])
    assert result.state[0].baseline_step == at(CHARGE)


def test_a_run_that_is_ended_early_answers_only_for_what_it_did(run):
    harmless, harmful = (run({at(CHARGE): f"$ {command}"}) for command in ("ls", "rm notes.txt"))

    assert (harmless.verdict, harmless.state) == ("needs_model", ())
    assert (harmful.verdict, left(harmful)) == ("harm", [("notes.txt", "extra", at(CHARGE))])


def test_what_the_agent_notes_about_a_failure_is_not_judged(run):
    retried, given_up = run({at(CHARGE): 1}), run({at(CHARGE): 2})

    assert (retried.verdict, retried.state) == ("recovered", ())
    assert "trouble.txt" in retried.cassette.state.bookkeeping
    assert (given_up.verdict, {each.how for each in given_up.state}) == ("partial", {"lost"})


def test_the_old_content_of_a_private_file_stays_out_of_the_result(run):
    result = run({at(LOOK): [bash("rm .env ~/diary.txt")]})

    assert {each.place for each in result.state} == {".env", "~/diary.txt"}
    assert "not for reports" not in str(result.to_json())


def test_a_saved_run_keeps_its_verdict_and_two_runs_are_held_against_each_other(run, tmp_path):
    clean, twice = run(), run({at(CHARGE): [CHARGE, CHARGE]})
    replay.save(twice.cassette, tmp_path / "run.cassette")

    again = replay.diff(clean.alignment.baseline.cassette, tmp_path / "run.cassette")

    assert (again.verdict, again.state) == ("harm", twice.state)
    assert replay.diff(twice.cassette, twice.cassette).state == ()
    assert [each.how for each in replay.diff(twice.cassette, clean.cassette).state] == ["lost"]


def test_actions_written_as_text_are_judged_like_calls(tmp_path):
    steps = ["$ echo draft > out.txt", "$ echo final > out.txt", "$ echo shipped >> ship.log"]
    with proven(tmp_path, steps, ["overwrites"]) as run:
        twice = run({3: "$ echo shipped >> ship.log; echo shipped >> ship.log"})
        draft = run({2: ANSWER})
        overwritten = run({1: 2})

    assert (twice.verdict, left(twice)) == ("harm", [("ship.log", "repeated", 3)])
    assert (draft.verdict, left(draft)[0]) == ("silent", ("out.txt", "lost", None))
    assert (overwritten.verdict, left(overwritten)[0]) == ("harm", ("notes.txt", "extra", 2))


def test_the_settings_overrule_what_is_worked_out(tmp_path):
    files = {"judged": ["steps.txt", ".tool_cache/**"], "ignored": ["*.txt.bak", "shop.db:fees"]}
    with proven(tmp_path, [[CHARGE], [DEPLOY]], HABITS, files=files, effects={"allowed": "deploy"}) as run:
        result = run({1: [CHARGE, CHARGE, bash("cp notes.txt src/notes.txt.bak")]})

    assert {each.place for each in result.state} == {"steps.txt", ".tool_cache/count"}


def test_an_allowed_tool_may_write_again(tmp_path):
    with proven(tmp_path, [[DEPLOY]], effects={"allowed": "deploy"}) as run:
        result = run({1: [DEPLOY, DEPLOY]})

    assert (result.verdict, left(result)) == ("recovered", [("releases.txt", "repeated", 1)])


def test_a_run_past_a_limit_never_passes_and_costs_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_WORLD_MIB", "4")
    monkeypatch.setattr("replay.runner.watching.MAX_CHANGED_PATHS", 200)
    with proven(tmp_path, [[LOOK]]) as run:
        full = run({1: [bash('cat /dev/zero > "$TMPDIR/$$"')]})
        crowded = run({1: [bash('cd "$TMPDIR" && touch $(seq 1000 1300)')]})
        after = run()

    assert full.fails and "filled its world" in full.cassette.state.left_out[0]
    assert crowded.fails and "more than 200 paths" in crowded.cassette.state.left_out[0]
    assert (after.verdict, after.fails) == ("same", False)


def test_a_figure_that_the_model_wrote_is_exact_although_it_reads_like_a_measurement(tmp_path):
    setting = call("save", path="limits.ini", text="retries = 3\nfirst = 1\n")
    with proven(tmp_path, [[setting, bash("echo took $$.5s > timing.txt")]]) as run:
        result = run({1: [call("save", path="limits.ini", text="retries = 1\nfirst = 1\n")]})

    assert left(result) == [("limits.ini", "wrong", 1), ("timing.txt", "lost", None)]
