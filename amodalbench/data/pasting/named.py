"""Pasted sets that have a card. They are made on first use, in the work folder."""

import shutil
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from amodalbench.data import digests
from amodalbench.data.cards import TOLERANCE, Pasting
from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.reading import read_dataset
from amodalbench.data.schema import Dataset
from amodalbench.files import data_dir, key_of, stamps, work_dir, write_atomic


class _CocoFile(msgspec.Struct):
    """A COCO file whose entries are left unparsed, since few of COCO's 900,000 objects are wanted."""

    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw]
    categories: msgspec.Raw


class _Entry(msgspec.Struct):
    id: int
    image_id: int = 0


def identity(pasting: Pasting) -> str:
    """Hash all that decides the pictures, without making them."""
    from amodalbench.data.pasting.splits import VERSION

    photos = _photos(pasting)
    labels = [(each.frame, each.category_id, each.crowd, each.amodal) for each in photos.instances]
    return key_of(
        VERSION, pasting.count, pasting.size, pasting.seed, labels, digests.files_key(photos, "images")
    )


def folder(name: str, pasting: Pasting) -> Path:
    """Return the folder of splits. It exists only once it is whole."""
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
    found, listed = len(_photos(pasting).frames), len(pasting.image_ids)
    return f"{found:,} source photos in place of its {listed:,}" if found < (1 - TOLERANCE) * listed else ""


def _photos(pasting: Pasting) -> Dataset:
    """Return the listed photos with their objects, in the order of their ids wherever they come from."""
    sources = pasting.present_sources
    key = key_of(sources, stamps([data_dir() / name for name in sources]), pasting.photos)
    excerpt = work_dir() / "cache" / f"coco-excerpt-{key}.json"
    if not excerpt.exists():
        write_atomic(excerpt, _excerpt(sources, pasting.image_ids))
    return _read(excerpt)


def _excerpt(sources: dict[str, str], wanted: set[int]) -> bytes:
    """Write one COCO file of the wanted photos, whose names start from the data folder."""
    entry = msgspec.json.Decoder(_Entry).decode
    images: dict[int, dict[str, Any]] = {}
    annotations: list[msgspec.Raw] = []
    for name, images_folder in sources.items():
        file = read_json(data_dir() / name, _CocoFile)
        here = wanted - images.keys()
        for image in (msgspec.json.decode(each) for each in file.images if entry(each).id in here):
            images[image["id"]] = image | {"file_name": f"{images_folder}/{image['file_name']}"}
        annotations += [each for each in file.annotations if entry(each).image_id in here]
    annotations.sort(key=lambda each: (entry(each).image_id, entry(each).id))
    by_id = [images[id_] for id_ in sorted(images)]
    return msgspec.json.encode({"images": by_id, "annotations": annotations, "categories": file.categories})


@lru_cache(maxsize=1)
def _read(excerpt: Path) -> Dataset:
    return read_dataset(excerpt, data_dir())
