"""Train any module on an MMEngine Runner. An interrupted run resumes to the same weights and curve."""

import math
import random
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop
from torch import Tensor, nn

from amodalbench.engine import Items, Samples, checkpoint, devices, processes
from amodalbench.engine.curve import Row
from amodalbench.engine.infer import Predictions, predict_items
from amodalbench.engine.processes import on_first_rank, progress, say
from amodalbench.engine.runner import CurveBackend, QuietRunner, loader
from amodalbench.engine.schedule import Batches, build_optimizer, learning_rate, passes_per_step, total_steps
from amodalbench.errors import BadInput, RunFailed
from amodalbench.settings import Schedule

CHECKPOINT_SECONDS = 20.0
CHECKPOINT_SHARE = 0.01  # large models save less often, so that saving takes no more of the time than this
SHARED_MEMORY_BYTES = 2**30  # workers hand their batches over through it, and Docker's default is 64 MB


class TrainStats(msgspec.Struct):
    """Validation counts in none of the times."""

    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    data_seconds: float = 0.0  # the part of `seconds` spent waiting for a batch
    loss: float = 0.0  # a running mean over about the last 50 steps


@dataclass(frozen=True)
class Validation:
    predictor: Any  # the model in training, or a view of it
    items: Items
    score: Callable[[Predictions], Mapping[str, float | None]]  # from all items' predictions, in order
    metric: str  # the one whose highest value marks the best weights
    keep_best: Callable[[TrainStats], None] | None = None  # the first rank calls it while the model has those

    def run(self) -> dict[str, float]:
        """Share the items among the ranks, and give every rank the metrics that are defined."""
        rank, ranks = dist.get_dist_info()
        mine = list(predict_items(self.predictor, self.items, range(rank, len(self.items), ranks)))
        shares = dist.all_gather_object(mine)
        found = [each for at in range(len(self.items)) for each in shares[at % ranks][at // ranks]]
        scores = on_first_rank(lambda: self.score(found))
        return {name: value for name, value in scores.items() if value is not None}


def validation_steps(steps: int, validations: int) -> set[int]:
    """Space the validations evenly, with one at the last step."""
    count = min(validations, steps)
    return {steps * number // count for number in range(1, count + 1)}


class ResumableLoop(IterBasedTrainLoop):
    """Starts at `stats.steps` directly, where MMEngine's loop would load every skipped batch.

    An iteration is a whole optimiser step, however many passes it accumulates. So rates, logs and
    checkpoints count the same steps with accumulation as without, and none falls between two passes.
    """

    def __init__(
        self, runner: Any, schedule: Schedule, stats: TrainStats, validation: Validation | None, title: str
    ) -> None:
        self.batches = runner._train_dataloader.dataset
        super().__init__(runner, runner._train_dataloader, total_steps(schedule, len(self.batches.samples)))
        self.schedule, self.stats, self.validation, self.title = schedule, stats, validation, title
        self._iter, self._validated = stats.steps, ""
        self.val_steps = validation_steps(self.max_iters, schedule.validations) if validation else set()

    def run(self) -> nn.Module:
        runner, passes = self.runner, self.batches.passes
        done, total = self.iter * passes, self.max_iters * passes
        runner.optim_wrapper.initialize_count_status(runner.model, done, total)
        with progress(self.title, self.max_iters, self.iter) as bar:
            runner.call_hook("before_train")
            for end in sorted(step for step in {*self.val_steps, self.max_iters} if step > self.iter):
                runner.call_hook("before_train_epoch")  # restarts the timer
                runner.model.train()
                while self.iter < end:
                    self._timed_step()
                    bar.set_postfix_str(f"loss {self.stats.loss:.4f}{self._validated}", refresh=False)
                    bar.update()
                if self.validation and end in self.val_steps:
                    self._validate(self.validation)
                    bar.set_postfix_str(f"loss {self.stats.loss:.4f}{self._validated}", refresh=False)
            runner.call_hook("after_train")
        return runner.model

    def run_iter(self, data_batch: list[Any]) -> None:
        runner = self.runner
        self._set_rate_and_seed()
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=data_batch)
        totals: dict[str, Tensor] = {}
        for batch in data_batch:
            for name, loss in runner.model.train_step({"batch": batch}, runner.optim_wrapper).items():
                totals[name] = totals.get(name, 0) + loss.detach().float()
        outputs = {name: total / len(data_batch) for name, total in totals.items()}
        self._count_step(outputs)
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _timed_step(self) -> None:
        started, cpu_started = time.perf_counter(), time.process_time()
        batches = next(self.dataloader_iterator)["batch"]
        if isinstance(batches, BadInput):
            raise batches
        self.stats.data_seconds += time.perf_counter() - started
        self.run_iter(batches)
        self.stats.seconds += time.perf_counter() - started
        self.stats.cpu_seconds += time.process_time() - cpu_started

    def _set_rate_and_seed(self) -> None:
        """Make a step depend on the seed and its own number alone, so that resuming is exact."""
        runner, rate = self.runner, learning_rate(self.schedule, self.iter, len(self.batches.samples))
        for group in runner.optim_wrapper.param_groups:
            group["lr"] = rate * group.get("lr_mult", 1)
        seed = int(np.random.SeedSequence([runner.seed, 2, self.iter, runner.rank]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` visits every backend, slowly
        devices.seed_gpu(seed)

    def _count_step(self, outputs: dict[str, Tensor]) -> None:
        loss = outputs["loss"].item()
        if not math.isfinite(loss):
            bad = [name.removeprefix("loss/") for name, value in outputs.items() if not value.isfinite()]
            raise RunFailed(
                f"{self.title}: the loss is {loss} at step {self.iter + 1} ({', '.join(bad[1:])}). "
                "No record was written. A lower train.lr may help."
            )
        self.stats.steps = self.iter + 1
        self.stats.loss += (loss - self.stats.loss) / min(self.stats.steps, 50)

    def _validate(self, validation: Validation) -> None:
        self.runner.model.eval()
        try:
            metrics = validation.run()
        except BadInput as error:
            raise BadInput(f"validation: {error} (--set train.validations=0 goes on without it)") from error
        self.runner.visualizer.add_scalars({f"val/{name}": it for name, it in metrics.items()}, self.iter)
        if (metric := validation.metric) in metrics:
            self._validated = f", val {metric} {metrics[metric]:.1f} at step {self.iter}"
        self.runner.call_hook("after_validation")


class CheckpointHook(Hook):
    """Saves now and then, and after each validation.

    `keep_best` follows a validation's checkpoint, and is called again on resuming, so that no kill can
    set the two at odds.
    """

    priority = "VERY_LOW"  # after the step has been logged

    def __init__(self, path: Path, model: nn.Module, rows: list[Row], about: Any) -> None:
        self.path, self.model, self.rows, self.about = path, model, rows, about
        self.due = time.monotonic() + CHECKPOINT_SECONDS

    def before_train(self, runner: Any) -> None:
        self._keep_if_best(runner.train_loop)

    def after_train_iter(self, runner: Any, **step: Any) -> None:
        # A run that resumed from just before a validation would skip it.
        if time.monotonic() >= self.due and runner.iter + 1 not in runner.train_loop.val_steps:
            self._save(runner)

    def after_validation(self, runner: Any) -> None:
        self._save(runner)
        self._keep_if_best(runner.train_loop)

    @dist.master_only
    def _keep_if_best(self, loop: ResumableLoop) -> None:
        if loop.validation and loop.validation.keep_best:
            name = f"val/{loop.validation.metric}"
            scored = [row for row in self.rows if name in row]  # `max` takes the earliest of equals
            if scored and max(scored, key=lambda row: row[name] or 0)["step"] == loop.iter:
                loop.validation.keep_best(loop.stats)

    @dist.master_only
    def _save(self, runner: Any) -> None:
        started = time.monotonic()
        state = {
            "model": checkpoint.trained_state(self.model),
            "optimizer": runner.optim_wrapper.state_dict(),
            "stats": msgspec.to_builtins(runner.train_loop.stats),
            "curve": self.rows,
            # A resumed run needs the values since the curve's last row, to make the next one.
            "unlogged": {name: it.data[0].tolist() for name, it in runner.message_hub.log_scalars.items()},
            "about": self.about,
        }
        checkpoint.save_checkpoint(self.path, state)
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
) -> TrainStats:
    """Train `model` in place, from the checkpoint in `folder` if there is one.

    `model(batch)` returns named scalar losses, whose sum is minimised. The curve goes to the folder `logs`,
    or else to `folder`. Checkpoints store the plain values `about`.
    """
    batches = Batches(samples, schedule.batch_size, seed, passes_per_step(schedule))
    saved = _resume(model, path := folder / checkpoint.FILE_NAME)
    stats = TrainStats(**saved.get("stats", {}))
    curve = CurveBackend(logs or folder, saved.get("curve", []))
    steps_left = range(stats.steps, total_steps(schedule, len(samples)))
    data = loader(batches, steps_left, _workers(schedule, batches))
    runner = QuietRunner(model, data, schedule, folder, seed, curve)
    # Built only now that the Runner has moved the parameters to their device.
    runner.optim_wrapper = build_optimizer(model, schedule)
    if saved:
        runner.optim_wrapper.load_state_dict(saved["optimizer"])
        for name, values in saved["unlogged"].items():
            for value in values:
                runner.message_hub.update_scalar(name, value)
    runner._train_loop = ResumableLoop(runner, schedule, stats, validation, title)
    runner.register_hook(CheckpointHook(path, model, curve.rows, about))
    torch.set_flush_denormal(True)  # tiny gradients otherwise slow a CPU several times over
    try:
        with closing(runner.visualizer):
            runner.train()
    except torch.OutOfMemoryError as error:
        size = schedule.batch_size // batches.ranks // batches.passes
        raise RunFailed(
            f"{title}: {devices.device()} ran out of memory at {size} sample(s) a pass. "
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
        say("/dev/shm is small, so no workers prepare batches. In Docker, pass --shm-size 8g.")
        return 0
    layers: list[nn.Module] = []
    with nn.modules.module.register_module_forward_pre_hook(lambda layer, inputs: layers.append(layer)):
        batches[0]
    if layers:
        say("The method runs a layer as it prepares a batch, so no workers prepare batches.")
    return 0 if layers else workers


def _resume(model: nn.Module, path: Path) -> dict[str, Any]:
    """Load the checkpoint's weights and return the rest of it, which is empty if there is none."""
    if (saved := checkpoint.load_checkpoint(path)) is None:
        return {}
    try:
        checkpoint.load_state(model, saved.pop("model"), path)
    except BadInput as error:
        raise RunFailed(
            f"{path} is of another network than the code now builds. Delete it to restart this training."
        ) from error
    return saved
