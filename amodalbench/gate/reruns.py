"""Run again from nothing, and compare with what was committed."""

import math
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from scipy import stats

from amodalbench.errors import BadInput, RunFailed
from amodalbench.experiments.cells import find_records
from amodalbench.experiments.measure import measure
from amodalbench.experiments.plan import make_plan
from amodalbench.experiments.records import Record, Store
from amodalbench.experiments.request import Request
from amodalbench.files import results_dir, write_atomic
from amodalbench.gate.finding import Finding, verdict
from amodalbench.plugins.registry import get_method

EXACT = 1e-9
LEAST_SEEDS = 3
RETRAINED_METRICS = ("mIoU_full", "mIoU_occ", "AP", "AP_occ")
# Another CPU or torch build rounds differently, which a few steps of training magnify a little.
SMOKE_LOSS_SHARE = 0.01
SMOKE_POINTS = 0.5
SMOKE_SETS = {"completion": "orbit-simple", "detection": "tabletop"}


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
    with empty_work_folder():
        return measure(make_plan(request), Store(shipped=False))


def check_untrained() -> Iterator[Finding]:
    """Every committed `mini` record that needs no training must come out exactly the same."""
    for record in Store(own=False).of_method("*"):
        if record.request.tier == "mini" and record.status == "retrained" and not record.keys.train:
            yield from _compare(
                record.request, record.scores.metrics, dict.fromkeys(record.scores.metrics, EXACT)
            )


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
        yield verdict(_close(found.get(name), value, tolerances[name]), f"{request}, {name}", detail)


def _close(one: float | None, other: float | None, tolerance: float) -> bool:
    return one is other if one is None or other is None else abs(one - other) <= tolerance


class Summary(msgspec.Struct):
    """One method's behaviour at `smoke`, in its own task."""

    key: str
    losses: list[float]  # of each training stage
    metrics: dict[str, float | None]

    def agrees(self, other: "Summary") -> bool:
        points = SMOKE_POINTS if self.losses else EXACT
        return (
            len(self.losses) == len(other.losses)
            and all(
                math.isclose(*pair, rel_tol=SMOKE_LOSS_SHARE)
                for pair in zip(self.losses, other.losses, strict=True)
            )
            and all(_close(value, other.metrics.get(name), points) for name, value in self.metrics.items())
        )


class Summaries(msgspec.Struct):
    format_version: int = 1
    methods: dict[str, Summary] = {}


def stored_summaries() -> Summaries:
    path = results_dir() / "smoke.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Summaries) if path.exists() else Summaries()
    except msgspec.DecodeError as error:
        raise BadInput(f"{path}: {error}") from error


def summarise(method: str) -> Summary:
    record = _rerun(Request(method=method, test=SMOKE_SETS[get_method(method).task], tier="smoke"))
    return Summary(record.keys.score, [stage.loss for stage in record.stages], record.scores.metrics)


def check_smoke(methods: list[str]) -> Iterator[Finding]:
    stored = stored_summaries().methods
    for method in methods:
        subject = f"{method} at smoke"
        if method not in stored:
            yield Finding("not run", subject, "no stored summary; `amodalbench publish --smoke` writes one")
            continue
        try:
            before, now = stored[method], summarise(method)
        except (BadInput, RunFailed) as error:
            yield Finding("FAIL", subject, str(error))
            continue
        if before.key != now.key:
            yield Finding("FAIL", subject, "its summary is stale; run `amodalbench publish --smoke`")
        else:
            change = f"changed without a new version, from {before} to {now}"
            yield verdict(before.agrees(now), subject, "unchanged" if before.agrees(now) else change)


def store_summaries(methods: list[str]) -> None:
    """A summary with a current key is kept, so that this can't be used to wave a change through."""
    summaries = stored_summaries()
    for method in methods:
        now = summarise(method)
        if method not in summaries.methods or summaries.methods[method].key != now.key:
            summaries.methods[method] = now
    write_atomic(
        results_dir() / "smoke.json", msgspec.json.format(msgspec.json.encode(summaries), indent=1) + b"\n"
    )
