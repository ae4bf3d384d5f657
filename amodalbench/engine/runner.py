"""Adapt MMEngine's Runner and its logging, so that they store no configs or pickles and print nothing.

Hooks fill the Runner's message hub, and its visualizer's backends get the means.
"""

import gc
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
from mmengine import dist
from mmengine.hooks import LoggerHook, RuntimeInfoHook
from mmengine.logging import MMLogger
from mmengine.model import BaseModel, MMDistributedDataParallel
from mmengine.runner import LogProcessor, Runner
from mmengine.visualization import BaseVisBackend, TensorboardVisBackend, Visualizer, WandbVisBackend
from torch import Tensor, nn
from torch.utils.data import DataLoader

from amodalbench.engine import devices
from amodalbench.engine.curve import FILE_NAME, Row
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.settings import Schedule


class _Wrapped(BaseModel):
    """Presents a module with `forward(batch) -> losses` to MMEngine."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.inner = module

    def init_weights(self) -> None:
        """Modules arrive initialised; MMEngine's pass over them would undo pretrained weights."""

    def forward(self, batch: Any, mode: str) -> dict[str, Tensor]:
        # MMEngine sums only the entries with "loss" in their name.
        return {f"loss/{name}": value for name, value in self.inner(batch).items()}


class QuietRunner(Runner):
    def __init__(
        self, module: nn.Module, batches: Any, schedule: Schedule, folder: Path, seed: int, curve: Any
    ) -> None:
        self._sync_batch_norm = (schedule.device_batch or schedule.batch_size) >= schedule.batch_size
        super().__init__(
            _Wrapped(module),
            str(folder),
            train_dataloader=batches,
            train_cfg={},  # `fit` sets the loop and the optimiser once the model is on its device
            optim_wrapper={},
            launcher="pytorch" if dist.is_distributed() else "none",
            env_cfg={},
            default_scope=None,
            default_hooks={
                "runtime_info": _RuntimeInfoHook(),
                "logger": _LoggerHook(schedule.log_every, ignore_last=False, log_metric_by_epoch=False),
                # The loop seeds, sets the rate and saves in its own way, for exact resuming.
                **dict.fromkeys(("sampler_seed", "param_scheduler", "checkpoint")),
            },
            visualizer=Visualizer("training", vis_backends=_backends(schedule, curve)),
            log_processor=_LogProcessor(schedule.log_every, by_epoch=False, log_with_hierarchy=True),
            experiment_name=uuid4().hex,  # runners that start in one second would share a message hub
            randomness={"seed": seed},
        )

    def wrap_model(self, model_wrapper_cfg: None, model: nn.Module) -> nn.Module:
        model, on_cuda = devices.place(model), devices.on_cuda()
        if not self.distributed:
            return model
        return MMDistributedDataParallel(
            # Torch synchronises BatchNorm on CUDA only.
            nn.SyncBatchNorm.convert_sync_batchnorm(model) if on_cuda and self._sync_batch_norm else model,
            device_ids=[devices.device().index] if on_cuda else None,
            broadcast_buffers=False,
            find_unused_parameters=True,
        )

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = MMLogger.get_instance("amodalbench")
        logger.handlers = [logging.StreamHandler(sys.__stderr__)]
        logger.setLevel(logging.ERROR)
        return logger

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        """Records hold the versions; collecting them here would start a compiler on every run."""

    def dump_config(self) -> None:
        """Settings are stored as JSON, with the weights and in the record."""


class _Loader(DataLoader[Any]):
    def __iter__(self) -> Any:
        gc.freeze()  # or a worker's collector would write to every object, and so copy the dataset
        try:
            return super().__iter__()
        finally:
            gc.unfreeze()


def loader(items: Any, indices: range, workers: int) -> DataLoader[Any]:
    """Read `items[i]` for each index, as it is. Workers send items back pickled."""
    return _Loader(
        items,
        batch_size=None,
        sampler=indices,
        collate_fn=lambda item: {"batch": item},
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # `items` holds caches that can't be pickled
    )


class CurveBackend(BaseVisBackend):
    """Writes the curve file. It starts from a checkpoint's rows, so steps that a kill undid are dropped."""

    def __init__(self, save_dir: Path, rows: list[Row]) -> None:
        super().__init__(str(save_dir))
        self.path, self.rows = save_dir / FILE_NAME, rows
        if dist.is_main_process():
            self._init_env()

    @property
    def experiment(self) -> "CurveBackend":
        return self

    def _init_env(self) -> None:
        write_atomic(self.path, msgspec.json.Encoder().encode_lines(self.rows))

    def add_scalars(self, scalar_dict: dict[str, Any], step: int = 0, file_path: Any = None) -> None:
        row: Row = {"step": step} | {name: float(it) for name, it in scalar_dict.items() if name != "iter"}
        self.rows.append(row)
        with self.path.open("ab") as file:
            file.write(msgspec.json.encode(row) + b"\n")


class _WandbBackend(WandbVisBackend):
    def add_scalars(self, scalar_dict: dict[str, Any], step: int = 0, file_path: Any = None) -> None:
        super().add_scalars({**scalar_dict, "iter": step})  # MMEngine's backend ignores `step`


class _RuntimeInfoHook(RuntimeInfoHook):
    def before_run(self, runner: Any) -> None:
        """There is no config to format, and the user's git commit is no part of a run."""


class _LoggerHook(LoggerHook):
    """Empties the hub of what it has logged: each mean then covers its own interval, and memory is flat."""

    def end_of_epoch(self, dataloader: Any, batch_idx: int) -> bool:
        return batch_idx + 1 == dataloader.sampler.stop  # a resumed loader is shorter than the training

    def after_train_iter(self, runner: Any, batch_idx: int, **step: Any) -> None:
        super().after_train_iter(runner, batch_idx, **step)
        if self.every_n_inner_iters(batch_idx, self.interval):
            runner.message_hub.log_scalars.clear()

    def after_run(self, runner: Any) -> None:
        """`fit` closes the backends, also after a failure."""


class _LogProcessor(LogProcessor):
    def _get_max_memory(self, runner: Any) -> int:
        return devices.peak_memory() // 2**20  # MMEngine's opens a GPU even in a run on the CPU


def _backends(schedule: Schedule, curve: CurveBackend) -> list[BaseVisBackend]:
    """Add the dashboards, which write beside the curve's file."""
    folder, backends = curve.path.parent, [curve]
    wanted = (schedule.log_to,) if isinstance(schedule.log_to, str) else schedule.log_to
    for name in wanted:
        if not find_spec(name):
            raise BadInput(f"log_to={name} needs that package: install amodalbench with its [{name}] extra")
    if "tensorboard" in wanted:
        backends.append(TensorboardVisBackend(str(folder / "tensorboard")))
    if "wandb" in wanted:
        project = os.environ.get("WANDB_PROJECT", "amodalbench")
        run = {"project": project, "name": folder.name, "group": folder.name}
        backends.append(_WandbBackend(str(folder), run, [{"name": "*", "step_metric": "iter"}]))
    return backends
