"""Objects cut from modal photos, and the photos shared out among splits."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from msgspec.structs import replace

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.files import file_digest
from amodalbench.masks import rle

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
MIN_AREA = 900  # pixels
MIN_PIECE = 0.97  # the share of a mask that must be in one piece
MIN_SOLIDITY = 0.55  # the share of its hull that a mask fills; slivers are mostly what an occluder left
MAX_AT_BORDER = 0.15  # the share of an outline that may be the photo's border rather than the object's


@dataclass
class Cutout:
    rgb: Rgb
    mask: rle.Mask
    category_id: Id


@dataclass
class Photo:
    frame: Frame
    rgb: Rgb  # shrunk, like the cutouts, to what a composite can use
    occupied: rle.Mask  # by the photo's own labelled objects
    cutouts: list[Cutout] = field(default_factory=list)


def split_photos(source: Dataset, limit: int, size: int, rng: np.random.Generator) -> dict[str, list[Photo]]:
    """Each photo goes to one split with all its objects, and a video with all its frames.

    It stops at `limit` photos that have an object to paste.
    """
    modal = not any(each.amodal for each in source.instances)
    groups: dict[object, list[Photo]] = {}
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
        photo.cutouts = [_cut(rgb, mask, each.category_id, size) for each, mask in masks]
        groups.setdefault(position if frame.video_id is None else frame.video_id, []).append(photo)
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
    """With objects from only two videos there is no `val`, and from one no `test` either."""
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


def whole_mask(instance: Instance) -> rle.Mask | None:
    """The object's mask, if it can pass for a whole shape."""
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
    outline = mask & ~_eroded(mask)
    # Polygons often stop a pixel or two short of the border that cuts their object.
    if outline[3:-3, 3:-3].sum() < (1 - MAX_AT_BORDER) * outline.sum():
        return None
    # The outermost pixels are mixed with the old background, and that rim would show whose edge it is.
    inner = mask & ~outline
    return inner if inner.sum() >= MIN_AREA / 2 else None


def _eroded(mask: rle.Mask) -> rle.Mask:
    return cv2.erode(mask.view(np.uint8), None, borderType=cv2.BORDER_CONSTANT, borderValue=0) > 0


def _resized(rgb: Rgb, mask: rle.Mask, scale: float) -> tuple[Rgb, rle.Mask]:
    size = [max(1, round(side * min(scale, 1))) for side in mask.shape[::-1]]
    covered = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), covered > 0.5


def _shrunk(frame: Frame, rgb: Rgb, instances: list[Instance], size: int) -> Photo:
    labelled = [each.amodal for each in instances if each.amodal is not None]
    occupied = rle.decode(rle.union(labelled)) if labelled else np.zeros(rgb.shape[:2], np.bool_)
    return Photo(frame, *_resized(rgb, occupied, 1.75 * size / min(occupied.shape)))


def _cut(rgb: Rgb, mask: rle.Mask, category_id: Id, size: int) -> Cutout:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    window = np.s_[max(0, y - 2) : y + height + 2, max(0, x - 2) : x + width + 2]
    return Cutout(*_resized(rgb[window], mask[window], 0.75 * size / max(width, height)), category_id)
