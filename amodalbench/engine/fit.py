"""Train any module on an MMEngine Runner. An interrupted run resumes to the same weights and curve."""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import torch
from mmengine import dist
from mmengine.hooks import Hook
from torch import nn

from amodalbench.engine import devices, processes
from amodalbench.engine.checkpoint import (
    FILE_NAME,
    load_checkpoint,
    load_state,
    save_checkpoint,
    trained_state,
)
from amodalbench.engine.logs import CurveBackend, logging_parts, restore_unlogged, unlogged
from amodalbench.engine.loop import ProgressHook, ResumableLoop, StepHook, TrainStats, Validation
from amodalbench.engine.runner import QuietRunner, loader, progress
from amodalbench.engine.schedule import Batches, Samples, build_optimizer, passes_per_step, total_steps
from amodalbench.errors import BadInput, RunFailed
from amodalbench.settings import Schedule

CHECKPOINT_SECONDS = 20.0
CHECKPOINT_SHARE = 0.01  # large models save less often, so that saving takes no more of the time than this
SHARED_MEMORY_BYTES = 2**30  # workers hand their batches over through it, and Docker's default is 64 MB


class CheckpointHook(Hook):
    """Saves now and then, and after each validation.

    `keep_if_best` follows a validation's checkpoint, and is called again on resuming, so that no kill can
    set the two at odds.
    """

    priority = "VERY_LOW"  # after the step has been logged

    def __init__(self, path: Path, state: Callable[[], Any], keep_if_best: Callable[[], None]) -> None:
        self.path, self.state, self.keep_if_best = path, state, keep_if_best
        self.due = time.monotonic() + CHECKPOINT_SECONDS

    def before_train(self, runner: Any) -> None:
        self.keep_if_best()

    def after_train_iter(self, runner: Any, **step: Any) -> None:
        # A run that resumed from just before a validation would skip it.
        if time.monotonic() >= self.due and runner.iter + 1 not in runner.train_loop.val_steps:
            self._save()

    def after_validation(self, runner: Any, score: float | None) -> None:
        self._save()
        self.keep_if_best()

    def _save(self) -> None:
        started = time.monotonic()
        if dist.is_main_process():
            save_checkpoint(self.path, self.state())
        self.due = started + max(CHECKPOINT_SECONDS, (time.monotonic() - started) / CHECKPOINT_SHARE)


def fit(
    model: nn.Module,
    samples: Samples,
    schedule: Schedule,
    folder: Path,
    seed: int,
    title: str = "training",
    *,
    logs: Path | None = None,
    about: Any = None,
    validation: Validation | None = None,
    keep_best: Callable[[TrainStats], None] | None = None,
) -> TrainStats:
    """Train `model` in place, from the checkpoint in `folder` if there is one.

    `model(batch)` returns named scalar losses, whose sum is minimised. The curve goes to the folder `logs`,
    or else to `folder`. Checkpoints store the plain values `about`. `keep_best` is called on the first
    rank whenever `model` holds the best weights that `validation` has seen.
    """
    batches = Batches(samples, schedule.batch_size, seed, passes_per_step(schedule))
    steps = total_steps(schedule, len(samples))
    saved = _resume(model, folder / FILE_NAME)
    stats = TrainStats(**saved.get("stats", {}))
    curve = CurveBackend(logs or folder, saved.get("curve", []))
    runner = QuietRunner(
        model,
        folder,
        seed,
        sync_batch_norm=(schedule.device_batch or schedule.batch_size) >= schedule.batch_size,
        train_dataloader=loader(batches, range(stats.steps, steps), _workers(schedule, batches)),
        **logging_parts(schedule, curve),
    )
    # Built only now that the Runner has moved the parameters to their device.
    runner.optim_wrapper = build_optimizer(model, schedule)
    if saved:
        runner.optim_wrapper.load_state_dict(saved["optimizer"])
        restore_unlogged(runner, saved["unlogged"])
    runner._train_loop = ResumableLoop(runner, steps, stats, validation, schedule.validations)

    def state() -> dict[str, Any]:
        return {
            "model": trained_state(model),
            "optimizer": runner.optim_wrapper.state_dict(),
            "stats": msgspec.to_builtins(stats),
            "curve": curve.rows,
            "unlogged": unlogged(runner),
            "about": about,
        }

    def keep_if_best() -> None:
        is_best = validation and validation.best_step(curve.rows) == runner.iter
        if is_best and keep_best and dist.is_main_process():
            keep_best(stats)

    runner.register_hook(StepHook(schedule, len(samples), stats, title))
    runner.register_hook(CheckpointHook(folder / FILE_NAME, state, keep_if_best))
    torch.set_flush_denormal(True)  # tiny gradients otherwise slow a CPU several times over
    try:
        with closing(runner.visualizer), progress(title, steps, stats.steps) as bar:
            runner.register_hook(ProgressHook(bar, stats))
            runner.train()
    except torch.OutOfMemoryError as error:
        raise RunFailed(
            f"{title}: {devices.device()} ran out of memory at {batches.pass_size} sample(s) a pass. "
            "Lower train.device_batch, or set train.mixed_precision=true."
        ) from error
    finally:
        torch.set_flush_denormal(False)
    return stats


def _workers(schedule: Schedule, batches: Batches) -> int:
    """Count the processes that prepare batches. There are none if preparing one runs a layer.

    A forked process can't use CUDA, and on a CPU it would keep the weights of the first step.
    """
    workers = processes.loader_workers() if schedule.workers is None else schedule.workers
    if not workers:
        return 0
    if schedule.workers is None and shutil.disk_usage("/dev/shm").free < SHARED_MEMORY_BYTES:
        processes.say("/dev/shm is small, so no workers prepare batches. In Docker, pass --shm-size 8g.")
        return 0
    layers: list[nn.Module] = []
    with nn.modules.module.register_module_forward_pre_hook(lambda layer, inputs: layers.append(layer)):
        batches[0]
    if layers:
        processes.say("The method runs a layer as it prepares a batch, so no workers prepare batches.")
        return 0
    return workers


def _resume(model: nn.Module, path: Path) -> dict[str, Any]:
    """Load the checkpoint's weights and return the rest of it, which is empty if there is none."""
    saved = load_checkpoint(path)
    if saved is None:
        return {}
    try:
        load_state(model, saved.pop("model"), path)
    except BadInput as error:
        raise RunFailed(
            f"{path} is of another network than the code now builds. Delete it to restart this training."
        ) from error
    return saved
