"""Trained weights: a safetensors file whose metadata says how to rebuild the model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from amodalbench.data.schema import Id
from amodalbench.engine.fit import TrainStats
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic

FORMAT_VERSION = 1


class Header(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    method: str
    method_version: int
    task: Literal["completion", "detection"]
    settings: dict[str, Any]
    categories: list[tuple[Id, str]]  # id and name, by label
    stats: TrainStats
    hardware: str


def save_weights(path: Path, module: nn.Module, header: Header) -> None:
    # Copies, since safetensors refuses tensors that share memory.
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in module.state_dict().items()}
    write_atomic(path, safetensors.torch.save(tensors, {"amodalbench": msgspec.json.encode(header).decode()}))


def read_header(path: Path) -> Header | None:
    """None for weights that something else wrote."""
    if path.suffix != ".safetensors":
        return None
    if not path.is_file():
        raise BadInput(f"{path} is not a file")
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("amodalbench")
        header = msgspec.json.decode(text, type=Header) if text else None
    except (SafetensorError, msgspec.DecodeError) as error:
        raise BadInput(f"{path} is truncated or damaged ({error}). Delete it to train again.") from error
    if header and header.format_version > FORMAT_VERSION:
        raise BadInput(f"{path} has weights format {header.format_version}; upgrade amodalbench to read it")
    return header


def load_state(module: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()[:300]
        raise BadInput(
            f"{path} does not fit the model that this tier and these settings build: {problem}"
        ) from error
