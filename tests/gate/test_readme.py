"""The README's figures are those of the committed records, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

import amodalbench
from amodalbench.data.cards import cards
from amodalbench.store.record import Store

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "results/README.md",
    ROOT / "datasets/README.md",
    *ROOT.glob("docs/**/*.md"),
]


@pytest.mark.parametrize(("place", "name"), [(0, "real-completion"), (1, "real-video")])
def test_the_real_scores_are_those_of_the_records(work, place, name):
    table = re.findall(r"(?:^\|.*\n)+", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)[place]
    heading, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in table.splitlines())
    datasets = {card.title: key for key, card in cards().items()}
    measured = amodalbench.table(name).set_index(["row", "dataset", "metric"]).measured
    assert rows
    for _, row, *cells in rows:
        for title, cell in zip(heading[2:], cells, strict=True):
            pair = " / ".join(f"{measured[row, datasets[title], it]:.1f}" for it in ("mIoU_full", "mIoU_occ"))
            assert cell == pair.replace("nan / nan", "–")


def test_the_generated_sets_visible_shares_are_those_of_the_records():
    page = (ROOT / "docs/generated-scenes.md").read_text("utf-8")
    stated = dict(re.findall(r"^\| `(.+?)` .* ([\d.]+)% \|$", page, re.MULTILINE))
    vm = (it for it in Store(own=False).of_method("vm") if it.scores.task == "completion")
    measured = {it.request.test: f"{it.scores.metrics['mIoU_full']:.1f}" for it in vm}
    assert len(stated) == 4 and stated.items() <= measured.items()


def test_the_findings_quote_the_claims_table():
    findings = re.findall(
        r"^\| (.+?) \| `(.+?)` \| (.+?) \| (.+?) \| (.+?) \|$",
        (ROOT / "results/README.md").read_text("utf-8"),
        re.MULTILINE,
    )
    lines = (ROOT / "results/tables/claims.mini.md").read_text("utf-8").splitlines()
    claims = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]
    assert findings
    assert set(findings) <= {(*cells[:4], cells[5]) for cells in claims}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
