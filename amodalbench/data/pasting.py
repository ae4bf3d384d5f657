"""Make an amodal dataset from a modal one, by cutting out its objects and laying them over each other.

Nothing about a seam may tell which side is in front. So every labelled object is pasted, its depth is
drawn without regard to when it was placed, and seams are softened only after the layers are flattened.
"""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from PIL import Image
from tqdm import trange

from amodalbench.data.formats.native import write_native
from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.files import file_digest
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask

VERSION = 1  # of the pictures and masks
MAX_PHOTOS = 2000  # those in use stay in memory, about 1 MB each at the default size
SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
MIN_AREA = 900  # pixels
MIN_PIECE = 0.97  # the share of a mask that must be in one piece
MIN_SOLIDITY = 0.55  # the share of its hull that a mask fills; slivers are mostly what an occluder left
MAX_AT_BORDER = 0.15  # the share of an outline that may be the photo's border rather than the object's
OBJECTS = (4, 7)  # a picture's fewest and most
EXTENT = (0.16, 0.3)  # the square root of an object's area, as a share of the frame's side
MAX_TURN = 25  # degrees
MIN_VISIBLE = 0.25  # of every object
OVERLAPPING = 0.85  # the share of objects aimed at another; the rest land anywhere


@dataclass
class Cutout:
    rgb: Rgb
    mask: Mask
    category_id: Id
    source: str


@dataclass
class Photo:
    frame: Frame
    rgb: Rgb  # shrunk, like the cutouts, to what a composite can use
    occupied: Mask  # by the photo's own labelled objects
    cutouts: list[Cutout] = field(default_factory=list)


@dataclass
class Placed:
    """A placed object is one layer of a picture. Both arrays cover the frame."""

    rgb: Rgb
    amodal: Mask
    cutout: Cutout


def make_pasted(source: Dataset, out: Path, count: int, size: int, seed: int) -> dict[str, Dataset]:
    """Write `count` square pictures of side `size` to a new folder, and return its splits."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} already exists; name a new or empty folder")
    choosing, *drawing = np.random.default_rng(seed).spawn(1 + len(SHARES))
    photos = split_photos(source, min(count, MAX_PHOTOS), size, choosing)
    counts = {split: max(1, round(count * SHARES[split])) for split in photos}
    counts["train"] += count - sum(counts.values())
    splits = {split: Dataset(f"{out}:{split}", "amodalbench", out, source.categories) for split in photos}
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as name:  # an interrupted run leaves the folder empty
        draft = Path(name)
        for split, dataset in splits.items():
            rng = drawing[list(SHARES).index(split)]
            _fill(dataset, draft / split, photos[split], counts[split], size, rng)
            write_native(dataset, draft / f"{split}.json")
        credits = {split: sorted(photo.frame.path for photo in each) for split, each in photos.items()}
        sources = {"version": VERSION, "seed": seed, "photos": credits}
        (draft / "sources.json").write_text(json.dumps(sources, indent=1))
        for path in sorted(draft.iterdir()):
            path.rename(out / path.name)
    return splits


def _fill(dataset: Dataset, folder: Path, photos: list[Photo], count: int, size: int, rng: Generator) -> None:
    folder.mkdir()
    cutouts = [cutout for photo in photos for cutout in photo.cutouts]
    for number in trange(count, desc=folder.name, leave=False, delay=2, mininterval=1, unit="picture"):
        backdrop = background(photo := photos[number % len(photos)], size, rng)
        layers = arrange(cutouts, size, rng)
        name = f"{number + 1:06d}.jpg"
        Image.fromarray(flatten(backdrop, layers)).save(folder / name, quality=95, subsampling=0)
        dataset.frames.append(
            Frame(number + 1, f"{folder.name}/{name}", size, size, source=_source(photo.frame))
        )
        for depth, (layer, visible) in enumerate(zip(layers, visible_masks(layers), strict=True)):
            masks = rle.encode(layer.amodal), rle.encode(visible)
            instance = Instance(number, layer.cutout.category_id, *masks, len(dataset.instances) + 1)
            instance.depth_order, instance.source = depth, layer.cutout.source
            dataset.instances.append(instance)


def _source(frame: Frame) -> str:
    """Name what splits and intervals take as one: a photo, or a whole video."""
    return frame.path if frame.video_id is None else frame.video_id


def split_photos(source: Dataset, limit: int, size: int, rng: Generator) -> dict[str, list[Photo]]:
    """Give each photo to one split with all its objects, and each video with all its frames.

    It stops at `limit` photos that have an object to paste.
    """
    modal = not any(each.amodal for each in source.instances)
    groups: dict[str, list[Photo]] = {}
    seen, useful, bare = set(), 0, 0
    for position in rng.permutation(len(source.frames)):
        frame, instances = source.frames[position], source.by_frame[position]
        if modal:
            instances = [replace(each, amodal=each.visible) for each in instances]
        masks = [(each, mask) for each in instances if (mask := whole_mask(each)) is not None]
        if not masks and bare >= limit // 4:
            continue
        rgb = read_rgb(source, frame)
        digest = file_digest(source.root / frame.path)
        if digest in seen:  # the same photo under a second name
            continue
        seen.add(digest)
        photo = _shrunk(frame, rgb, instances, size)
        photo.cutouts = [Cutout(*_cut(rgb, mask, size), it.category_id, _source(frame)) for it, mask in masks]
        groups.setdefault(_source(frame), []).append(photo)
        useful, bare = useful + bool(masks), bare + (not masks)
        if useful == limit:
            break
    if useful < len(SHARES):
        raise BadInput(
            f"{source.name}: {useful} different photos have an object to paste; the splits need 3. "
            f"An object must have {MIN_AREA} pixels in one piece, be no crowd, and lie mostly off the border"
        )
    return _dealt(list(groups.values()))


def _dealt(groups: list[list[Photo]]) -> dict[str, list[Photo]]:
    """Deal the groups to the splits. Two useful groups make no `val`, and one makes no `test` either."""
    useful = [group for group in groups if any(photo.cutouts for photo in group)]
    bare = [group for group in groups if not any(photo.cutouts for photo in group)]
    held_out = ("test", "val")[: len(useful) - 1]
    splits: dict[str, list[Photo]] = {split: [] for split in SHARES if split in ("train", *held_out)}
    for pile, least in ((useful, 1), (bare, 0)):
        for split in held_out:
            for _ in range(max(least, int(SHARES[split] * len(pile)))):
                splits[split] += pile.pop()
        splits["train"] += [photo for group in pile for photo in group]
    return splits


def whole_mask(instance: Instance) -> Mask | None:
    """Return the object's mask, if it can pass for a whole shape."""
    if instance.crowd or instance.amodal is None or rle.area(instance.amodal) < MIN_AREA:
        return None
    if instance.visible is not None and rle.area(instance.visible) < MIN_PIECE * rle.area(instance.amodal):
        return None
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(rle.decode(instance.amodal).view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if areas.max() < MIN_PIECE * areas.sum():  # something in the photo cuts it in two
        return None
    mask = pieces == 1 + areas.argmax()
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
    if areas.max() < MIN_SOLIDITY * cv2.contourArea(hull):
        return None
    outline = mask & (cv2.erode(mask.view(np.uint8), None, borderValue=0) == 0)
    # Polygons often stop a pixel or two short of the border that cuts their object.
    if outline[3:-3, 3:-3].sum() < (1 - MAX_AT_BORDER) * outline.sum():
        return None
    # The outermost pixels are mixed with the old background, and that rim would show whose edge it is.
    inner = mask & ~outline
    return inner if inner.sum() >= MIN_AREA / 2 else None


def _resized(rgb: Rgb, mask: Mask, scale: float) -> tuple[Rgb, Mask]:
    size = [max(1, round(side * min(scale, 1))) for side in mask.shape[::-1]]
    covered = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), covered > 0.5


def _shrunk(frame: Frame, rgb: Rgb, instances: list[Instance], size: int) -> Photo:
    labelled = [each.amodal for each in instances if each.amodal is not None]
    occupied = rle.decode(rle.union(labelled)) if labelled else np.zeros(rgb.shape[:2], np.bool_)
    return Photo(frame, *_resized(rgb, occupied, 1.75 * size / min(occupied.shape)))


def _cut(rgb: Rgb, mask: Mask, size: int) -> tuple[Rgb, Mask]:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    window = np.s_[max(0, y - 2) : y + height + 2, max(0, x - 2) : x + width + 2]
    return _resized(rgb[window], mask[window], 0.75 * size / max(width, height))


def background(photo: Photo, size: int, rng: Generator) -> Rgb:
    """Pick the emptiest of a few random squares, since the photo's own objects go unlabelled."""
    height, width = photo.occupied.shape
    side = max(1, int(min(height, width) * rng.uniform(0.5, 0.9)))
    corners = rng.integers(0, (height - side + 1, width - side + 1), (4, 2))
    windows = (np.s_[y : y + side, x : x + side] for y, x in corners)
    window = min(windows, key=lambda at: photo.occupied[at].sum())
    square = cv2.resize(photo.rgb[window], (size, size), interpolation=cv2.INTER_LINEAR)
    return _tinted(cv2.flip(square, 1) if rng.random() < 0.5 else square, rng)


def arrange(cutouts: list[Cutout], size: int, rng: Generator) -> list[Placed]:
    """Place a few of the objects, and return them nearest first."""
    layers: list[Placed] = []
    wanted = rng.integers(OBJECTS[0], OBJECTS[1] + 1)
    for _ in range(10 * wanted):
        layer = _place(cutouts[rng.integers(len(cutouts))], layers, size, rng)
        depth = rng.integers(len(layers) + 1)
        trial = [*layers[:depth], layer, *layers[depth:]]
        pairs = zip(visible_masks(trial), trial, strict=True)
        if all(np.count_nonzero(shown) > MIN_VISIBLE * np.count_nonzero(it.amodal) for shown, it in pairs):
            layers = trial
        if len(layers) == wanted:
            break
    return layers


def visible_masks(layers: list[Placed]) -> list[Mask]:
    masks, covered = [], np.zeros_like(layers[0].amodal)
    for layer in layers:
        masks.append(layer.amodal & ~covered)
        covered |= layer.amodal
    return masks


def flatten(backdrop: Rgb, layers: list[Placed]) -> Rgb:
    """Paint the picture from visible pixels alone, so that no layer's outline or hidden part shows."""
    picture = backdrop.copy()
    owners = np.zeros(picture.shape[:2], np.uint8)
    for number, (layer, visible) in enumerate(zip(layers, visible_masks(layers), strict=True), 1):
        cv2.copyTo(layer.rgb, visible.view(np.uint8), picture)
        owners[visible] = number
    seams = cv2.morphologyEx(owners, cv2.MORPH_GRADIENT, None)  # a pixel on each side of every boundary
    return cv2.copyTo(cv2.GaussianBlur(picture, (3, 3), 0), seams, picture)


def _place(cutout: Cutout, others: list[Placed], size: int, rng: Generator) -> Placed:
    height, width = cutout.mask.shape
    area = max(1, int(np.count_nonzero(cutout.mask)))
    scale = min(size * rng.uniform(*EXTENT) / np.sqrt(area), 0.65 * size / max(height, width))
    stretch = np.exp(rng.uniform(-0.12, 0.12))
    # Shrunk by area first, since warping alone would alias.
    shape = max(1, round(width * scale * stretch)), max(1, round(height * scale / stretch))
    filter_ = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    rgba = np.dstack([_tinted(cutout.rgb, rng), cutout.mask * np.uint8(255)])
    rgba = cv2.resize(cv2.flip(rgba, 1) if rng.random() < 0.5 else rgba, shape, interpolation=filter_)

    centre = rng.uniform(0, size, 2)
    if others and rng.random() < OVERLAPPING:
        x, y, *sides = cv2.boundingRect(others[rng.integers(len(others))].amodal.view(np.uint8))
        centre = (x, y) + rng.uniform(-0.1, 1.1, 2) * sides
    middle = np.subtract(shape, 1) / 2
    matrix = cv2.getRotationMatrix2D(tuple(middle), rng.uniform(-MAX_TURN, MAX_TURN), 1)
    reach = np.minimum(np.abs(matrix[:, :2]) @ middle, size / 2)
    matrix[:, 2] += np.clip(centre, reach, size - reach) - middle  # the whole object stays in the frame
    placed = cv2.warpAffine(rgba, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    coverage = cv2.warpAffine(np.ascontiguousarray(rgba[..., 3]), matrix, (size, size))
    return Placed(cv2.cvtColor(placed, cv2.COLOR_RGBA2RGB), coverage > 127, cutout)


def _tinted(rgb: Rgb, rng: Generator) -> Rgb:
    return cv2.transform(rgb, np.diag(rng.uniform(0.8, 1.2) * rng.uniform(0.92, 1.08, 3)))
