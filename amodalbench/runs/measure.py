"""A run, top to bottom: check, train, predict, score. Whatever is done already is skipped."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from amodalbench import scoring
from amodalbench.data import pixels
from amodalbench.engine import devices, processes
from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.runs import fresh, machine
from amodalbench.runs.lookup import current_record, described
from amodalbench.runs.origin import read_origin, reuse_weights_after_edit
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.prediction import Facts, predict, read_facts
from amodalbench.runs.splits import Split
from amodalbench.runs.steps import Prediction, Step, Training, content_digest
from amodalbench.runs.training import train
from amodalbench.runs.weights import read_header, snapshot_weights
from amodalbench.scoring.notes import Note, count_note
from amodalbench.store.record import Record, Stage, Store, read_record, write_record
from amodalbench.store.request import Request


def run(request: Request, *, afresh: bool = False, keep_weights: bool = False) -> Record:
    """Shipped records don't count: they have no weights or predictions, and this is how users get those."""
    request = with_weights_snapshot(request)
    plan = make_plan(request)
    if not afresh:
        return measure(plan, Store(shipped=False), keep_weights)
    staged = make_plan(request, root=fresh.folder(plan))
    _carry_out(staged)
    record = processes.on_first_rank(lambda: _score(staged))
    processes.on_first_rank(lambda: fresh.replace(staged, plan))
    return _keep(record)


def with_weights_snapshot(request: Request) -> Request:
    """The request, with a copy in place of weights that a running training could replace."""
    processes.start()
    if not (given := request.weights):
        return request
    still = processes.on_first_rank(lambda: snapshot_weights(Path(given)))
    return request if still == Path(given) else msgspec.structs.replace(request, weights=str(still))


def measure(plan: Plan, store: Store, keep_weights: bool = False) -> Record:
    processes.start()
    if record := processes.on_first_rank(lambda: current_record(plan, store)):
        return msgspec.structs.replace(record, cached=True)

    def settle_edits() -> None:
        for step in list(plan.steps(unless_done=True)):
            if isinstance(step, Training):
                reuse_weights_after_edit(step, plan.applied_request, keep_weights)

    processes.on_first_rank(settle_edits)
    _carry_out(plan)
    return _keep(processes.on_first_rank(lambda: _score(plan)))


def _carry_out(plan: Plan) -> None:
    steps = processes.on_first_rank(lambda: [step.key for step in plan.steps(unless_done=True)])
    todo = list({step.key: step for step in plan.steps() if step.key in steps}.values())
    _check(plan, todo)
    for step in todo:
        if isinstance(step, Training):
            train(step, plan.truth.source)
        elif isinstance(step, Prediction):
            predict(step)


def _check(plan: Plan, todo: list[Step]) -> None:
    """Whatever would fail after a training fails before it."""
    truth = plan.truth.load()
    if all(instance.amodal is None for instance in truth.instances):
        raise BadInput(f"{truth.name} has no amodal masks to score against")
    for step in todo:
        if isinstance(step, Training) or getattr(step, "weights", None) or step.adapter.pretrained:
            devices.refuse_unasked_cpu(plan.request.tier)
        if isinstance(split := getattr(step.data, "images", step.data), Split) and split.pixels:
            pixels.require_images(split.load())
    if plan.trains_on_test:
        processes.say(f"{plan.request}: the training set holds images of the test set.")
    for note in _left_out(plan):
        processes.say(str(note))


def _left_out(plan: Plan) -> list[Note]:
    return count_note("training images left out", len(plan.train.left_out) if plan.train else 0)


def _score(plan: Plan) -> Record:
    request, path = plan.request, plan.prediction.path
    scores = scoring.evaluate(
        plan.truth.load(), path, request.protocol, breakdown=True, intervals=True, task=plan.task
    )
    scores.caveats += _left_out(plan)
    for step in plan.steps():
        if isinstance(step, Prediction):
            sentences = [note for note in read_facts(step.path).notes if note not in scores.notes]
            scores.caveats += [Note("text", detail=sentence) for sentence in sentences]
        elif read_origin(step.path.parent).kept:
            sentence = f"The weights of {step.adapter.name} were trained before an edit to the code."
            scores.caveats.append(Note("text", detail=sentence))
    facts = read_facts(path) if isinstance(plan.prediction, Prediction) else Facts()
    stages = [
        Stage(name=name, hardware=header.hardware, **{it: getattr(header.stats, it) for it in Stage.STATS})
        for step in plan.trainings
        for name, weights in ((f"{step}: shape prior", step.prior_path), (str(step), step.path))
        if weights.exists() and (header := read_header(weights))
    ]
    return Record(
        **described(plan),
        status="rescored" if request.weights or request.predictions else "retrained",
        inputs=facts.inputs,
        predictions_sha256=content_digest(path),
        parameters=facts.parameters,
        stages=stages,
        predict_seconds=facts.seconds,
        hardware=machine.hardware(),
        versions=machine.versions(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        scores=scores,
    )


def _keep(record: Record) -> Record:
    return processes.on_first_rank(lambda: read_record(write_record(record, work_dir() / "records")))
