"""The page of shipped records, as a reader meets it in Chromium."""

import pytest

from amodalbench.cli.main import main
from amodalbench.report.html import tables_page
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
    assert text(browser, "article h3") == "Completion in video, by mIoU_occ"
    assert text(browser, "#table-1 h2").startswith("EoRaS's Table 1")
    for words in (
        "mIoU_occ",
        "standard",
        "orbit-simple",
        "movi-b",
        "shipped",
        "Self-Supervised Scene De-occlusion",
    ):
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


def test_each_grid_is_copied_as_it_is_on_screen(browser, page):
    browser.open(page)
    for at in range(2):  # the measured values, and then the published ones
        browser.js(f"grid = document.querySelectorAll('#table-1 .scores')[{at}]")
        numbers = browser.js("[...grid.querySelectorAll('td.number')].map(cell => cell.dataset.value)")
        for button in (0, 1):
            buttons = f"document.querySelectorAll('#table-1 .copy')[{at}].querySelectorAll('button')"
            browser.js(f"{buttons}[{button}].click()")
            copied = browser.js("navigator.clipboard.readText()")
            assert len(numbers) == 14 and all(number in copied for number in numbers if number != "–")
            assert r"\cite" not in copied
    browser.js("delete Navigator.prototype.clipboard")
    browser.click("#table-1 .copy button")
    assert browser.js("getSelection().toString()").startswith("% Needs")


def test_a_copied_row_is_one_line(browser, page):
    browser.open(page)
    browser.js("getSelection().selectAllChildren(document.querySelector('.scores tr:has(sup)'))")
    browser.js("document.execCommand('copy')")
    (line,) = browser.js("navigator.clipboard.readText()").splitlines()
    assert line.split("\t")[0] == "AISFormer"
    assert len(line.split("\t")) == browser.js(
        "document.querySelectorAll('#table-1 thead')[0].rows[1].cells.length"
    )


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


def test_no_table_of_a_comparison_is_cut_off(browser, cli, work, tmp_path):
    for method in ("vm", "convex"):
        assert cli("run", method, "orbit-simple", "--tier", "smoke")[0] == 0
    files, page = work.glob("predictions/[!.]*.json"), tmp_path / "page.html"
    assert cli("compare", "orbit-simple", *files, "--tier", "smoke", "--report", page)[0] == 0
    browser.open(page)
    hidden = browser.js("[...document.querySelectorAll('.wide')].map(it => it.scrollWidth - it.clientWidth)")
    assert hidden == [0] * 4


def test_it_sorts_by_number_and_keeps_missing_values_last(browser, work, tmp_path):
    table = fill(load_table("demo"), "mini", Store())
    for line, label, value in zip(table.lines, "bcad", [9.5, None, 10.0, 100.0], strict=True):
        line.first.label, line.first.measured = label, value
    (tmp_path / "page.html").write_text(tables_page([table]))
    browser.open(tmp_path / "page.html")
    for heading, order in [("th.number", "dabc"), ("th.number", "badc"), ("th", "abcd")]:
        browser.click(heading)
        assert (
            browser.js("[...document.querySelector('tbody').rows].map(it => it.innerText[0]).join('')")
            == order
        )
    assert not browser.problems()


def test_a_ranked_table_sorts_as_a_whole_and_gets_its_groups_back(browser, work, tmp_path):
    tables = [fill(load_table(name), "mini", Store()) for name in ("unified-completion", "eoras-3")]
    (tmp_path / "page.html").write_text(tables_page(tables))
    browser.open(tmp_path / "page.html")

    def column(table, cell):
        rows = f"[...document.querySelector('#{table} tbody').rows]"
        return browser.js(f"{rows}.map(row => row.querySelector({cell!r})?.dataset.value ?? 'heading')")

    printed = column("table-1", ".number")
    browser.click("#table-1 th.number")
    values = [float(text) for text in column("table-1", ".number") if text != "not run"]
    assert len(values) > 10 and values == sorted(values, reverse=True)
    assert "Inputs:" in browser.js("getComputedStyle(document.querySelector('tbody td'), '::after').content")
    for _ in range(2):
        browser.click("#table-1 th.number")
    assert column("table-1", ".number") == printed and "heading" in printed
    browser.click("#table-2 th")
    assert column("table-2", "td") == ["8", "16", "32", "64", "128", "256"]


def test_a_variant_links_to_its_own_definition(browser, work, tmp_path):
    (tmp_path / "page.html").write_text(
        tables_page([fill(load_table("unified-completion"), "mini", Store())])
    )
    browser.open(tmp_path / "page.html")
    browser.click('[data-value="Silhouette from RGB"] a')
    assert text(browser, "dt:target") == "Silhouette from RGB"
    assert "given no mask" in text(browser, "dt:target + dd")
    assert browser.js("[...document.links].filter(link => !document.querySelector(link.hash)).length") == 0
