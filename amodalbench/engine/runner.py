"""MMEngine's Runner, without its stored configs, pickles and chatter on standard output."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from mmengine import dist
from mmengine.logging import MMLogger
from mmengine.model import BaseModel, MMDistributedDataParallel
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from amodalbench.engine import devices

# All off unless asked for. Checkpoints and the learning rate have hooks of our own, for exact resuming.
DEFAULT_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")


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
        self, module: nn.Module, folder: Path, seed: int, sync_batch_norm: bool, **parts: Any
    ) -> None:
        self._sync_batch_norm = sync_batch_norm
        super().__init__(
            _Wrapped(module),
            str(folder),
            train_cfg={},  # `fit` sets the loop and the optimiser once the model is on its device
            optim_wrapper={},
            launcher="pytorch" if dist.is_distributed() else "none",
            env_cfg={},
            default_scope=None,
            default_hooks=dict.fromkeys(DEFAULT_HOOKS) | parts.pop("default_hooks"),
            experiment_name=uuid4().hex,  # runners that start in one second would share a message hub
            randomness={"seed": seed},
            **parts,
        )

    def wrap_model(self, model_wrapper_cfg: None, model: nn.Module) -> nn.Module:
        on_cuda = devices.on_cuda()
        if on_cuda:
            torch.cuda.set_device(devices.device())
        model = model.to(devices.device())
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
        if MMLogger.check_instance_created("amodalbench"):
            return MMLogger.get_instance("amodalbench")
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


def progress(title: str, total: int, done: int = 0, unit: str = "step") -> tqdm:
    """Make a bar with the time remaining. In a log, or beside other jobs, it is a line now and then."""
    live = sys.stderr.isatty() and "AMODALBENCH_JOBS" not in os.environ
    interval = 0.2 if live else 30.0
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        disable=not dist.is_main_process(),
        file=sys.stderr if live else _Lines(),
        mininterval=interval,
        maxinterval=interval * 4,
        ncols=None if live else 0,
        smoothing=0.1,
    )


class _Lines:
    """Turns tqdm's redrawn line into whole lines."""

    def write(self, text: str) -> None:
        if text.strip():
            sys.stderr.write(f"{text.strip()}\n")

    def flush(self) -> None:
        sys.stderr.flush()
