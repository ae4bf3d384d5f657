"""Say whether a finished step or a record is still current, and keep or replace those that are not."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from amodalbench.engine.checkpoint import FILE_NAME, load_checkpoint
from amodalbench.engine.processes import claim, on_first_rank, say
from amodalbench.errors import BadInput
from amodalbench.files import atomic, work_dir, write_atomic
from amodalbench.runs.code import refreshed, what_changed
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.steps import WEIGHTS_NAME, Step, Training
from amodalbench.runs.weights import read_header
from amodalbench.store.record import (
    Keys,
    Reads,
    Record,
    StepRecord,
    Store,
    file_name,
    read_record,
    write_record,
)

LONG_SECONDS = 15 * 60  # above any `mini` training


class Manifest(msgspec.Struct):
    """It lies beside a step's output. Earlier releases wrote only some of these fields."""

    format_version: int = 1
    lineage: str = ""  # see `Keyed.lineage`
    needs: list[str] = []  # the keys of the steps before it
    reads: Reads | None = None  # of an outside plugin
    kept: bool = False  # the weights were trained before an edit, and kept at the user's word
    # The rest describe a prediction.
    inputs: dict[str, str] = {}
    parameters: int | None = None
    seconds: float | None = None  # CPU time, which other jobs don't inflate; on a GPU, time on the clock
    notes: list[str] = []


def _manifest_path(output: Path) -> Path:
    return output.with_name("origin.json") if output.name == WEIGHTS_NAME else output.with_suffix(".facts")


def read_manifest(output: Path) -> Manifest:
    """`output` is a step's weights or predictions."""
    path = _manifest_path(output)
    return msgspec.json.decode(path.read_bytes(), type=Manifest) if path.exists() else Manifest()


def write_manifest(step: Step, manifest: Manifest) -> None:
    manifest.lineage, manifest.needs = step.lineage, [each.key for each in step.steps()[:-1]]
    write_atomic(_manifest_path(step.path), msgspec.json.encode(manifest))


def locked(path: Path, title: str) -> AbstractContextManager[bool]:
    """Let one command at a time work on `path`, whether or not it exists."""
    return claim(path.with_name(f"{path.name}.busy"), title)


def unfinished(weights: Path) -> Path:
    """Return the folder of a training's checkpoint."""
    return weights.with_name("unfinished")


def is_to_do(step: Step) -> bool:
    """Say whether a run that needs the step would carry it out."""
    if isinstance(step, Training) and step.path.exists():
        return bool(what_changed(step.adapter, read_manifest(step.path).reads))
    return not (step.cacheable and step.path.exists())


def settle_changes(plan: Plan, keep_weights: bool = False, ask: bool = True) -> None:
    """Decide what becomes of earlier work, where a method's code or the files that it reads have changed."""
    for step in steps_to_do(plan):
        if not step.cacheable:
            with locked(step.path, str(step)), claim(step.path, str(step)):
                on_first_rank(partial(_after_changed_reads, plan, step, keep_weights, ask))
        if isinstance(step, Training) and ask:
            on_first_rank(partial(_after_edit, plan, step, keep_weights))


def steps_to_do(plan: Plan) -> list[Step]:
    """Return them in running order. The first rank decides, as it may finish a step before another looks."""
    keys = on_first_rank(lambda: {step.key for step in plan.steps(unless_cached=True)})
    return [step for step in plan.steps() if step.key in keys]


def _after_changed_reads(plan: Plan, step: Step, keep_weights: bool, ask: bool) -> None:
    manifest, started = read_manifest(step.path), step.path.exists() or _manifest_path(step.path).exists()
    if not started or not (cause := what_changed(step.adapter, manifest.reads)):
        return
    if keep_weights and (not isinstance(step, Training) or _seconds(step.path)):
        manifest.kept, manifest.reads = True, refreshed(step.adapter, manifest.reads)
        write_manifest(step, manifest)
        return
    for training in plan.trainings:
        if ask and any(each.key == step.key for each in training.steps()):
            _refuse_to_repeat(plan, training, _seconds(training.path), cause)
    say(f"{step} again: {cause}.")
    _discard_made_from({step.key}, step.root)
    if isinstance(step, Training):
        _set_aside(step.path.parent)
        shutil.rmtree(step.prior_path.parent, ignore_errors=True)


def _after_edit(plan: Plan, step: Training, keep_weights: bool) -> None:
    """Before a training that only an edit to the code has made necessary, keep the old one or ask."""
    if step.path.exists():
        return
    folders = work_dir().glob(f"training/{step.adapter.name}-{'?' * 16}")
    others = (folder / WEIGHTS_NAME for folder in folders if folder != step.path.parent)
    seconds = {path: _seconds(path) for path in others if read_manifest(path).lineage == step.lineage}
    if not any(seconds.values()):
        return
    # Take the latest, but a finished one before any that was interrupted.
    best = max(seconds, key=lambda it: (it.exists(), bool(seconds[it]), it.parent.stat().st_mtime))
    if keep_weights:
        # An interrupted training that was kept goes on here, and a second copy would set it back.
        went_on = read_manifest(step.path).kept and _seconds(step.path) >= seconds[best]
        if best.exists() or not went_on:
            reads = refreshed(step.adapter, read_manifest(best).reads)
            write_manifest(step, Manifest(kept=True, reads=reads))
            _copy_training(best, step.path)
    elif not _seconds(step.path):
        _refuse_to_repeat(plan, step, max(seconds.values()), "the code was edited")


def _refuse_to_repeat(plan: Plan, step: Training, seconds: float, cause: str) -> None:
    request = plan.applied_request
    if seconds > LONG_SECONDS:
        raise BadInput(
            f"{cause}, and the step `{step}` took {seconds / 3600:.1f} hours. Choose one:\n"
            f"  train again:                       {request.command('--fresh')}\n"
            f"  keep the weights and only predict: {request.command('--keep-weights')}"
        )


def _copy_training(old: Path, new: Path) -> None:
    files = [each for each in old.parent.rglob("[!.]*") if each.is_file() and each != _manifest_path(old)]
    for file in sorted(files, key=lambda each: each == old):  # the weights go last, as they mark it as done
        with atomic(new.parent / file.relative_to(old.parent)) as copy:
            shutil.copyfile(file, copy)


def _seconds(weights: Path) -> float:
    """Return how long a training has run, whether or not it is finished."""
    if weights.exists():
        return header.stats.seconds if (header := read_header(weights)) else 0
    saved = load_checkpoint(unfinished(weights) / FILE_NAME)
    return saved["stats"].get("seconds", 0) if saved else 0


def replace_with_fresh(staged: Plan, plan: Plan) -> None:
    """New files get the old keys, so whatever the old ones made has to go, or it would pass for current."""
    pairs = zip(staged.steps(), plan.steps(), strict=True)
    moves = [(new, old) for new, old in pairs if new.path != old.path]
    _discard_made_from({new.key for new, _ in moves}, work_dir())
    for new, old in moves:
        if isinstance(new, Training) and isinstance(old, Training):
            _move(new.prior_path.parent, old.prior_path.parent)
            _move(new.path.parent, old.path.parent)
        else:
            _move(_manifest_path(new.path), _manifest_path(old.path))
            _move(new.path, old.path)


def _discard_made_from(keys: set[str], root: Path) -> None:
    for path in root.glob("records/[!.]*.json"):
        with suppress(BadInput):  # a damaged record is never used
            if keys.intersection(step.key for step in read_record(path).steps):
                path.unlink(missing_ok=True)
    for path in root.glob("predictions/[!.]*.json"):
        if keys.intersection(read_manifest(path).needs):
            path.unlink(missing_ok=True)
    for training in list(root.glob(f"training/*-{'[0-9a-f]' * 16}")):
        if keys.intersection(read_manifest(training / WEIGHTS_NAME).needs):
            _set_aside(training)


def _set_aside(training: Path) -> None:
    """Keep an outdated training, which may have taken days. Its hidden lock file stays, as it may be held."""
    aside = training.with_name(f"{training.name}-outdated")
    say(f"The outdated training moves to {aside}.")
    shutil.rmtree(aside, ignore_errors=True)
    for file in list(training.glob("[!.]*")):
        _move(file, aside / file.name)


def _move(new: Path, old: Path) -> None:
    if new.exists():
        old.parent.mkdir(parents=True, exist_ok=True)
        if old.is_dir():
            shutil.rmtree(old)
        new.replace(old)


def current_record(plan: Plan, store: Store) -> Record | None:
    """Return the record that a table may show for the plan."""
    for folder in store.folders:
        path, published = folder / file_name(plan.request, plan.key), folder != work_dir() / "records"
        if path.exists() and not why_stale(record := read_record(path), plan, published):
            return record
    return None


def cached_record(plan: Plan, store: Store) -> Record | None:
    """Return the record that spares running the plan. An outside plugin always predicts again."""
    return current_record(plan, store) if plan.cacheable else None


def why_stale(record: Record, plan: Plan, published: bool = False) -> str:
    """Say what, if anything, has changed since `record` was measured for the plan's request."""
    if record.keys.score == plan.key:
        pairs = zip(plan.steps(), record.steps, strict=False)
        return next(filter(None, (what_changed(step.adapter, it.reads, published) for step, it in pairs)), "")
    if not record.steps:
        return "it was measured by release 0.1.0, whose keys did not cover the method's code"
    for then, now in zip(record.steps, steps_of(plan), strict=False):
        names = [it for it in {**then.covers, **now.covers} if then.covers.get(it) != now.covers.get(it)]
        if names:
            changes = ", ".join(_change(name, then.covers, now.covers) for name in names)
            return f"{changes} ({now.covers['method']})" if "method" in now.covers else changes
    return "its settings, its data or a version changed"


def _change(name: str, then: dict[str, Any], now: dict[str, Any]) -> str:
    if "." in name or name == "post" or name.endswith("version"):
        return f"{name} went from {then.get(name, 'unset')} to {now.get(name, 'unset')}"
    return f"the {name} changed"


def carry_over(folder: Path, methods: list[str]) -> Iterator[Path]:
    """Give their new keys to the records that only an edit to these methods' code has made stale."""
    for path in sorted(folder.glob("[!.]*.json")):
        record = read_record(path)
        if not any(step.covers.get("method") in methods for step in record.steps):
            continue
        try:
            plan = make_plan(record.request, record.fingerprints)
        except BadInput:  # the gate reports it
            continue
        steps, edited = steps_of(plan), set()
        for step, then, now in zip(plan.steps(), record.steps, steps, strict=False):
            if then.covers.get("code") != now.covers["code"] or what_changed(step.adapter, then.reads, True):
                edited.add(step.adapter.name)
            now.reads = refreshed(step.adapter, then.reads)
        if record.keys.lineage == plan.lineage and edited and edited <= set(methods):
            new = write_record(msgspec.structs.replace(record, keys=keys_of(plan), steps=steps), folder)
            if new != path:
                path.unlink()
            yield new


def steps_of(plan: Plan) -> list[StepRecord]:
    steps = []
    for step in plan.steps():
        settings, reads = msgspec.to_builtins(step.adapter.settings), read_manifest(step.path).reads
        steps.append(StepRecord(str(step), step.key, step.values, settings, reads))
    return [*steps, StepRecord(f"score on {plan.truth.name}", plan.key, plan.values)]


def keys_of(plan: Plan) -> Keys:
    return Keys([step.key for step in plan.trainings], plan.prediction.key, plan.key, plan.lineage)
