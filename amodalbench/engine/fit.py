"""Train any module on an MMEngine Runner, so that an interrupted run resumes to the same weights.

A step's batch, random numbers and learning rate depend only on the seed and the step's number.
"""

import math
import random
import time
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop
from torch import Tensor, nn
from tqdm import tqdm

from amodalbench.engine import processes
from amodalbench.engine.checkpoint import load_checkpoint, save_checkpoint
from amodalbench.engine.optimizer import build_optimizer, learning_rate, total_steps
from amodalbench.engine.runner import QuietRunner, loader, progress
from amodalbench.errors import BadInput, RunFailed
from amodalbench.settings import Schedule

CHECKPOINT_SECONDS = 20.0
CHECKPOINT_SHARE = 0.01  # large models save less often, so that saving takes no more of the time than this


class Samples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator) -> Any: ...

    def collate(self, items: list[Any]) -> Any: ...


class TrainStats(msgspec.Struct):
    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    data_seconds: float = 0.0  # the part of `seconds` spent waiting for a batch
    loss: float = 0.0  # a running mean over about the last 50 steps


class Batches:
    """This rank's share of each step's batch, going through the samples in a new order every epoch."""

    def __init__(self, samples: Samples, batch_size: int, seed: int) -> None:
        self.samples, self.batch_size, self.seed = samples, batch_size, seed
        self.rank, self.ranks = dist.get_dist_info()
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, step: int) -> Any:
        numbers = range(step * self.batch_size + self.rank, (step + 1) * self.batch_size, self.ranks)
        try:
            return self.samples.collate([self._draw(number) for number in numbers])
        except BadInput as error:  # raised in a loader's worker, it would arrive wrapped in a traceback
            return error

    def _draw(self, number: int) -> Any:
        epoch, position = divmod(number, len(self.samples))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.samples))
        return self.samples.draw(int(self._order[position]), np.random.default_rng([self.seed, 1, number]))


class ResumableLoop(IterBasedTrainLoop):
    """Starts at `stats.steps` directly, where MMEngine's loop would load every skipped batch."""

    def __init__(self, runner: Any, dataloader: Any, max_iters: int, stats: TrainStats) -> None:
        super().__init__(runner, dataloader, max_iters)
        self.stats, self._iter = stats, stats.steps

    def run(self) -> nn.Module:
        self.runner.call_hook("before_train")
        self.runner.model.train()
        while self.iter < self.max_iters:
            started, cpu_started = time.perf_counter(), time.process_time()
            batch = next(self.dataloader_iterator)
            if isinstance(batch["batch"], BadInput):
                raise batch["batch"]
            self.stats.data_seconds += time.perf_counter() - started
            self.run_iter(batch)
            self.stats.seconds += time.perf_counter() - started
            self.stats.cpu_seconds += time.process_time() - cpu_started
        self.runner.call_hook("after_train")
        return self.runner.model


class StepHook(Hook):
    """Sets each step's rate and random state, and stops at a loss that is not a number."""

    def __init__(self, schedule: Schedule, samples: int, stats: TrainStats, title: str) -> None:
        self.schedule, self.samples, self.stats, self.title = schedule, samples, stats, title

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        for group in runner.optim_wrapper.optimizer.param_groups:
            group["lr"] = learning_rate(self.schedule, batch_idx, self.samples)
        seed = int(np.random.SeedSequence([runner.seed, 2, batch_idx, runner.rank]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available():
            torch.cuda.manual_seed(seed)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any, outputs: dict[str, Tensor]
    ) -> None:
        loss = outputs["loss"].item()
        if not math.isfinite(loss):
            bad = [name.removeprefix("loss/") for name, value in outputs.items() if not value.isfinite()]
            raise RunFailed(
                f"{self.title}: the loss is {loss} at step {batch_idx + 1} ({', '.join(bad[1:])}). "
                "No record was written. A lower train.lr may help."
            )
        self.stats.steps = batch_idx + 1
        self.stats.loss += (loss - self.stats.loss) / min(self.stats.steps, 50)


class ProgressHook(Hook):
    def __init__(self, bar: tqdm, stats: TrainStats) -> None:
        self.bar, self.stats = bar, stats

    def after_train_iter(self, runner: Any, **step: Any) -> None:
        self.bar.set_postfix_str(f"loss {self.stats.loss:.4f}", refresh=False)
        self.bar.update()


class CheckpointHook(Hook):
    def __init__(self, path: Path, model: nn.Module, stats: TrainStats) -> None:
        self.path, self.model, self.stats = path, model, stats
        self.due = time.monotonic() + CHECKPOINT_SECONDS

    def after_train_iter(self, runner: Any, **step: Any) -> None:
        started = time.monotonic()
        if started < self.due or not dist.is_main_process():
            return
        state = {"model": self.model.state_dict(), "optimizer": runner.optim_wrapper.state_dict()}
        save_checkpoint(self.path, {**state, "stats": msgspec.to_builtins(self.stats)})
        self.due = started + max(CHECKPOINT_SECONDS, (time.monotonic() - started) / CHECKPOINT_SHARE)


def fit(
    model: nn.Module, samples: Samples, schedule: Schedule, folder: Path, seed: int, title: str = "training"
) -> TrainStats:
    """Train `model` in place, from the checkpoint in `folder` if there is one.

    `model(batch)` returns named scalar losses, whose sum is minimised.
    """
    if schedule.batch_size % dist.get_world_size():
        raise BadInput(
            f"train.batch_size is {schedule.batch_size} over all processes, which {dist.get_world_size()} "
            "processes can't share equally. To use more GPUs, run several trainings at once with --jobs."
        )
    path = folder / "checkpoint.pt"
    saved = load_checkpoint(path)
    stats = TrainStats(**saved["stats"]) if saved else TrainStats()
    if saved:
        try:
            model.load_state_dict(saved["model"])
        except RuntimeError as error:
            raise RunFailed(
                f"{path} is of another network than the code now builds. Delete it to restart this training."
            ) from error
    steps = total_steps(schedule, len(samples))
    batches = Batches(samples, schedule.batch_size, seed)
    runner = QuietRunner(
        model,
        folder,
        seed,
        train_dataloader=loader(batches, range(stats.steps, steps), processes.loader_workers()),
        train_cfg={},
        optim_wrapper={},
        custom_hooks=[
            StepHook(schedule, len(samples), stats, title),
            CheckpointHook(path, model, stats),
        ],
    )
    # Built only now that the Runner has moved the parameters to their device.
    runner.optim_wrapper = build_optimizer(model, schedule)
    if saved:
        runner.optim_wrapper.load_state_dict(saved["optimizer"])
    runner._train_loop = ResumableLoop(runner, runner._train_dataloader, steps, stats)
    torch.set_flush_denormal(True)  # tiny gradients otherwise slow a CPU several times over
    try:
        with progress(title, steps, stats.steps) as bar:
            runner.register_hook(ProgressHook(bar, stats))
            runner.train()
    finally:
        torch.set_flush_denormal(False)
    return stats
