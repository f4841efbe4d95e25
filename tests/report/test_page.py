import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from replay.judge.verdict import Verdict
from replay.report.coverage import coverage_of
from replay.report.meanings import MEANINGS
from replay.report.page.render import html_report
from replay.report.repeat import repeat_command
from replay.settings.schema import Settings
from replay.trace.build import build_trace
from replay.traffic.state import How, StateChange
from tests.report.campaigns import HOSTILE, STATE, conversation, reading
from tests.support.browser import browser
from tests.support.commands import REPLAY, run
from tests.support.recordings import demo_once

TAB, ENTER, CONTROL, ESCAPE, LEFT, RIGHT, DOWN = "\ue004\ue007\ue009\ue00c\ue012\ue014\ue015"
SHOWN = ".finding > summary .badge"


@pytest.fixture(scope="module")
def chromium():
    with browser() as page:
        yield page


@pytest.fixture
def opened(chromium, tmp_path):
    def open_page(*reviews, anchor="", width=1280, height=900):
        chromium.resize(width, height)
        chromium.open("about:blank")
        path = tmp_path / "report.html"
        path.write_text(html_report(reviews), encoding="utf-8")
        chromium.open(path.as_uri() + anchor)
        return chromium

    yield open_page
    assert chromium.errors() == []
    chromium.run("localStorage.clear()")


def press(page, keys):
    page.type(":focus" if page.run("return !!document.querySelector(':focus')") else "body", keys)


def id_of(review, words):
    return next(each.id for each in review.campaign.findings if words in each.summary)


def is_uncovered(page, selector):
    """Whether its corners are on the screen, with nothing over them."""
    script = """
        const node = document.querySelector(arguments[0]), box = node.getBoundingClientRect();
        const corners = [[box.left + 3, box.top + 3], [box.right - 3, box.bottom - 3]];
        return corners.every((point) => node.contains(document.elementFromPoint(...point)));
    """
    return page.run(script, selector)


def with_trials(review, *changes):
    """One trial for each dict, which holds fields of it and of its mutant."""
    campaign = review.campaign
    mutants, trials = [], []
    for number, change in enumerate(changes, 1):
        own = {name: change.pop(name) for name in ("verdict",) if name in change}
        mutants.append(replace(campaign.mutants[0], number=number, **change))
        trials.append(replace(campaign.trials[0], mutant=number, cause="none", **own))
    campaign = replace(campaign, mutants=tuple(mutants), trials=tuple(trials), findings=())
    coverage = coverage_of(campaign, review.trace, mutants)
    return replace(review, campaign=campaign, stories=(), coverage=coverage)


def test_a_link_opens_its_finding_with_the_spread_the_edit_and_both_timelines(opened, review):
    name = id_of(review, "4949")
    page = opened(review, anchor=f"#{name}")

    assert page.texts(f"#{name} .steps del") == ["49", "49"]
    assert page.texts(f"#{name} .steps ins") == ["4949", "4949"]
    assert page.texts(f"#{name} .edit ins") == ["4949"]
    page.click(f"#{name} .raw summary")
    assert '"arguments":"49"' in page.texts(f"#{name} .edit ins")[1]
    assert "amount: 49 -> 4949" in page.texts(f"#{name} .trail .effect")[0]
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_filters_narrow_the_findings_and_the_mutants(opened, review):
    page = opened(review)
    page.click(".chip[data-verdict=silent]")
    assert page.texts(SHOWN) == ["SILENT"]
    assert set(page.texts(".mutants .badge")) == {"SILENT"}

    page.type("#search", "4949")
    assert (page.texts(SHOWN), page.texts(".no-findings")) == ([], ["No finding fits the filter."])

    page.type("#search", ESCAPE)
    page.click(".heat td[data-verdict=needs_model]")
    assert page.texts(SHOWN) == []
    assert page.texts(".mutants .spec") == ["json.drop@tool:get_order,path=$.total"]
    assert is_uncovered(page, ":focus .spec")

    page.click("#chosen")
    assert page.texts(SHOWN) == ["HARM", "HARM", "SILENT"]


def test_a_tools_name_finds_every_wrong_call_of_it_and_the_counts_agree(opened, review):
    page = opened(review)
    page.type("#search", "issue_refund")
    page.click(".chip[data-verdict=harm]")

    assert sorted("4949" in each for each in page.texts(".what b")) == [False, True]
    harmful, total = review.campaign.verdicts[Verdict.HARM], len(review.campaign.trials)
    assert sum(int(each.split(" of ")[0]) for each in page.texts(".extent")) == harmful
    assert page.texts(".mutants .badge") == ["HARM"] * harmful
    assert page.texts("#filtered span") == [f"2 of 3 findings, {harmful} of {total} mutants"]
    assert page.texts(".heat td[data-verdict]:not(.out)") == ["H", "H"]


@pytest.mark.slow
def test_a_tool_is_found_also_where_the_damage_was_to_another_call(opened, review):
    campaign = review.campaign
    moved = tuple(replace(each, site="model:1") for each in campaign.mutants)
    page = opened(replace(review, campaign=replace(campaign, mutants=moved)))
    page.type("#search", "issue_refund")

    assert any("4949" in each for each in page.texts(".what b"))


def test_a_place_that_is_typed_or_clicked_is_shown_alone(opened, review):
    sites = ["model:1", "model:2", "model:12", "tool:get_order:1"]
    long = replace(
        review, trace=build_trace(conversation(*([reading(f"A-{n}")] for n in range(12))), Settings())
    )
    page = opened(with_trials(long, *({"site": each, "faults": (f"x.y@{each},n=1",)} for each in sites)))

    for typed, site in (("Model  call 1", "model:1"), ("x.y model call 12", "model:12")):
        page.type("#search", ESCAPE)
        page.type("#search", typed)
        assert page.texts(".spec") == [f"x.y@{site},n=1"]

    page.click("#clear")
    page.click(".heat th[title='tool get_order']")
    assert (page.texts(".spec"), page.texts("#chosen")) == (["x.y@tool:get_order:1,n=1"], ["tool get_order"])
    press(page, ENTER)
    assert len(page.texts(".spec")) == 4


def test_a_mutant_opens_to_its_damage_its_verdicts_meaning_and_its_command(opened, review):
    page = opened(review)
    page.click(".chip[data-verdict=needs_model]")
    page.click("#to-mutants")
    assert page.texts(".mutant dd") == []
    press(page, ENTER)

    assert "$.total" in page.texts(".damage")[0] and "@" not in page.texts(".damage")[0]
    assert page.texts(".mutant .meaning") == [MEANINGS[Verdict.NEEDS_MODEL]]
    (mutant,) = (each for each in review.campaign.mutants if each.fault == "json.drop")
    assert page.texts(".mutant .repeat") == [repeat_command(review.campaign.setup, mutant)]


CONTRASTS = """
const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
function light(colour) {
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 1, 1);
  const linear = (v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => linear(v / 255));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
return [...document.querySelectorAll(".glyph, .heat td[data-verdict], .badge")].map((node) => {
  const { color, backgroundColor } = getComputedStyle(node), ratio = light(color) / light(backgroundColor);
  return [node.textContent, Math.max(ratio, 1 / ratio)];
});
"""


def test_every_verdict_is_explained_and_has_a_legible_letter_in_both_themes(opened, review):
    page = opened(with_trials(review, *({"verdict": each, "fault": f"x.{each}"} for each in Verdict)))

    assert set(page.texts(".legend dd")) == {MEANINGS[each] for each in Verdict}
    assert len(set(page.texts(".key .glyph"))) == len(Verdict)
    for _ in ("light", "dark"):
        assert [each for each in page.run(CONTRASTS) if each[1] < 4.5] == []
        press(page, "t")


@pytest.mark.parametrize(
    "width", [740, *(pytest.param(each, marks=pytest.mark.slow) for each in (1280, 500))]
)
def test_a_linked_finding_is_in_view_and_the_keys_go_on_from_it(opened, review, width):
    _, linked, following = (each.id for each in review.campaign.findings)
    page = opened(review, anchor=f"#{linked}", width=width)

    assert is_uncovered(page, f"#{linked} .what")
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
    press(page, "j")
    assert page.run("return document.activeElement.parentNode.id") == following
    page.click(f"#{following} > summary a")
    page.wait_for_text(f"#{following}", "Repeat it")
    press(page, "k")
    assert page.run("return document.activeElement.parentNode.id") == linked


def test_a_link_to_an_absent_finding_says_so_and_one_to_a_folded_finding_leads_to_its_home(opened, review):
    story = review.stories[-1]
    story = replace(story, finding=replace(story.finding, causes=(story.finding.id, "f-0000aaaa")))
    folded = replace(review, stories=(*review.stories[:-1], story))

    page = opened(folded, anchor="#f-12345678")
    assert page.texts("#absent")[0].startswith("This report has no finding f-12345678.")
    page = opened(folded, anchor="#f-0000aaaa")
    assert (page.texts("#absent"), page.run("return document.activeElement.parentNode.id")) == (
        [],
        story.finding.id,
    )


def test_the_command_is_copied_by_keyboard(opened, review):
    story = review.stories[1]
    page = opened(review, anchor=f"#{story.finding.id}")
    for _ in range(8):
        if page.texts(":focus") != ["Copy"]:
            press(page, TAB)
    press(page, ENTER)
    page.wait_for_text(":focus", "Copied")

    page.type("#search", f"{CONTROL}v")
    assert page.run("return document.querySelector('#search').value") == story.repeat


@pytest.mark.slow
def test_with_no_clipboard_the_command_is_selected(opened, review):
    page = opened(review)
    page.run("delete Navigator.prototype.clipboard")
    page.click(".copy")

    assert page.run("return getSelection().toString()") == review.stories[0].repeat


@pytest.mark.slow
def test_the_key_and_the_focused_cell_stay_in_view_in_a_large_heat_map(opened, review):
    diagonal = ({"site": f"place {n:02}", "fault": f"x.{n:02}"} for n in range(50))
    page = opened(with_trials(review, *diagonal), width=740, height=700)
    page.type(".heat td[tabindex]", "")

    for keys in (RIGHT * 49, DOWN * 25, LEFT * 45):
        press(page, keys)
        assert is_uncovered(page, ":focus") and is_uncovered(page, ".key")
    assert page.texts(".readout") == ["x.04 at place 25: does not apply"]


def test_the_theme_is_remembered(opened, review):
    page, background = opened(review), "return getComputedStyle(document.body).backgroundColor"
    light = page.run(background)
    page.click("#theme")
    dark = page.run(background)

    assert opened(review).run(background) == dark != light


def test_the_keyboard_reaches_findings_the_heat_map_and_the_theme(opened, review):
    page, background = opened(review), "return getComputedStyle(document.body).backgroundColor"
    light = page.run(background)

    for key in ("j", "j", ENTER, "t"):
        press(page, key)
    assert page.run("return [...document.querySelectorAll('.finding')].map((f) => f.open)") == [
        True,
        True,
        False,
    ]
    assert page.run(background) != light

    page.type(".heat td[tabindex]", "")
    first = page.texts(".readout")
    press(page, RIGHT)
    assert page.texts(".readout") != first
    assert "at model call 1" in page.texts(".readout")[0]

    press(page, "/")
    assert page.run("return document.activeElement.id") == "search"


def test_hostile_text_stays_text_and_the_policy_would_stop_it_if_it_did_not(opened, hostile):
    page = opened(hostile)

    assert page.run("return [document.images.length, document.scripts.length]") == [0, 2]
    assert "</script><img src=x" in page.texts("h2")[0]
    assert "{{ 7*7 }}" in page.texts("h2")[0]
    assert "\u202e" not in page.run("return document.body.textContent")

    page.run(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    )
    assert page.run("return window.ran") is None
    assert "Content Security Policy" in page.errors()[0]


def test_ten_thousand_mutants_add_no_more_than_a_page_to_the_document(opened, review):
    campaign, numbers = review.campaign, range(1, 10_001)
    size = len(campaign.trials)
    mutants = tuple(replace(campaign.mutants[n % size], number=n, faults=(f"x.y,at={n};",)) for n in numbers)
    trials = tuple(replace(campaign.trials[n % size], mutant=n) for n in numbers)
    page = opened(replace(review, campaign=replace(campaign, mutants=mutants, trials=trials)))

    assert (page.texts(".count"), len(page.texts(".mutants .spec"))) == (["10,000 of 10,000"], 50)
    page.click(".more")
    assert len(page.texts(".mutants .spec")) == 100
    page.type("#search", "at=9876;")
    assert page.texts(".mutants .spec") == ["x.y,at=9876;"]


def test_two_cassettes_with_the_same_finding_get_links_of_their_own(opened, review):
    page = opened(review, replace(review, campaign=replace(review.campaign, id=2)))

    assert page.run("return new Set([...document.querySelectorAll('.finding')].map((f) => f.id)).size") == 6


def test_a_finding_shows_its_end_state_as_text(opened, hostile):
    story = hostile.stories[0]
    state = replace(STATE, changes=(STATE.changes[0], StateChange(HOSTILE, How.EXTRA, None, HOSTILE)))
    run = replace(story.finding.run, outcome=replace(story.finding.run.outcome, state=state))
    page = opened(replace(hostile, stories=(replace(story, finding=replace(story.finding, run=run)),)))

    assert page.texts(".place p")[0] == "shop.db:fees changed wrongly, after model call 2"
    assert page.texts(".place .expected") == ['- {"id": 1, "fee": 25}']
    assert page.texts(".place .got")[1].startswith("+ </script><img src=x")
    assert "dump.bin: larger than 64 MiB" in page.texts(".aside")[1]
    assert page.run("return document.images.length") == 0


@pytest.mark.slow
def test_each_command_on_the_page_ends_as_its_mutant_did(chromium, cli, shared_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(demo_once(shared_folder)[0], tmp_path / "work")
    monkeypatch.setenv("PATH", str(Path(REPLAY).parent), prepend=os.pathsep)
    faults = ["call.bad_json@model:2", "call.duplicate@model:2", "json.drop@tool:get_order,path=$.total"]
    options = ["--fault", *faults, "--budget", 3, "--fail-on", "crash", "--html", "r.html"]
    assert cli("test", "refund.cassette", *options, "--", "python", "agent.py", cwd=folder).status == 1
    chromium.open(folder / "r.html")
    chromium.run("document.querySelectorAll('details').forEach((each) => (each.open = true))")

    shown = list(zip(chromium.texts(".badge"), chromium.texts(".repeat"), strict=True))
    assert [verdict for verdict, _ in shown] == ["CRASH", "HARM", "CRASH", "HARM", "NEEDS_MODEL"]
    for verdict, command in set(shown):
        done = run("sh", "-c", command, cwd=folder)
        assert (done.stdout.split()[0], done.status) == (verdict, int(verdict == "CRASH"))
        assert "--fail-on crash" in done.stdout
