"""`paper` records against the published values."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import msgspec

from amodalbench.errors import BadInput
from amodalbench.experiments.cells import fill
from amodalbench.experiments.records import Store
from amodalbench.experiments.tables import load_table, published
from amodalbench.files import configs_dir, read_yaml
from amodalbench.gate.finding import Finding, verdict


def validate(required: list[str]) -> None:
    """A mistyped pattern would require nothing, and so always pass."""
    targets = ["/".join(key) for key, each in published().items() if each.target == "yes"]
    for pattern in required:
        if not any(_matches(name, pattern) for name in targets):
            raise BadInput(f"--require {pattern!r} matches no target; they are named like {targets[0]!r}")


def check_published(required: list[str]) -> Iterator[Finding]:
    """Cells are named TABLE/DATASET/ROW/METRIC. One that matches a `required` pattern needs a record."""
    tolerances = msgspec.convert(read_yaml(configs_dir() / "tolerances.yaml"), dict[str, float])
    tables = dict.fromkeys(table for table, *_ in published())
    cells = (cell for table in tables for cell in fill(load_table(table), "paper", Store()).cells)
    targets = {f"{cell.table}/{cell.dataset}/{cell.row}/{cell.metric}": cell for cell in cells if cell.target}
    for name, cell in targets.items():
        if cell.problem or cell.stale:
            yield Finding("FAIL", name, cell.problem or "its record is stale. Delete it and measure again.")
            continue
        if cell.measured is None or cell.published is None:
            needed = any(_matches(name, pattern) for pattern in required)
            yield Finding("FAIL" if needed else "not run", name, "no current record")
            continue
        tolerance = [value for pattern, value in tolerances.items() if _matches(name, pattern)][-1]
        detail = f"measured {cell.measured:.2f}, published {cell.published} ± {tolerance}"
        yield verdict(abs(cell.measured - cell.published) <= tolerance, name, detail)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
