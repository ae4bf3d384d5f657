"""Datasets that are a folder: one that holds splits, or one split of a video set."""

from pathlib import Path

from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput

SPLITS = ("train", "val", "test")


def splits_of(folder: Path) -> dict[str, Path]:
    """Where each split's annotations are; empty for anything but a folder of splits."""
    if not folder.is_dir():
        return {}
    found = {}
    for split in SPLITS:
        signs = {
            f"{split}.json": f"{split}.json",
            f"{split}/instance_list.npy": split,
            f"{split}_instance.txt": split,
            f"car_data/{split}_data.pkl": f"car_data/{split}_data.pkl",
        }
        if places := [place for sign, place in signs.items() if (folder / sign).is_file()]:
            found[split] = folder / places[0]
    return found


def locate(path: Path, split: str) -> Path:
    """A split of a folder that holds splits; any other path is its own only split."""
    splits = splits_of(path)
    if splits and split not in splits:
        raise BadInput(f"{path} has no split {split!r}; it has {', '.join(splits)}")
    return splits.get(split, path)


def read_folder(path: Path) -> Dataset:
    """A folder's test split, one split of MOVi, or one of KITTI's track files."""
    # Imported here so that scoring a JSON file doesn't wait for the image libraries.
    from amodalbench.data import reading
    from amodalbench.data.formats import kitti, movi_split

    path = locate(path, "test")
    if path.suffix == ".pkl":
        return kitti.read_kitti(path)
    return movi_split.read_split(path) if path.is_dir() else reading.read_dataset(path)


def content_files(path: Path) -> list[Path]:
    """Files that together hold all of one split's annotations."""
    if path.is_file() and path.suffix != ".pkl":
        return [path]
    from amodalbench.data.formats import kitti, movi_split

    if path.is_dir():
        return [movi_split.parsed(path)]
    calibration = sorted(path.absolute().parents[1].glob("Kitti/calib/*.txt"))
    return [file for file in (path, kitti.label_file(path), *calibration) if file.is_file()]
