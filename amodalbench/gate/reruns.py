"""Run again from nothing, and compare with what was committed."""

import math
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from scipy import stats

from amodalbench import catalog
from amodalbench.engine import devices
from amodalbench.errors import RunFailed
from amodalbench.gate import Finding, verdict
from amodalbench.runs.measure import measure
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Request
from amodalbench.tables.lookup import find_records

EXACT = 1e-9
PRETRAINED_POINTS = 0.5
LEAST_SEEDS = 3
RETRAINED_METRICS = ("mIoU_full", "mIoU_occ", "AP", "AP_occ")


@contextmanager
def empty_work_folder() -> Iterator[None]:
    """Cached work is keyed by versions, and a change made without a new version is what we look for."""
    before = os.environ.get("AMODALBENCH_WORK")
    with tempfile.TemporaryDirectory(prefix="amodalbench-check-") as folder:
        os.environ["AMODALBENCH_WORK"] = folder
        try:
            yield
        finally:
            if before is None:
                del os.environ["AMODALBENCH_WORK"]
            else:
                os.environ["AMODALBENCH_WORK"] = before


def _rerun(request: Request) -> Record:
    with empty_work_folder(), devices.using("cpu"):  # as the committed ones were made
        return measure(make_plan(request), Store(shipped=False))


def check_untrained() -> Iterator[Finding]:
    """Every committed `mini` record of a rule must come out exactly the same.

    A pretrained network is slow, and differs a little between CPUs, so its quickest record stands for all.
    """
    networks = set()
    for record in sorted(Store(own=False).of_method("*"), key=lambda it: it.predict_seconds or 0):
        request, metrics = record.request, record.scores.metrics
        if request.tier != "mini" or record.status != "run":
            continue
        if not catalog.available(catalog.Source.parse(request.test)):
            yield Finding("not run", str(request), f"{request.test} is not here")
        elif not record.trained_on:
            yield from _compare(request, metrics, dict.fromkeys(metrics, EXACT))
        elif request.method not in networks:
            networks.add(request.method)
            yield from _compare(request, metrics, dict.fromkeys(metrics, PRETRAINED_POINTS))


def check_retrained(request: Request) -> Iterator[Finding]:
    """A new training must land within the spread that the committed seeds show."""
    records = find_records(request, Store(own=False)).records
    if len(records) < LEAST_SEEDS:
        yield Finding(
            "FAIL", str(request), f"a tolerance needs {LEAST_SEEDS} committed seeds; found {len(records)}"
        )
        return
    means: dict[str, float | None] = {}
    tolerances = {}
    # A 99% prediction interval. A few seeds say little about the spread, which Student's t allows for.
    widen = stats.t.ppf(0.995, len(records) - 1) * math.sqrt(1 + 1 / len(records))
    for name in RETRAINED_METRICS:
        if seeds := [value for each in records if (value := each.scores.metrics.get(name)) is not None]:
            means[name], tolerances[name] = (
                statistics.fmean(seeds),
                max(EXACT, widen * statistics.stdev(seeds)),
            )
    yield from _compare(request, means, tolerances)


def _compare(
    request: Request, expected: dict[str, float | None], tolerances: dict[str, float]
) -> Iterator[Finding]:
    try:
        found = _rerun(request).scores.metrics
    except RunFailed as error:
        yield Finding("FAIL", str(request), str(error))
        return
    for name, value in expected.items():
        detail = f"now {found.get(name)}, committed {value} ± {tolerances[name]:.3g}"
        yield verdict(close(found.get(name), value, tolerances[name]), f"{request}, {name}", detail)


def close(one: float | None, other: float | None, tolerance: float) -> bool:
    return one is other if one is None or other is None else abs(one - other) <= tolerance
