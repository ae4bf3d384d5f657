"""Pick out a model's trained tensors, and store an unfinished training's checkpoint, which holds no code."""

import io
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import write_atomic

FILE_NAME = "checkpoint.pt"
FORMAT_VERSION = 2


def frozen_parts(model: nn.Module) -> dict[str, nn.Module]:
    """Return the submodules that a method names in `frozen`, by their path in `model`."""
    return {
        f"{path}.{part}".lstrip("."): module.get_submodule(part)
        for path, module in model.named_modules()
        if isinstance(parts := getattr(module, "frozen", None), tuple | list)
        for part in parts
    }


def freeze(model: nn.Module) -> None:
    for part in frozen_parts(model).values():
        part.requires_grad_(False).eval()
        # Otherwise the runner's `train()` would switch its dropout and BatchNorm on again.
        part.train = lambda mode=True, part=part: part  # type: ignore[method-assign,misc]


def trained_state(model: nn.Module) -> dict[str, Tensor]:
    prefixes = tuple(f"{path}." for path in frozen_parts(model))
    return {key: value for key, value in model.state_dict().items() if not key.startswith(prefixes)}


def load_state(model: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    """`state` may lack the frozen parts, which then stay as they are."""
    trained = trained_state(model)
    frozen = {key: value for key, value in model.state_dict().items() if key not in trained}
    try:
        model.load_state_dict({**frozen, **state} if frozen else state)
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()[:300]
        raise BadInput(
            f"{path} does not fit the model that this tier and these settings build: {problem}"
        ) from error


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Through memory, because torch's own writer reports a full disk as an iostream error.
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **state}, buffer)
    write_atomic(path, buffer.getvalue())


def peek_checkpoint(path: Path) -> dict[str, Any] | None:
    """Load a checkpoint, or return None for any other file, such as someone else's weights."""
    if path.suffix != Path(FILE_NAME).suffix or not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # spares loading all of someone else's tensors
            index = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl"))
        return load_checkpoint(path) if b"format_version" in index else None
    except (RunFailed, zipfile.BadZipFile):
        return None


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    advice = "Delete it to restart this training; finished runs are not affected."
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise RunFailed(f"{path} is truncated, damaged or holds more than tensors. {advice}") from error
    if not isinstance(state, dict) or state.get("format_version") not in (1, FORMAT_VERSION):
        raise RunFailed(f"{path} was not written by this release or an earlier one. {advice}")
    return {"curve": [], "unlogged": {}, "about": None, **state}  # version 1 had none of these
