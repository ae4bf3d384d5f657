"""Masks saved as pictures, in the many ways that tools save them. docs/predict.md lists the rules."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from amodalbench.data.pixels import checked_size, deep_samples, image_size, open_image
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.encodings import empty
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import Ints, from_lengths

MAX_OBJECTS = 64  # in one file; photos and blurred masks have more values than this
_VOID = 255  # in a palette, DAVIS's and VOC's mark for pixels that belong to no object
_MOTS_IGNORE = 10_000
_BLACK, _WHITE, _GREY_STEP = 0, 0xFFFFFF, 0x010101
_VIRIDIS_ZERO = 0x440154  # what matplotlib's `imsave` makes of 0
_DARK = 64  # nobody paints this dark, so such levels are ids, and no blend of each other
_NOISE = 8  # how far from the line between two colours rounding can put their blend


class _Region(NamedTuple):
    """The pixels of one value."""

    mask: Rle
    colour: int  # 0xRRGGBB; unused in a 16-bit file
    id: int | None = None  # a grey level or a 16-bit value
    slot: int | None = None  # in a palette that may be one of ids


def read_masks(paths: Sequence[Path], max_objects: int = MAX_OBJECTS) -> list[dict[int, Rle]]:
    """Each file's objects by number, in rising order. In a black-and-white file, white is object 1.

    Give a video's files together, so that a number means the same object in all of them.
    """
    files = [_regions(path, max_objects) for path in paths]
    regions = [region for file in files for region in file if region.id is None]
    # An adaptive palette is in another order in every frame, and then only colours follow an object.
    slots = {(region.slot, region.colour) for region in regions}
    by_slot = None not in dict(slots) and len(dict(slots)) == len(slots)
    grey = all(_is_grey(region.colour) for region in regions)

    def number(region: _Region) -> int:
        if known := region.id or (by_slot and region.slot):
            return known
        if region.colour == _WHITE:
            return 1
        return region.colour // _GREY_STEP if grey else region.colour

    found = []
    for file in files:
        parts: dict[int, list[Rle]] = {}
        for region in sorted(file, key=number):
            parts.setdefault(number(region), []).append(region.mask)
        found.append({key: each[0] if len(each) == 1 else rle.union(each) for key, each in parts.items()})
    return found


def read_mask(path: Path) -> Rle:
    """A picture of one object, or of none. There, 255 in a palette is the object unless it has another."""
    regions = _regions(path, MAX_OBJECTS) or _regions(path, MAX_OBJECTS, void=0)
    if len(regions) > 1:
        raise BadInput(f"{path} has {len(regions)} values besides the background; save it as 0 and 255")
    return regions[0].mask if regions else empty(*image_size(path))


def looks_inverted(mask: Rle) -> bool:
    """A paint program's canvas starts white, and would be taken for an object that has all the border."""
    if rle.box(mask) != (0, 0, *mask["size"][::-1]):
        return False
    pixels = rle.decode(mask)
    return bool(pixels[[0, -1]].all() and pixels[:, [0, -1]].all() and not pixels.all())


def inverted(path: Path) -> BadInput:
    return BadInput(f"{path} is black on white, and black is the background; invert it")


def refuse_inverted(path: Path, objects: Mapping[int, Rle]) -> None:
    if list(objects) == [1] and looks_inverted(objects[1]):
        raise inverted(path)


def _regions(path: Path, max_objects: int, void: int = _VOID) -> list[_Region]:
    with open_image(path) as image:
        checked_size(path, image.height, image.width)
        if image.format in ("JPEG", "MPO"):
            raise BadInput(f"{path}: JPEG blurs a mask's values; save it as PNG")
        if getattr(image, "n_frames", 1) > 1:
            raise BadInput(f"{path} holds several frames or layers; save each as a file of its own")
        if (ids := _whole_numbers(path, image)) is not None:
            return _id_regions(path, _Runs(ids), max_objects)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("1", "L", "P"):
            runs = _Runs(np.asarray(image).view(np.uint8))
            rgba = _palette(image)[runs.values]
        else:
            runs = _Runs(np.asarray(image.convert("RGBA")).view("<u4")[..., 0])
            rgba = runs.values[:, None].view(np.uint8)
        paletted, levels = image.mode == "P", image.mode == "L"
        opaque = int(rgba[:, 3].max())  # a brush may be translucent throughout
        first_is_blank = paletted and not _colours(_palette(image)[:1], opaque).any()
    colours, clear = _colours(rgba, opaque), rgba[:, 3] <= opaque // 2
    if clear.any() and not colours.any():  # painted in black on a clear layer
        colours = np.where(clear, _BLACK, _WHITE)
    used = set(np.unique(colours).tolist())
    background = next((each for each in (_BLACK, _VIRIDIS_ZERO) if each in used), _BLACK)
    if background not in used and _WHITE in used and not all(map(_is_grey, used)):  # colours on paper
        background = _WHITE

    of_ids = first_is_blank or background not in colours[runs.values != _VOID]
    if paletted and of_ids and not used <= {_BLACK, _WHITE}:
        masks = runs.masks(path, np.where(runs.values == void, 0, runs.values), 0, max_objects)
        colour_of = dict(zip(runs.values.tolist(), colours.tolist(), strict=True))
        regions = [_Region(mask, colour_of[slot], slot=slot) for slot, mask in masks.items()]
    else:
        regions = [_Region(m, c) for c, m in runs.masks(path, colours, background, max_objects).items()]
        if len(regions) > 1 and _WHITE in used and all(map(_is_grey, used)):
            raise _white_and_grey(path, len(regions) - 1)
    if _has_soft_edges(regions, background):
        raise BadInput(
            f"{path} has soft edges: some of its {len(regions)} colours are blends of the others, and each "
            "would become an object. Paint with a hard brush, or turn anti-aliasing off."
        )
    if levels and _WHITE not in used:  # they are ids, also if the video's other frames have a palette
        return [each._replace(id=each.colour // _GREY_STEP) for each in regions]
    return regions


def _whole_numbers(path: Path, image: Image.Image) -> NDArray[Any] | None:
    """(H, W), for a file of more than 8 bits."""
    if image.mode in ("I", "F"):
        ImageOps.exif_transpose(image, in_place=True)
        values = np.asarray(image)
        if not ((values >= 0) & (values < 2**31) & (values == values.round())).all():
            raise BadInput(f"{path}: a mask holds whole numbers from 0 up, and this one does not")
        return values.astype(np.int32)
    if (samples := deep_samples(path, image)) is None or samples.ndim == 2:
        return samples
    if (samples == samples[..., :1]).all() and not image.has_transparency_data:
        return samples[..., 0]
    if 0 < samples.max() < 256:
        raise BadInput(f"{path}: ids in 16-bit colour are not read; save them as one grey channel")
    return None


def _id_regions(path: Path, runs: "_Runs", max_objects: int) -> list[_Region]:
    masks = runs.masks(path, np.where(runs.values == _MOTS_IGNORE, 0, runs.values), 0, max_objects)
    if max(masks, default=0) in (255, 65535):
        if len(masks) > 1:
            raise _white_and_grey(path, len(masks) - 1)
        masks = {1: masks[max(masks)]}
    return [_Region(mask, _BLACK, id=id_) for id_, mask in masks.items()]


def _white_and_grey(path: Path, greys: int) -> BadInput:
    return BadInput(
        f"{path} has white and {greys} other grey level(s), which could be soft edges or objects. "
        "Save it as 0 and 255, or number the objects from 1."
    )


class _Runs:
    """A picture as runs of equal pixels down its columns, so that later steps cost only its outlines."""

    def __init__(self, pixels: NDArray[Any]) -> None:
        self.height, self.width = pixels.shape
        signed = pixels.view(np.int32) if pixels.dtype == np.uint32 else pixels  # OpenCV's widest integer
        flat = cv2.transpose(signed).view(pixels.dtype).ravel()
        starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        self.values = flat[starts]
        self.spans = np.c_[starts, np.r_[starts[1:], flat.size]]

    def masks(self, path: Path, keys: NDArray[Any], background: int, most: int) -> dict[int, Rle]:
        """One mask for each value of `keys`, which has an entry for each run."""
        wanted = np.unique(keys[keys != background]).tolist()
        if len(wanted) > most:
            raise BadInput(
                f"{path} has {len(wanted)} values, and a mask file may hold {most} objects. "
                "Is it a photo, or does it have soft edges?"
            )
        size = self.height, self.width
        lengths = (np.diff(self.spans[keys == k].ravel(), prepend=0, append=np.prod(size)) for k in wanted)
        return {key: from_lengths(each.tolist(), *size) for key, each in zip(wanted, lengths, strict=True)}


def _palette(image: Image.Image) -> NDArray[np.uint8]:
    """(256, 4): the RGBA colour of each stored value."""
    swatch = image.crop((0, 0, 256, 1))
    swatch.putdata(range(256))
    return np.asarray(swatch.convert("RGBA"))[0]


def _colours(rgba: NDArray[np.uint8], opaque: int) -> Ints:
    """0xRRGGBB, and black where alpha is at most half of `opaque`."""
    return (rgba[:, :3] @ np.array([1 << 16, 1 << 8, 1])) * (rgba[:, 3] > opaque // 2)


def _is_grey(colour: int) -> bool:
    return colour % _GREY_STEP == 0


def _has_soft_edges(regions: list[_Region], background: int) -> bool:
    """Whether half the colours or more are fringes: blends of two others, thin, and beside another."""
    rgb = (np.array([*(each.colour for each in regions), background])[:, None] >> [16, 8, 0]) & 255
    if len(regions) < 2 or rgb.max() <= _DARK:
        return False
    blends = [region for at, region in enumerate(regions) if _is_blend(rgb[at], np.delete(rgb, at, axis=0))]
    if 2 * len(blends) < len(regions):
        return False
    painted = rle.union([each.mask for each in regions])
    x0, y0, x1, y1 = rle.box(painted)
    window, square = np.s_[y0:y1, x0:x1], np.ones((3, 3), np.uint8)
    everything, fringes = rle.decode(painted)[window], 0
    for region in blends:
        mask = rle.decode(region.mask)[window]
        thin = cv2.erode(mask.astype(np.uint8), square, borderValue=0).sum() < mask.sum() / 10
        fringes += thin and cv2.dilate((everything & ~mask).view(np.uint8), square)[mask].mean() >= 0.5
    return 2 * fringes >= len(regions)


def _is_blend(colour: Ints, others: Ints) -> bool:
    along, offset = others[None] - others[:, None], (colour - others)[:, None]  # (from, to, 3)
    share = np.clip((along * offset).sum(-1) / np.maximum((along**2).sum(-1), 1), 0, 1)
    return bool(np.abs(offset - share[..., None] * along).max(-1).min() <= _NOISE)
