"""The page of shipped records, as a reader meets it in Chromium."""

import pytest

from amodalbench.cli.main import main
from amodalbench.report.html import table_page
from amodalbench.store.record import Store
from amodalbench.tables.cells import fill
from amodalbench.tables.spec import load_table

pytestmark = pytest.mark.slow
WIDTHS = [1280, 360]
FIRST = ["--dataset", "orbit-simple"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMODALBENCH_WORK", str(folder))
        assert main(["report", "eoras-1", "demo", *FIRST]) == 0
    return folder / "report.html"


def text(browser, selector):
    return browser.js(f"document.querySelector({selector!r}).innerText")


def test_it_opens_with_the_leader_and_defines_its_words(browser, page):
    browser.open(page)
    assert browser.box("article")["bottom"] < 900
    for words in ("generated scenes", " leads with ", "given ", " noise ", "seeds and the test items"):
        assert words in text(browser, "article")
    assert text(browser, "#table-1-1").endswith("generated scenes 3 seeds")
    for words in ("mIoU_occ", "standard", "orbit-simple", "movi-b", "Self-Supervised Scene De-occlusion"):
        assert words in text(browser, "#definitions")
    assert browser.js("[...document.links].filter(link => !document.querySelector(link.hash)).length") == 0
    assert not browser.problems()


@pytest.mark.parametrize("width", WIDTHS)
def test_the_navigation_reaches_each_part_from_anywhere(browser, page, width):
    browser.open(page, width)
    assert browser.js("document.documentElement.scrollWidth") <= width
    for target in ("#definitions", "#table-2", "#gallery", "#table-1"):
        if "table" in target:
            browser.click("nav summary")
            assert text(browser, f"nav [href='{target}']") == text(browser, f"{target} h2")
        browser.click(f"nav [href='{target}']")
        bar = browser.box("nav")
        assert bar["top"] == 0 < bar["bottom"] <= browser.box(target)["top"] < 100
        assert not browser.js("document.querySelector('nav details').open")


def test_a_table_is_copied_as_the_command_prints_it(browser, page, cli, work):
    browser.open(page)
    for at, format_ in enumerate(["latex", "md", "csv"], 1):
        browser.click(f"#table-1 .copy button:nth-of-type({at})")
        assert (
            browser.js("navigator.clipboard.readText()")
            == cli("table", "eoras-1", *FIRST, "--format", format_)[1]
        )
    browser.js("delete Navigator.prototype.clipboard")
    browser.click("#table-1 .copy button")
    assert browser.js("getSelection().toString()").startswith("% Needs")


def test_a_copied_row_is_one_line(browser, page):
    browser.open(page)
    browser.js("getSelection().selectAllChildren(document.querySelector('.scores tr:has(sup)'))")
    browser.js("document.execCommand('copy')")
    (line,) = browser.js("navigator.clipboard.readText()").splitlines()
    assert line.split("\t")[0] == "SaVos-sup."
    assert len(line.split("\t")) == browser.js("document.querySelector('.scores tr').cells.length")


def test_a_phone_shows_scores_and_keeps_the_method_in_view(browser, page):
    browser.open(page, 360)
    method = browser.box(".scores tbody td")
    assert (
        method["right"] - 1
        <= browser.box(".scores td.number")["left"]
        < browser.box(".scores td.number")["right"]
        < 360
    )
    # A number that is cut would pass for a whole one.
    assert browser.box(".scores td.number + .number")["right"] <= browser.box(".wide")["right"] + 1
    assert browser.js(
        "document.querySelector('.wide').scrollLeft += 999; document.querySelector('.wide').scrollLeft"
    )
    assert browser.box(".scores tbody td") == method
    assert 0 < method["left"] < method["right"] < 180


@pytest.mark.parametrize("width", WIDTHS)
def test_charts_fit_the_window_without_shrinking_much(browser, page, width):
    browser.open(page, width)
    box = browser.box(".charts")
    assert 0 < box["left"] < box["right"] < width
    assert box["right"] - box["left"] > 0.75 * browser.js("document.querySelector('.charts').naturalWidth")


def test_training_curves_fit_a_phone(browser, cli, work):
    (folder := work / "training" / f"mine-{'0' * 16}").mkdir(parents=True)
    (folder / "curve.jsonl").write_text('{"step": 1, "train/lr": 0.1, "train/loss": 2.0}\n')
    assert cli("report", "--tier", "smoke", "--row", "vm")[0] == 0
    browser.open(work / "report.html", 360)
    box = browser.box("#curves img")
    assert 0 < box["left"] < box["right"] < 360
    assert box["right"] - box["left"] > 0.75 * browser.js(
        "document.querySelector('#curves img').naturalWidth"
    )


def test_it_sorts_by_number_and_keeps_missing_values_last(browser, work, tmp_path):
    table = fill(load_table("demo"), "mini", Store())
    for line, label, value in zip(table.lines, "bcad", [9.5, None, 10.0, 100.0], strict=True):
        line.first.label, line.first.measured = label, value
    (tmp_path / "page.html").write_text(table_page(table))
    browser.open(tmp_path / "page.html")
    for heading, order in [("th.number", "dabc"), ("th.number", "badc"), ("th", "abcd")]:
        browser.click(heading)
        assert (
            browser.js("[...document.querySelector('tbody').rows].map(it => it.innerText[0]).join('')")
            == order
        )
    assert not browser.problems()
