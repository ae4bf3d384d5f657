"""Read someone else's weights, from the Hugging Face hub or from a file, without running their code."""

import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from amodalbench.errors import BadInput
from amodalbench.files import data_dir

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = {".pth", ".pt", ".bin", ".ckpt", ".pkl", ".tar", ".safetensors"}
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")


def read_weights(source: str) -> dict[str, Tensor]:
    """The CPU tensors of a file, or of a hub model such as `timm/resnet50.tv_in1k`, by parameter name."""
    state = _load(_locate(source), source)
    for wrapper in ("model", "state_dict"):
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    entries = state.items() if isinstance(state, Mapping) else ()
    weights = {str(key).removeprefix("module."): each for key, each in entries if isinstance(each, Tensor)}
    if not weights:
        raise BadInput(f"{source}: holds no named tensors, at its top level or under `model` or `state_dict`")
    return weights


def local_file(source: str) -> Path | None:
    """The file that `source` names, here or in the data folder. It may be a copy of a hub model's folder."""
    places = (Path(source).expanduser(), data_dir() / source)
    files = (file for place in places for file in (place, *(place / name for name in _HUB_FILES)))
    return next((file for file in files if file.is_file()), None)


def _locate(source: str) -> Path:
    if file := local_file(source):
        return file
    if Path(source).is_dir():
        raise BadInput(f"{source}: this folder has no {' or '.join(_HUB_FILES)}")
    if Path(source).suffix in _FILE_SUFFIXES or not _HUB_NAME.fullmatch(source):
        raise BadInput(
            f"{source}: no such weights file, here or in {data_dir()}, and not a Hugging Face name"
        )
    return _download(source)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    for file in _HUB_FILES:
        try:
            return Path(hf_hub_download(name, file))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the client's own errors, and those of whichever HTTP library it uses
            raise BadInput(
                f"{name}: can't get these weights from Hugging Face ({type(error).__name__}). "
                "Check the name and the connection, or download them and name the file."
            ) from error
    raise BadInput(f"{name}: this Hugging Face model has no {' or '.join(_HUB_FILES)}")


def _load(path: Path, source: str) -> object:
    try:
        with path.open("rb") as file:
            # Safetensors opens with eight bytes of length and then a JSON header.
            is_safetensors = file.read(9)[8:] == b"{"
            file.seek(0)
            if is_safetensors:
                return safetensors.torch.load_file(path)
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise BadInput(
            f"{source}: can't be read as safetensors or as a torch file of plain tensors "
            f"({type(error).__name__}). Pickled Python objects are never loaded, since they can run code."
        ) from error
