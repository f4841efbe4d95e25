from dataclasses import replace

import pytest

from replay.report.page.render import html_report
from replay.traffic.state import How, StateChange
from tests.report.campaigns import HOSTILE, STATE
from tests.support.browser import browser

ENTER, ESCAPE, RIGHT = "\ue007", "\ue00c", "\ue014"
SHOWN = ".finding > summary .badge"


@pytest.fixture(scope="module")
def chromium():
    with browser() as page:
        yield page


@pytest.fixture
def opened(chromium, tmp_path):
    def open_page(*reviews, anchor=""):
        path = tmp_path / "report.html"
        path.write_text(html_report(reviews), encoding="utf-8")
        chromium.open(path.as_uri() + anchor)
        return chromium

    yield open_page
    assert chromium.errors() == []


def press(page, keys):
    page.type(":focus" if page.run("return !!document.querySelector(':focus')") else "body", keys)


def test_a_link_opens_its_finding_with_the_spread_the_edit_and_both_timelines(opened, review):
    name = next(each.id for each in review.campaign.findings if "4949" in each.summary)
    page = opened(review, anchor=f"#{name}")

    assert page.texts(f"#{name} .steps del") == ["49", "49"]
    assert page.texts(f"#{name} .steps ins") == ["4949", "4949"]
    assert '"arguments":"49"' in page.texts(f"#{name} .edit ins")[0]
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
    assert page.texts(SHOWN) == ["HARM", "HARM", "SILENT"]
    assert page.texts(".mutants .spec") == ["json.drop@tool:get_order,path=$.total"]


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
