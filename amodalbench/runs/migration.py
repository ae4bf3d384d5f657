"""Give stored work its present keys, without training."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from amodalbench import catalog, scoring
from amodalbench.errors import BadInput
from amodalbench.files import atomic, work_dir
from amodalbench.runs.describing import described
from amodalbench.runs.first_keys import first_key, first_training_key
from amodalbench.runs.origin import Origin, copy_training, write_origin
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.prediction import read_facts, write_facts
from amodalbench.runs.steps import Keyed, Prediction, Training
from amodalbench.runs.weights import read_header
from amodalbench.store.record import Record, Store, file_name, read_record, write_record
from amodalbench.store.request import Request


def adopt(product: Plan | Prediction, request: Request) -> None:
    """Take over what format 1 left in the work folder for the request's method.

    That format knows nothing of code, so each file is taken once, for the code as it is now: a later edit
    must not find it again. Weights and predictions stay where users' scripts expect them.
    """
    names = {step.adapter.name for step in product.steps()}
    folders = (folder for name in names for folder in work_dir().glob(f"training/{name}-{'?' * 16}"))
    unmarked = any(not (folder / "origin.json").exists() for folder in folders)
    if not (unmarked or Store.has_first_format(work_dir() / "records", request)):
        return
    with FileLock(work_dir() / ".migration.lock"):
        products = [product]
        for record in Store(shipped=False).of_method("file" if request.predictions else request.method):
            with suppress(BadInput, OSError):  # its files may be gone
                products += [] if record.steps else [make_plan(record.request)]
        for each in products:
            with suppress(BadInput):
                _adopt_trainings(each)
                if isinstance(each, Plan):
                    _adopt_record(each)


def _adopt_trainings(product: Keyed) -> None:
    for step in product.steps():
        if isinstance(step, Prediction) and isinstance(training := step.weights, Training):
            old = work_dir() / "training" / f"{step.adapter.name}-{first_training_key(step)}"
            if old.is_dir() and not (old / "origin.json").exists() and not training.path.exists():
                write_origin(training)
                copy_training(old, training.path)
                (old / "origin.json").write_bytes(msgspec.json.encode(Origin()))


def _adopt_record(plan: Plan) -> None:
    path = work_dir() / "records" / file_name(plan.request, first_key(plan) or "")
    if not path.exists():
        return
    record, last = read_record(path), plan.prediction
    old_file = last.path
    if isinstance(last, Prediction):
        old_file = last.path.with_name(f"{last.adapter.name}-{first_key(last)}.json")
    if _still_right(record, plan, old_file):
        if isinstance(last, Prediction) and old_file.exists() and not last.path.exists():
            write_facts(last, read_facts(old_file))
            with atomic(last.path) as partial:
                partial.write_bytes(old_file.read_bytes())
        write_record(rekeyed(record, plan), path.parent)
        path.unlink()
    else:  # kept for its owner to read, where no lookup finds it
        (path.parent / "outdated").mkdir(exist_ok=True)
        path.replace(path.parent / "outdated" / path.name)


def _still_right(record: Record, plan: Plan, predictions: Path) -> bool:
    """Format 1 matched class names to the letter, and its readers passed over some annotations."""
    if catalog.nature(plan.truth.source) == "generated" and not plan.request.train:
        return True
    truth = plan.truth.load()
    for step in plan.steps():
        if isinstance(step, Prediction) and step.adapter.uses_classes and step.weights:
            header = read_header(step.weights.path) if step.weights.path.exists() else None
            trained = plan.train.load().categories.items() if plan.train else truth.categories.items()
            if not set(truth.categories.values()) <= {
                name for _, name in (header.categories if header else trained)
            }:
                return False
    if not predictions.exists():
        return True
    return (
        scoring.evaluate(truth, predictions, plan.request.protocol, task=plan.task).metrics
        == record.scores.metrics
    )


def rekeyed(record: Record, plan: Plan) -> Record:
    kept = {
        "request": record.request,
        "shortfall": record.shortfall,
        "trained_on_test": record.trained_on_test,
    }
    fields = described(plan)
    return msgspec.structs.replace(record, **fields | {name: it for name, it in kept.items() if it})


def rekey(folder: Path, methods: list[str]) -> Iterator[Path]:
    """Update records of format 1, and carry over those that only these methods' code has outdated."""
    for path in sorted(folder.glob("[!.]*.json")):
        record = read_record(path)
        if record.steps and not methods:
            continue
        try:
            plan = make_plan(record.request, record.fingerprints)
        except BadInput:  # the gate reports it
            continue
        if record.steps:
            now = {step.adapter.name: step.values["code"] for step in plan.steps()}
            then = {
                each.covers["method"]: each.covers["code"] for each in record.steps if "code" in each.covers
            }
            edited = {name for name in now if now[name] != then.get(name)}
            carried = record.keys.lineage == plan.lineage and edited and edited <= set(methods)
        else:
            splits = [each for each in (plan.truth, plan.train) if each]
            carried = record.keys.score == first_key(plan) and all(
                catalog.available(it.source) for it in splits
            )
        if carried:
            yield write_record(rekeyed(record, plan if record.steps else make_plan(record.request)), folder)
            path.unlink()
