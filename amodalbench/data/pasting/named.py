"""Pasted sets that have a card. They are made on first use, in the work folder."""

import shutil
import sys
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from amodalbench.data import digests
from amodalbench.data.cards import TOLERANCE, Pasting
from amodalbench.data.reading import join, read_dataset, select
from amodalbench.data.schema import Dataset
from amodalbench.files import data_dir, file_digest, key_of, stamps, work_dir


def identity(pasting: Pasting) -> str:
    """Of all that decides the pictures, without making them."""
    from amodalbench.data.pasting.splits import VERSION

    labels = [file_digest(data_dir() / name) for name in pasting.sources]
    photos = digests.images_key(_photos(pasting))
    return key_of(VERSION, pasting.count, pasting.size, pasting.seed, labels, photos)


def folder(name: str, pasting: Pasting) -> Path:
    """The folder of splits. It exists only once it is whole."""
    from amodalbench.data.pasting.splits import make_pasted

    out = work_dir() / "pasted" / f"{name}-{identity(pasting)}"
    if out.exists():
        return out
    out.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(out.with_suffix(".lock")):
        if not out.exists():
            print(f"Pasting the {pasting.count:,} pictures of {name}", file=sys.stderr)
            draft = out.with_suffix(".partial")
            shutil.rmtree(draft, ignore_errors=True)  # what a killed process left
            make_pasted(_photos(pasting), draft, pasting.count, pasting.size, pasting.seed)
            draft.rename(out)
    return out


def count_mismatch(pasting: Pasting) -> str:
    found = len(_photos(pasting).frames)
    differs = abs(found - pasting.photos) > TOLERANCE * pasting.photos
    return f"{found:,} source photos in place of its {pasting.photos:,}" if differs else ""


def _photos(pasting: Pasting) -> Dataset:
    sources = tuple((data_dir() / labels, data_dir() / images) for labels, images in pasting.sources.items())
    photos = _joined(sources, stamps([labels for labels, _ in sources]))
    return select(photos, lambda name: name not in pasting.without)


@lru_cache(maxsize=1)
def _joined(sources: tuple[tuple[Path, Path], ...], file_stamps: object) -> Dataset:
    return join([read_dataset(*source) for source in sources], " and ".join(str(each[0]) for each in sources))
