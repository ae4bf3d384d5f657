"""Carry out a plan: train, predict, score and record, skipping whatever is already done."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from amodalbench import scoring
from amodalbench.engine import processes
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir
from amodalbench.records.record import Keys, Record, Stage, Store, file_name, read_record, write_record
from amodalbench.runs import machine
from amodalbench.runs.plan import Plan, settings_of
from amodalbench.runs.prediction import Prediction, PredictionFacts
from amodalbench.runs.routes import PseudoLabelled
from amodalbench.runs.training import Training
from amodalbench.runs.weights import read_header


def measure(plan: Plan, store: Store) -> Record:
    processes.start()
    if record := processes.on_first_rank(lambda: store.find(plan.request, plan.key)):
        return record
    truth = plan.truth.load()
    if all(instance.amodal is None for instance in truth.instances):
        raise BadInput(f"{truth.name} has no amodal masks to score against")
    if leaks := plan.trains_on_test():
        processes.say(f"{plan.request}: the training set holds images of the test set.")
    plan.prediction.ensure()
    folder = work_dir() / "records"
    return processes.on_first_rank(lambda: read_record(write_record(_record(plan, leaks), folder)))


def forget(plan: Plan) -> None:
    """Delete this work folder's record, predictions and weights of the plan, and all made from those weights.

    The modal detector that completion methods share is kept.
    """
    (work_dir() / "records" / file_name(plan.request, plan.key)).unlink(missing_ok=True)
    if not isinstance(plan.prediction, Prediction):
        return
    plan.prediction.path.unlink(missing_ok=True)
    weights = plan.prediction.weights
    if not isinstance(weights, Training):
        return
    if isinstance(weights.data, PseudoLabelled):
        weights.data.completions.path.unlink(missing_ok=True)
    # New weights get the old keys, so whatever the old ones made would pass for current.
    keys = {training.key for training in weights.upstream}
    for path in work_dir().glob("records/[!.]*.json"):
        with suppress(BadInput):  # a damaged record is never used
            if keys.intersection(read_record(path).keys.train):
                path.unlink()
    for path in work_dir().glob("predictions/[!.]*.facts"):
        if keys.intersection(msgspec.json.decode(path.read_bytes(), type=PredictionFacts).trainings):
            path.with_suffix(".json").unlink(missing_ok=True)
    for training in weights.upstream:
        for folder in (training.path.parent, training.prior_path.parent):
            shutil.rmtree(folder, ignore_errors=True)


def _record(plan: Plan, trained_on_test: bool) -> Record:
    request, path = plan.request, plan.prediction.path
    scores = scoring.evaluate(
        plan.truth.load(), path, request.protocol, breakdown=True, intervals=True, task=plan.task
    )
    facts = plan.prediction.facts()
    stages = [
        Stage(name=name, hardware=header.hardware, **msgspec.structs.asdict(header.stats))
        for training in plan.trainings
        for name, weights in (
            (f"{training}: shape prior", training.prior_path),
            (str(training), training.path),
        )
        if weights.exists() and (header := read_header(weights))
    ]
    return Record(
        request=request,
        status="rescored" if request.weights or request.predictions else "retrained",
        route=plan.route,
        method_version=plan.method.info.version if plan.method else None,
        reconstruction=bool(plan.method and plan.method.info.reconstruction),
        inputs=facts.inputs,
        trained_on_test=trained_on_test,
        keys=Keys([training.key for training in plan.trainings], plan.prediction.key, plan.key),
        fingerprints=plan.fingerprints,
        settings=settings_of(plan),
        predictions_sha256=file_digest(path),
        parameters=facts.parameters,
        stages=stages,
        predict_seconds=facts.seconds,
        hardware=machine.hardware(),
        versions=machine.versions(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        scores=scores,
    )
