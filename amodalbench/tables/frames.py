"""Turn the records into a pandas DataFrame."""

from pathlib import Path
from typing import Any

import pandas as pd

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.files import results_dir
from amodalbench.store.record import Record, Store, read_record
from amodalbench.tables.cells import describe_inputs, mark_altered


def records_frame(own: bool, shipped: bool) -> pd.DataFrame:
    return pd.DataFrame(list(map(_row, Store(own, shipped).paths())))


def _row(path: Path) -> dict[str, Any]:
    record, shipped = read_record(path), path.parent == results_dir() / "records"
    request, test = record.request, catalog.Source.parse(record.request.test)
    altered, nature = str(test) in record.shortfall, catalog.nature(test)
    trained_on = record.trained_on
    if record.keys.train and not trained_on:  # records of format 1 don't say
        trained_on = request.train or test.name
    return {
        "method": request.method,
        "dataset": f"altered {request.test}" if altered else request.test,
        "generated": nature == "generated",
        "data": "altered" if altered else nature,
        "tier": request.tier,
        "task": record.scores.task,
        "protocol": request.protocol,
        "seed": request.seed,
        "set": request.overrides,
        "status": record.status,
        "shipped": shipped,
        "stale": "" if shipped else _why_stale(record),  # the gate checks the shipped ones
        "inputs": describe_inputs(record.inputs),
        "trained_on": mark_altered(trained_on, record),
        "trained_on_test": record.trained_on_test,
        "parameters": record.parameters,
        "notes": record.scores.notes,
        "created": record.created,
        "path": str(path),
        **record.scores.metrics,
    }


def _why_stale(record: Record) -> str:
    from amodalbench.runs.cache import why_stale
    from amodalbench.runs.plan import make_plan

    try:
        return why_stale(record, make_plan(record.request, record.fingerprints))
    except (BadInput, OSError) as error:
        return f"it can't be checked: {str(error).splitlines()[0]}"
