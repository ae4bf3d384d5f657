"""What the work folder holds for a table's rows besides their records: predictions and training curves."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from amodalbench.catalog import Source
from amodalbench.engine import curve
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir
from amodalbench.report.layout import grouped
from amodalbench.store.record import Store
from amodalbench.tables.lookup import plan_anywhere
from amodalbench.tables.table import Block, Line, Table


class Weights(NamedTuple):
    """Of a training that has logged a curve. The file is absent until it ends."""

    path: Path
    method: str
    title: str


class Outputs(NamedTuple):
    """Of one row on one dataset, for its first seed."""

    line: Line
    truth: Source | None = None
    predictions: Path | None = None  # only the very file that was scored
    weights: Sequence[Weights] = ()


def find_outputs(table: Table, block: Block, store: Store) -> list[Outputs]:
    """In display order."""
    return [_outputs(table, block, line, store) for group in grouped(table, block) for line in group]


def _outputs(table: Table, block: Block, line: Line, store: Store) -> Outputs:
    request = table.spec.request(line.row, block.column, table.tier, 0, table.protocol)
    # Planning imports torch and the method, so it is spared for a method that has left nothing here.
    if not request or not (request.predictions or any(work_dir().glob(f"*/{request.method}-*"))):
        return Outputs(line)
    try:
        plan = plan_anywhere(request, store)
    except BadInput:  # such as absent data, which the table reports
        return Outputs(line)
    path = plan.prediction.path
    scored = line.records and path.is_file() and file_digest(path) == line.records[0].predictions_sha256
    weights = [
        Weights(file, step.adapter.name, f"{line.first.label}: {step}{stage}")
        for step in plan.trainings
        for file, stage in ((step.prior_path, " (shape prior)"), (step.path, ""))
        if file.with_name(curve.FILE_NAME).is_file()
    ]
    return Outputs(line, plan.truth.source, path if scored else None, weights)


def latest_weights() -> Iterator[Weights]:
    """Of every training in the work folder, from the one that logged last. Each is named by its folder."""
    curves = work_dir().glob(f"training/*/{curve.FILE_NAME}")
    for path in sorted(curves, key=lambda path: -path.stat().st_mtime):
        name = path.parent.name.rpartition("-")[0]
        file = "prior.safetensors" if name.endswith("-prior") else "weights.safetensors"
        yield Weights(path.with_name(file), name.removesuffix("-prior"), f"training/{path.parent.name}")
