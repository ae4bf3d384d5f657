"""What to tell the user of a finished run, beside its scores."""

from collections.abc import Iterator

from amodalbench.engine.curve import FILE_NAME
from amodalbench.runs.plan import Plan
from amodalbench.runs.weights import BEST, read_header
from amodalbench.store.record import Record


def summary(record: Record, plan: Plan) -> Iterator[str]:
    if record.cached:
        yield f"This result is cached, from {record.created}; --fresh runs it again."
    yield f"device: {record.hardware}"
    for stage in (each for each in record.stages if each.steps):  # a pretrained shape prior takes none
        yield (
            f"{stage.name}: {stage.steps} steps, {stage.cpu_seconds:.0f} CPU-seconds, "
            f"{stage.data_seconds / stage.seconds:.0%} of the time waiting for data"
        )
    for training in plan.trainings:
        if (curve := training.path.with_name(FILE_NAME)).exists():
            yield f"curve: {curve}"
        if (best := training.path.with_name(BEST)).exists() and (header := read_header(best)):
            yield f"best in validation, at step {header.stats.steps} and not scored here: {best}"
    files = [*(("weights", each.path) for each in plan.trainings), ("predictions", plan.prediction.path)]
    for kind, path in files:
        yield f"{kind}: {path}" + " (deleted; --fresh runs it again)" * (not path.exists())
    if plan.train and (short := record.shortfall.get(plan.train.name)):
        yield f"The training set is not the official {plan.train.name}: it has {short}."
    if record.trained_on_test:
        yield "These scores are on training images."
    if plan.request.tier == "smoke":
        yield "The smoke tier only proves the wiring. These numbers are not results."
    elif record.small and plan.train and plan.train.source.kind != "generated":
        yield "This is the small model of the mini tier; --tier paper trains the published one."
