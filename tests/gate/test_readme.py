"""The README's figures are those of the committed records, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

from amodalbench.records.record import Store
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
