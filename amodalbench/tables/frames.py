"""Tables and records as pandas DataFrames."""

from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.files import results_dir, work_dir
from amodalbench.store.record import Record, read_record
from amodalbench.tables.cells import ALTERED, describe_inputs, trained_on_altered
from amodalbench.tables.table import Table


def table_frame(table: Table) -> pd.DataFrame:
    frame = pd.DataFrame(msgspec.to_builtins(table.cells))
    return frame.astype(dict.fromkeys(["measured", "published", "standard", "seed_spread"], float))


def records_frame(own: bool, shipped: bool) -> pd.DataFrame:
    folders = [(work_dir(), False)] * own + [(results_dir(), True)] * shipped
    paths = [(path, ships) for at, ships in folders for path in sorted((at / "records").glob("[!.]*.json"))]
    return pd.DataFrame([_row(path, ships) for path, ships in paths])


def _row(path: Path, shipped: bool) -> dict[str, Any]:
    record = read_record(path)
    request, test = record.request, catalog.Source.parse(record.request.test)
    altered, nature = str(test) in record.shortfall, catalog.nature(test)
    trained_on = record.trained_on or (request.train or test.name) * bool(record.keys.train)
    return {
        "method": request.method,
        "dataset": ALTERED * altered + request.test,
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
        "trained_on": trained_on_altered(trained_on, record.shortfall),
        "trained_on_test": record.trained_on_test,
        "parameters": record.parameters,
        "notes": record.scores.notes,
        "created": record.created,
        "path": str(path),
        **record.scores.metrics,
    }


def _why_stale(record: Record) -> str:
    from amodalbench.runs.lookup import why_stale
    from amodalbench.runs.plan import make_plan

    try:
        return why_stale(record, make_plan(record.request, record.fingerprints))
    except (BadInput, OSError) as error:
        return f"it can't be checked: {str(error).splitlines()[0]}"
