"""Trained weights: a safetensors file whose metadata says how to rebuild the model.

The checkpoint of an unfinished training serves wherever such a file does.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from amodalbench.data.schema import Dataset, Id, class_key
from amodalbench.engine.checkpoint import freeze, frozen_parts, load_state, peek_checkpoint, trained_state
from amodalbench.engine.fit import TrainStats
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.files import work_dir, write_atomic
from amodalbench.scoring import Task
from amodalbench.tasks.adapter import Adapter, Classes, Labels

FORMAT_VERSION = 1
BEST = "best.safetensors"  # beside the last weights
NAMED_CLASSES = 20


class Header(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    method: str
    method_version: int
    task: Task
    settings: dict[str, Any]
    categories: Classes  # id and name, by label
    stats: TrainStats
    hardware: str
    trained_on: str = ""  # in words
    scenes: bytes = b""  # the digests of those scenes, eight bytes each


def save_weights(path: Path, module: nn.Module, header: Header) -> None:
    write_atomic(path, _encoded(trained_state(module), header))


def _encoded(state: Mapping[str, Tensor], header: Header) -> bytes:
    # Copies, since safetensors refuses tensors that share memory.
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in state.items()}
    return safetensors.torch.save(tensors, {"amodalbench": msgspec.json.encode(header).decode()})


def read_header(path: Path) -> Header | None:
    """Return None for weights that something else wrote."""
    if path.suffix != ".safetensors":
        return _header_of(saved, path) if (saved := peek_checkpoint(path)) else None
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


def read_state(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a file that has a header."""
    return saved["model"] if (saved := peek_checkpoint(path)) else safetensors.torch.load_file(path)


def _header_of(checkpoint: dict[str, Any], path: Path) -> Header:
    if not checkpoint.get("about"):
        raise BadInput(
            f"{path} does not say which model it holds: it is a shape prior's, or an earlier release's. "
            "Resume its training, and use the next checkpoint."
        )
    return msgspec.convert({**checkpoint["about"], "stats": checkpoint["stats"]}, Header)


def snapshot_weights(name: str) -> str:
    """Return `name`, or a copy's if a running training could replace the file between keying and loading."""
    if saved := peek_checkpoint(path := Path(name)):
        content = _encoded(saved["model"], _header_of(saved, path))
    elif path.name == BEST and path.with_name("unfinished").exists():
        content = path.read_bytes()
    else:
        return name
    copy = work_dir() / "checkpoints" / f"{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
    write_atomic(copy, content)
    return str(copy)


def load_model(adapter: Adapter, path: Path | None, dataset: Dataset) -> tuple[Any, dict[Id, int]]:
    """Return the finished model, and the label of each of `dataset`'s classes that it knows."""
    header = read_header(path) if path else None
    if path and not header:
        model, known = adapter.load_foreign(path, dataset)
        return model, labels_by_name(known, dataset)
    known = header.categories if header else adapter.own_classes(None) or dataset.classes
    model = adapter.build(list(range(len(known))))
    if adapter.pretrained and (not header or frozen_parts(model)):
        adapter.plugin(model).load_pretrained()
    freeze(model)
    if path and header:
        if header.method_version != adapter.method.info.version:
            say(f"{path} was trained with another version of {adapter.name}, which may predict otherwise.")
        load_state(model, read_state(path), path)
    return model, labels_by_name(known, dataset)


def labels_by_name(known: Classes, dataset: Dataset) -> dict[Id, int]:
    """Ids mean nothing across datasets. `known` lists a model's classes by label."""
    if known == dataset.classes:
        return dataset.labels
    label_of = {class_key(name): label for label, (_, name) in enumerate(known)}
    keys = {id_: class_key(name) for id_, name in dataset.categories.items()}
    return {id_: label_of[key] for id_, key in keys.items() if key in label_of}


def unknown_classes(adapter: Adapter, dataset: Dataset, labels: Labels) -> str:
    """Name the classes of the dataset's objects that the model needs and lacks, with their counts."""
    if not adapter.uses_classes:
        return ""
    objects = (each for each in dataset.instances if not each.crowd and each.category_id not in labels)
    counts = Counter(dataset.categories[each.category_id] for each in objects)
    named = ", ".join(f"{name!r} ({count:,})" for name, count in counts.most_common(NAMED_CLASSES))
    if len(counts) > NAMED_CLASSES:
        named += f" and {len(counts) - NAMED_CLASSES} more"
    return named


@contextmanager
def explaining_unknown_classes(adapter: Adapter, dataset: Dataset, labels: Labels) -> Iterator[None]:
    """Explain the IndexError of a method that looks up an unknown class, whose label is past its last."""
    try:
        yield
    except IndexError as error:
        if not (unknown := unknown_classes(adapter, dataset, labels)):
            raise
        known = ", ".join(dataset.categories[id_] for id_ in labels) or "none of these classes"
        raise BadInput(
            f"{adapter.name} can't take classes that it was not trained on: {unknown}. It knows {known}."
        ) from error
