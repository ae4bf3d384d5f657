"""Datasets that are a folder: one that holds splits, or one split of a video set."""

from pathlib import Path

from amodalbench.data.native import read_native
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput

SPLITS = ("train", "val", "test")


def splits_of(folder: Path) -> dict[str, Path]:
    """Where each split's annotations are; empty for anything but a folder of splits."""
    return {split: path for split in SPLITS if (path := folder / f"{split}.json").is_file()}


def locate(path: Path, split: str) -> Path:
    """A split of a folder that holds splits; any other path is its own only split."""
    splits = splits_of(path)
    if splits and split not in splits:
        raise BadInput(f"{path} has no split {split!r}; it has {', '.join(splits)}")
    return splits.get(split, path)


def read_folder(path: Path) -> Dataset:
    return read_native(locate(path, "test"))
