"""A run checks, trains, predicts and scores. Whatever is done already is skipped."""

import platform
import shutil
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from msgspec.structs import asdict, replace

from amodalbench import catalog, scoring
from amodalbench.data import pixels
from amodalbench.engine import devices, processes
from amodalbench.engine.curve import FILE_NAME
from amodalbench.engine.infer import write_predictions
from amodalbench.engine.processes import claim, on_first_rank, say
from amodalbench.errors import BadInput
from amodalbench.files import content_digest, work_dir
from amodalbench.runs import cache, weights
from amodalbench.runs.code import reads_of
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.splits import seen_test_frames
from amodalbench.runs.steps import Prediction, Step, Training
from amodalbench.runs.training import hardware, train
from amodalbench.scoring.notes import Note, count_note
from amodalbench.store.record import Record, Stage, Store, read_record, write_record
from amodalbench.store.request import Request

UNKNOWN_CLASSES = {"detection": "it can't detect them", "completion": "they get a label that no class has"}
KEPT = "The weights of {} were trained before an edit to the method."
PACKAGES = ("amodalbench", "torch", "torchvision", "mmengine", "mmdet", "numpy", "hotcoco")


def run(request: Request, *, afresh: bool = False, keep_weights: bool = False) -> Record:
    """Shipped records don't count: they have no weights or predictions, and this is how users get those."""
    processes.start()
    if given := request.weights:  # a running training could replace the file
        request = replace(request, weights=on_first_rank(lambda: weights.snapshot_weights(given)))
    plan = make_plan(request)
    record = _measure_afresh(plan) if afresh else measure(plan, Store(shipped=False), keep_weights)
    for line in _summary(record, plan):
        say(line)
    return record


def measure(plan: Plan, store: Store, keep_weights: bool = False) -> Record:
    processes.start()
    if record := on_first_rank(lambda: cache.cached_record(plan, store)):
        return replace(record, cached=True)
    cache.settle_changes(plan, keep_weights)
    return _keep(_carry_out(plan))


def _measure_afresh(plan: Plan) -> Record:
    """Make the run whole in a folder of its own, where it can resume, and then replace the earlier one."""
    folder = work_dir() / "fresh" / plan.prediction.key
    with cache.locked(folder, f"{plan.request} with --fresh"):
        staged = make_plan(plan.request, root=folder)
        cache.settle_changes(staged, ask=False)
        record = _carry_out(staged)
        with cache.locked(folder.with_name("replacing"), "replacing earlier results"):
            on_first_rank(lambda: cache.replace_with_fresh(staged, plan))
            on_first_rank(lambda: shutil.rmtree(folder, ignore_errors=True))
            return _keep(record)


def _carry_out(plan: Plan) -> Record:
    todo = cache.steps_to_do(plan)
    _check(plan, todo)
    for step in todo:
        if isinstance(step, Training):
            train(step, plan.truth.source)
        elif isinstance(step, Prediction):
            predict(step)
    return on_first_rank(lambda: _score(plan))


def _check(plan: Plan, todo: list[Step]) -> None:
    """Whatever would fail after a training fails before it."""
    truth = plan.truth.load()
    if all(instance.amodal is None for instance in truth.instances):
        raise BadInput(f"{truth.name} has no amodal masks to score against")
    for step in todo:
        if isinstance(step, Training) or getattr(step, "weights", None) or step.adapter.pretrained:
            devices.refuse_unasked_cpu(plan.request.tier)
        if step.split.pixels:
            pixels.require_images(step.split.load())
    if plan.trains_on_test:
        say(f"{plan.request}: the training set holds images of the test set.")
    for note in _leak_notes(plan):
        say(str(note))


def _leak_notes(plan: Plan) -> list[Note]:
    left_out = count_note("training images left out", len(plan.train.left_out) if plan.train else 0)
    return left_out + count_note("seen test images", seen_test_frames(plan, plan.truth))


def _score(plan: Plan) -> Record:
    request, truth, path = plan.request, plan.truth.load(), plan.prediction.path
    scores = scoring.evaluate(truth, path, request.protocol, plan.task, breakdown=True, intervals=True)
    scores.caveats += _leak_notes(plan)
    for step in plan.steps():
        manifest = cache.read_manifest(step.path)
        if manifest.kept:
            manifest.notes.append(KEPT.format(step.adapter.name))
        scores.caveats += [Note("text", detail=note) for note in manifest.notes if note not in scores.notes]
    predicts = isinstance(plan.prediction, Prediction)
    manifest = cache.read_manifest(path) if predicts else cache.Manifest()
    sources = [each.source for each in (plan.truth, plan.train) if each]
    about, steps, given = plan.about, cache.steps_of(plan), request.weights or request.predictions
    stages = [
        Stage(name=name, hardware=header.hardware, **asdict(header.stats))
        for step in plan.trainings
        for name, file in ((f"{step}: shape prior", step.prior_path), (str(step), step.path))
        if file.exists() and (header := weights.read_header(file))
    ]
    return Record(
        request=plan.applied_request,
        route=plan.route,
        method_version=plan.method.info.version if plan.method else None,
        reconstruction=about.reconstruction,
        trained_on=about.trained_on,
        trained_on_test=plan.trains_on_test or bool(seen_test_frames(plan, plan.truth)),
        shortfall={str(each): short for each in sources if (short := catalog.count_mismatch(each))},
        keys=cache.keys_of(plan),
        fingerprints=plan.fingerprints,
        settings=steps[-2].settings if predicts else {},
        steps=steps,
        status="rescored" if given else "retrained" if plan.trainings else "run",
        inputs=manifest.inputs,
        predictions_sha256=content_digest(path),
        parameters=manifest.parameters,
        stages=stages,
        predict_seconds=manifest.seconds,
        hardware=hardware(),
        versions=versions(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        scores=scores,
    )


def _keep(record: Record) -> Record:
    return on_first_rank(lambda: read_record(write_record(record, work_dir() / "records")))


def _summary(record: Record, plan: Plan) -> Iterator[str]:
    """Yield what the user should know of a finished run, beside its scores."""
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
        if (best := training.path.with_name(weights.BEST)).exists() and (header := weights.read_header(best)):
            yield f"best in validation, at step {header.stats.steps} and not scored here: {best}"
    files = [*(("weights", each.path) for each in plan.trainings), ("predictions", plan.prediction.path)]
    for kind, path in files:
        yield f"{kind}: {path}" if path.exists() else f"{kind}: {path} (deleted; --fresh runs it again)"
    if plan.train and (short := record.shortfall.get(plan.train.name)):
        yield f"The training set is not the official {plan.train.name}: it has {short}."
    if record.trained_on_test:
        yield "These scores are on training images."
    if plan.request.tier == "smoke":
        yield "The smoke tier only proves the wiring. These numbers are not results."
    elif plan.about.small and plan.train and plan.train.source.kind != "generated":
        yield "This is the small model of the mini tier; --tier paper trains the published one."


def predict(step: Prediction) -> None:
    """An outside plugin predicts again though the file exists, as its key can't cover all that it reads."""
    with (claim if step.cacheable else cache.locked)(step.path, str(step)) as missing:
        if not missing:
            return
        adapter, dataset, since = step.adapter, step.data.load(), time.time_ns()
        model, labels = weights.load_model(adapter, step.weights.path if step.weights else None, dataset)
        if adapter.task == "detection" and not labels:
            raise BadInput(f"{dataset.name} shares no class name with {adapter.name}'s training data")
        notes = []
        if unknown := weights.unknown_classes(adapter, dataset, labels):
            fate = UNKNOWN_CLASSES[adapter.task]
            notes.append(f"{adapter.name} was not trained on these test classes, so {fate}: {unknown}.")
        clock = time.perf_counter if devices.on_gpu() else time.process_time
        started, unfinished = clock(), step.path.with_suffix(".unfinished")
        with weights.explaining_unknown_classes(adapter, dataset, labels):
            write_predictions(*adapter.test(model, dataset, labels), unfinished, str(step))
        manifest = cache.Manifest(inputs=step.inputs(dataset), seconds=clock() - started, notes=notes)
        manifest.parameters = sum(each.numel() for each in model.parameters())
        # A training has noted the plugin's tensors already.
        classes = 0 if isinstance(step.weights, Training) else len(dataset.categories)
        manifest.reads = on_first_rank(lambda: reads_of(adapter, classes, since))
        on_first_rank(lambda: cache.write_manifest(step, manifest))
        on_first_rank(lambda: unfinished.replace(step.path))


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in PACKAGES}}
