"""An amodal dataset from a modal one."""

import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import trange

from amodalbench.data.formats.native import write_native
from amodalbench.data.pasting import composites
from amodalbench.data.pasting.cutouts import SHARES, Photo, split_photos
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle

VERSION = 1
MAX_PHOTOS = 2000  # those in use stay in memory, about 1 MB each at the default size


def make_pasted(source: Dataset, out: Path, count: int, size: int, seed: int) -> dict[str, Dataset]:
    """Write `count` square pictures of side `size` to a new folder, and return its splits."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} already exists; name a new or empty folder")
    choosing, *drawing = np.random.default_rng(seed).spawn(1 + len(SHARES))
    photos = split_photos(source, min(count, MAX_PHOTOS), size, choosing)
    counts = {split: max(1, round(count * SHARES[split])) for split in photos}
    counts["train"] += count - sum(counts.values())
    splits = {
        split: Dataset(f"{out}:{split}", "amodalbench", out, source.categories, [], []) for split in photos
    }
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as name:  # an interrupted run leaves the folder empty
        draft = Path(name)
        for split, dataset in splits.items():
            rng = drawing[list(SHARES).index(split)]
            _fill(dataset, draft / split, photos[split], counts[split], size, rng)
            write_native(dataset, draft / f"{split}.json")
        credits = {split: sorted(photo.frame.path for photo in each) for split, each in photos.items()}
        (draft / "sources.json").write_text(
            json.dumps({"version": VERSION, "seed": seed, "photos": credits}, indent=1)
        )
        for path in sorted(draft.iterdir()):
            path.rename(out / path.name)
    return splits


def _fill(
    dataset: Dataset, folder: Path, photos: list[Photo], count: int, size: int, rng: np.random.Generator
) -> None:
    folder.mkdir()
    cutouts = [cutout for photo in photos for cutout in photo.cutouts]
    for number in trange(count, desc=folder.name, leave=False, delay=2, mininterval=1, unit="picture"):
        backdrop = composites.background(photos[number % len(photos)], size, rng)
        layers = composites.arrange(cutouts, size, rng)
        name = f"{number + 1:06d}.jpg"
        Image.fromarray(composites.flatten(backdrop, layers)).save(folder / name, quality=95, subsampling=0)
        dataset.frames.append(Frame(number + 1, f"{folder.name}/{name}", size, size))
        for depth, (layer, visible) in enumerate(zip(layers, composites.visible_masks(layers), strict=True)):
            masks = rle.encode(layer.amodal), rle.encode(visible)
            id_ = len(dataset.instances) + 1
            dataset.instances.append(
                Instance(number, layer.cutout.category_id, *masks, id_, depth_order=depth)
            )
