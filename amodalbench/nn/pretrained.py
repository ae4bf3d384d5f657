"""Read someone else's weights, from the Hugging Face hub or from a file, without running their code."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from amodalbench.data.formats.plain_pickle import PickledArray, read_plain_pickle
from amodalbench.errors import BadInput
from amodalbench.files import data_dir

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = {".pth", ".pt", ".bin", ".ckpt", ".pkl", ".tar", ".safetensors"}
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")
# The commits of default backbones, so that a later upload cannot change what a training starts from.
_REVISIONS = {"timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"}
_LEGACY_TORCH_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")


class _Ignored:
    """Stands in for an object that a trainer saved beside the weights."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


# What MMEngine's `message_hub` and Detectron2's schedulers are made of. None of it is imported or called.
_BESIDE_WEIGHTS = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",
    "builtins.bytes",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
)


class Checkpoint(NamedTuple):
    weights: dict[str, Tensor]  # on the CPU, by parameter name
    config: str  # the text of the config that OpenMMLab's trainers save with them, or empty


def read_checkpoint(source: str) -> Checkpoint:
    """Read a file, or a hub model such as `timm/resnet50.tv_in1k`."""
    whole = state = _load(_locate(source), source)
    for wrapper in ("model", "state_dict", "blobs"):
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    weights = {}
    for key, each in state.items() if isinstance(state, Mapping) else ():
        if isinstance(each, PickledArray) and each.values.dtype.kind in "biuf":
            each = torch.from_numpy(each.values.astype(each.values.dtype.newbyteorder("=")))
        if isinstance(each, Tensor):
            weights[str(key).removeprefix("module.")] = each
    if not weights:
        raise BadInput(f"{source}: holds no named tensors, at its top level or under `model` or `state_dict`")
    meta = whole.get("meta")
    return Checkpoint(
        weights, str(meta.get("cfg") or meta.get("config") or "") if isinstance(meta, dict) else ""
    )


def read_weights(source: str) -> dict[str, Tensor]:
    """Return the CPU tensors of a file or a hub model, by parameter name."""
    return read_checkpoint(source).weights


def local_file(source: str) -> Path | None:
    """Find the file that `source` names, here or in the data folder. It may name a hub model's folder."""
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
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    failure: Exception | None = None
    for file in _HUB_FILES:
        try:
            return Path(hf_hub_download(name, file, revision=_REVISIONS.get(name)))
        except RemoteEntryNotFoundError:
            continue
        except LocalEntryNotFoundError as error:  # offline, and the cache may hold the next file
            failure = error
        except Exception as error:  # the client's own errors, and those of whichever HTTP library it uses
            failure = error
            break
    if failure:
        raise BadInput(
            f"{name}: can't get these weights from Hugging Face ({type(failure).__name__}). "
            "Check the name and the connection, or download them and name the file."
        ) from failure
    raise BadInput(f"{name}: this Hugging Face model has no {' or '.join(_HUB_FILES)}")


def _load(path: Path, source: str) -> Any:
    try:
        with path.open("rb") as file:
            opening = file.read(32)
            file.seek(0)
            if opening[8:9] == b"{":  # eight bytes of length, and then a JSON header
                return safetensors.torch.load_file(path)
            if opening.startswith(b"PK") or _LEGACY_TORCH_MAGIC in opening:
                with torch.serialization.safe_globals([(_Ignored, name) for name in _BESIDE_WEIGHTS]):
                    return torch.load(file, map_location="cpu", weights_only=True)
        return read_plain_pickle(path, whole_arrays=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise BadInput(
            f"{source}: is cut short or damaged, or is not safetensors, a torch file of plain tensors or a "
            f"pickle of plain arrays ({type(error).__name__}). Pickled Python objects are never loaded, "
            "since they can run code."
        ) from error
