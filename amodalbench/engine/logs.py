"""MMEngine's logging: hooks fill its message hub, and its visualizer's backends get the means."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from mmengine import dist
from mmengine.hooks import IterTimerHook, LoggerHook, RuntimeInfoHook
from mmengine.runner import LogProcessor
from mmengine.visualization import BaseVisBackend, TensorboardVisBackend, Visualizer, WandbVisBackend

from amodalbench.engine import devices
from amodalbench.engine.curve import FILE_NAME, Row
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.settings import Schedule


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


def logging_parts(schedule: Schedule, curve: CurveBackend) -> dict[str, Any]:
    """Return a Runner's arguments. Backends other than `curve` write beside its file."""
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
    return {
        "visualizer": Visualizer("training", vis_backends=backends),
        "log_processor": _LogProcessor(schedule.log_every, by_epoch=False, log_with_hierarchy=True),
        "default_hooks": {
            "runtime_info": _RuntimeInfoHook(),
            "timer": IterTimerHook(),
            "logger": _LoggerHook(schedule.log_every, ignore_last=False, log_metric_by_epoch=False),
        },
    }


def unlogged(runner: Any) -> dict[str, list[float]]:
    """Return the hub's values since the curve's last row, which a resumed run needs for the next one."""
    return {name: history.data[0].tolist() for name, history in runner.message_hub.log_scalars.items()}


def restore_unlogged(runner: Any, scalars: dict[str, list[float]]) -> None:
    for name, values in scalars.items():
        for value in values:
            runner.message_hub.update_scalar(name, value)
