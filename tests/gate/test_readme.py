"""The README's figures are those of the committed records, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

import amodalbench
from amodalbench.store.record import Store
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import load_table

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "results/README.md",
    ROOT / "datasets/README.md",
    *ROOT.glob("docs/**/*.md"),
]


def test_the_demo_table_shows_the_records_of_seed_0():
    readme = (ROOT / "README.md").read_text("utf-8").replace("**", "")
    spec = load_table("demo")
    for row, request in zip(spec.rows, spec.requests("mini"), strict=True):
        metrics = find_records(request, Store(own=False)).records[0].scores.metrics
        numbers = f"{metrics['mIoU_full']:.2f} | {metrics['mIoU_occ']:.2f} |"
        assert re.search(rf"^\| {row.name} \| [^|]+ \| {re.escape(numbers)}$", readme, re.MULTILINE)


def test_the_real_scores_are_those_of_the_records(work):
    section = (ROOT / "README.md").read_text("utf-8").split("\n## ")[1]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]
    measured = amodalbench.table("real-completion").set_index(["row", "dataset", "metric"]).measured
    assert rows
    for name, _, *cells in rows:
        for dataset, cell in zip(("osd-amodal-sada", "lm-o-sample", "cocoa-sample"), cells, strict=True):
            pair = " / ".join(f"{measured[name, dataset, it]:.1f}" for it in ("mIoU_full", "mIoU_occ"))
            assert cell == pair.replace("nan / nan", "–")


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
