"""Read masks that were saved as pictures, and find the background of those or of an array of masks."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from amodalbench.data.pixels import checked_size, deep_samples, image_size, open_image, require_size
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, Ints, Rle, empty, from_lengths

MAX_OBJECTS = 64  # in one file; photos and blurred masks have more values than this
MAX_RUNS = 2_000_000  # of equal pixels down a file's columns; each takes about 100 bytes to read
VOID = 255  # in a palette, DAVIS's and VOC's mark for pixels that belong to no object
_MOTS_IGNORE = 10_000
_BLACK, _WHITE, _GREY_STEP = 0, 0xFFFFFF, 0x010101
_VIRIDIS_ZERO = 0x440154  # what matplotlib's `imsave` makes of 0
_DARK = 64  # nobody paints this dark, so such levels are ids, and no blend of each other
_NOISE = 8  # how far from the line between two colours rounding can put their blend
_WHITE_AND_GREY = (
    "{} has white and {} other grey level(s), which could be soft edges or objects. "
    "Save it as 0 and 255, or number the objects from 1."
)
MIN_UNLABELLED = 0.1  # of the pixels; less may be void outlines, beside a background that has a label
DOUBTFUL_BORDER = 0.5  # of the picture's border
SURE_BORDER = 0.75


class _Segment(NamedTuple):
    """A segment is the pixels of a file that have one value."""

    mask: Rle
    colour: int  # 0xRRGGBB; unused in a 16-bit file
    id: int | None = None  # a grey level or a 16-bit value
    slot: int | None = None  # in a palette

    @property
    def key(self) -> int:
        return -self.id if self.id else self.colour


class _File(NamedTuple):
    path: Path
    segments: list[_Segment]  # all but the blank one, which is 0, black or transparent
    ids: bool  # whether it stores numbers, of which 0 means no object, and not paint
    blank: int | None = None  # the blank segment's colour, if there is one
    blank_slot: int | None = None


def read_masks(paths: Sequence[Path], palette: Mapping[int, int] | None = None) -> list[dict[int, Rle]]:
    """Return each file's objects by number, in rising order. White is object 1.

    Give a video's files together, so that a number means the same object in all of them. `palette`
    holds each 0xRRGGBB's number in the files as first written, since an editor may drop or reorder theirs.
    """
    palette, files = palette or {}, list(map(_read_file, paths))
    for file in files:
        if file.blank is not None and not file.ids:  # one inverted frame must not hide among the rest
            _background([file])
    background = _background(files)
    objects = [_objects(file, background) for file in files]
    painted = [segment for file in objects for segment in file if segment.id is None]
    # An adaptive palette is in another order in every frame, and then only colours follow an object.
    slots = {(segment.slot, segment.colour) for segment in painted}
    slots |= {(slot, colour) for colour, slot in palette.items()}
    by_slot = None not in dict(slots) and len(dict(slots)) == len(slots)
    grey = all(_is_grey(segment.colour) for segment in painted)

    def number(segment: _Segment) -> int:
        if known := segment.id or (by_slot and segment.slot) or palette.get(segment.colour):
            return known
        if segment.colour == _WHITE:
            return 1
        return segment.colour // _GREY_STEP if grey else segment.colour

    return [_united(sorted(file, key=number), number) for file in objects]


def read_single_masks(paths: Sequence[Path]) -> list[Rle]:
    """Read pictures of one object each, or of none. They share one background, so one may be a wall's."""
    files = list(map(_read_file, paths))
    background, masks = _background(files), []
    for path, file in zip(paths, files, strict=True):
        objects = _objects(file, background) or _objects(file, background, void=None)
        if len(found := _united(objects)) > 1:
            raise BadInput(f"{path} has {len(found)} values besides its background; save it as 0 and 255")
        masks.append(found.popitem()[1] if found else empty(*image_size(path)))
    return masks


def read_mask(path: Path, size: Sequence[int] | None = None) -> Rle:
    """Read a picture of one object, or of none. `size` is the height and width that it must have."""
    (mask,) = read_single_masks([path])
    require_size(path, mask["size"], "its image", size or mask["size"])
    return mask


def _united(segments: list[_Segment], key: Callable[[_Segment], int] = lambda it: it.key) -> dict[int, Rle]:
    masks: dict[int, Rle] = {}
    for segment in segments:
        earlier = masks.get(key(segment))
        masks[key(segment)] = rle.union([earlier, segment.mask]) if earlier else segment.mask
    return masks


def _background(files: list[_File]) -> int | None:
    """Return the key of the segment that is the background, or None if the blank one is."""

    def describe(key: int) -> str:
        return f"the value {-key}" if key < 0 else "white" if key == _WHITE else f"the colour #{key:06x}"

    frames = [_united(file.segments) for file in files]
    try:
        return find_background(frames, describe, ids=all(file.ids for file in files))
    except BadMask as error:
        where = f"{files[0].path} and the other masks" if len(files) > 1 else files[0].path
        raise BadInput(
            f"{where}: {error}. If it is black on white, invert it. Otherwise save the background as 0, "
            "and the objects as 1, 2, 3 and so on."
        ) from None


def _objects(file: _File, background: int | None, void: int | None = VOID) -> list[_Segment]:
    """Return the segments that are objects, and refuse those that come from blurred edges."""
    objects = [each for each in file.segments if each.key != background]
    behind = next((each for each in file.segments if each.key == background), None)
    first_is_background = (behind.slot if behind else file.blank_slot) == 0
    if file.ids or (first_is_background and any(each.colour != _WHITE for each in objects)):
        objects = [each for each in objects if void is None or each.slot != void]
    else:  # a palette whose first entry isn't the background holds colours, and no ids
        objects = [each._replace(slot=None) for each in objects]
    colours = {each.colour for each in objects}
    if len(colours) > 1 and _WHITE in colours and all(map(_is_grey, colours)):
        raise BadInput(_WHITE_AND_GREY.format(file.path, len(colours) - 1))
    if _has_soft_edges(objects, behind.colour if behind else file.blank or _BLACK):
        raise BadInput(
            f"{file.path} has soft edges: some of its {len(objects)} colours are blends of the others, and "
            "each would become an object. Paint with a hard brush, or turn anti-aliasing off."
        )
    return objects


def _read_file(path: Path) -> _File:
    with open_image(path) as image:
        checked_size(path, image.height, image.width)
        if image.format in ("JPEG", "MPO"):
            raise BadInput(f"{path}: JPEG blurs a mask's values; save it as PNG")
        if getattr(image, "n_frames", 1) > 1:
            raise BadInput(f"{path} holds several frames or layers; save each as a file of its own")
        if (ids := _whole_numbers(path, image)) is not None:
            return _id_file(_Runs(path, ids))
        ImageOps.exif_transpose(image, in_place=True)
        if (mode := image.mode) in ("1", "L", "P"):
            runs = _Runs(path, np.asarray(image).view(np.uint8))
            palette = _palette(image)
            rgba = palette[runs.values]
        else:
            runs = _Runs(path, np.asarray(image.convert("RGBA")).view("<u4")[..., 0])
            rgba = runs.values[:, None].view(np.uint8)
    colours = _colours(rgba)
    blank = next((each for each in (_BLACK, _VIRIDIS_ZERO) if each in colours), None)
    is_blank = colours == blank
    if mode == "P":
        colour_of = dict(zip(runs.values.tolist(), colours.tolist(), strict=True))
        masks = runs.masks(runs.values, is_blank)
        segments = [_Segment(mask, colour_of[slot], slot=slot) for slot, mask in masks.items()]
        blank_slot = min(runs.values[is_blank].tolist(), default=None if palette[0, :3].any() else 0)
        painted = _WHITE in colours[runs.values != VOID] or set(colour_of.values()) == {_BLACK, _WHITE}
        return _File(path, segments, blank_slot == 0 and not painted, blank, blank_slot)
    segments = [_Segment(mask, colour) for colour, mask in runs.masks(colours, is_blank).items()]
    if mode == "L" and _WHITE not in colours:  # they are ids, also if the video's other frames have a palette
        return _File(path, [each._replace(id=each.colour // _GREY_STEP) for each in segments], True, blank)
    return _File(path, segments, False, blank)


def _whole_numbers(path: Path, image: Image.Image) -> NDArray[Any] | None:
    """Return the values, (H, W), if the file has more than 8 bits."""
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


def _id_file(runs: "_Runs") -> _File:
    """Read a file of more than 8 bits. Its highest value is white, which is paint and no id."""
    masks = runs.masks(runs.values, np.isin(runs.values, (0, _MOTS_IGNORE)))
    if max(masks, default=0) in (255, 65535):
        if len(masks) > 1:
            raise BadInput(_WHITE_AND_GREY.format(runs.path, len(masks) - 1))
        masks = {1: masks[max(masks)]}
    return _File(runs.path, [_Segment(mask, _BLACK, id=id_) for id_, mask in masks.items()], ids=True)


class _Runs:
    """It holds a picture as runs of equal pixels down its columns, so that later steps are quick."""

    def __init__(self, path: Path, pixels: NDArray[Any]) -> None:
        self.path, (self.height, self.width) = path, pixels.shape
        signed = pixels.view(np.int32) if pixels.dtype == np.uint32 else pixels  # OpenCV's widest integer
        flat = cv2.transpose(signed).view(pixels.dtype).ravel()
        changes = flat[1:] != flat[:-1]
        if (count := np.count_nonzero(changes)) > MAX_RUNS:
            raise BadInput(
                f"{path} changes value {count:,} times down its columns, and the limit for a mask is "
                f"{MAX_RUNS:,}. Is it a photo, or noise?"
            )
        starts = np.r_[0, np.flatnonzero(changes) + 1]
        self.values = flat[starts]
        self.spans = np.c_[starts, np.r_[starts[1:], flat.size]]

    def masks(self, keys: NDArray[Any], blank: NDArray[np.bool_]) -> dict[int, Rle]:
        """Return a mask for each key that is not blank. Both arrays have an entry for each run."""
        wanted = np.unique(keys[~blank]).tolist()
        if len(wanted) > MAX_OBJECTS:
            raise BadInput(
                f"{self.path} has {len(wanted)} values, and a mask file may hold {MAX_OBJECTS} objects. "
                "Is it a photo, or does it have soft edges?"
            )
        size = self.height, self.width
        lengths = (np.diff(self.spans[keys == k].ravel(), prepend=0, append=np.prod(size)) for k in wanted)
        return {key: from_lengths(each.tolist(), *size) for key, each in zip(wanted, lengths, strict=True)}


def _palette(image: Image.Image) -> NDArray[np.uint8]:
    """Return the RGBA colour of each stored value, (256, 4)."""
    swatch = image.crop((0, 0, 256, 1))
    swatch.putdata(range(256))
    return np.asarray(swatch.convert("RGBA"))[0]


def _colours(rgba: NDArray[np.uint8]) -> Ints:
    """Return 0xRRGGBB for each row, and black where it is transparent."""
    colours = rgba[:, :3] @ np.array([1 << 16, 1 << 8, 1])
    clear = rgba[:, 3] <= rgba[:, 3].max() // 2  # a brush may be translucent throughout
    if clear.any():  # black is then paint like any other, and needs a colour that isn't blank
        colours[colours == _BLACK] = _WHITE - 1 if _WHITE in colours[~clear] else _WHITE
    return np.where(clear, _BLACK, colours)


def _is_grey(colour: int) -> bool:
    return colour % _GREY_STEP == 0


def _has_soft_edges(segments: list[_Segment], background: int) -> bool:
    """Tell whether half the colours or more are fringes: blends of two others, thin, and beside another."""
    rgb = (np.array([*(each.colour for each in segments), background])[:, None] >> [16, 8, 0]) & 255
    if len(segments) < 2 or rgb.max() <= _DARK:
        return False
    blends = [each for at, each in enumerate(segments) if _is_blend(rgb[at], np.delete(rgb, at, axis=0))]
    if 2 * len(blends) < len(segments):
        return False
    painted = rle.union([each.mask for each in segments])
    x0, y0, x1, y1 = rle.box(painted)
    window, square = np.s_[y0:y1, x0:x1], np.ones((3, 3), np.uint8)
    everything, fringes = rle.decode(painted)[window], 0
    for segment in blends:
        mask = rle.decode(segment.mask)[window]
        thin = cv2.erode(mask.astype(np.uint8), square, borderValue=0).sum() < mask.sum() / 10
        fringes += thin and cv2.dilate((everything & ~mask).view(np.uint8), square)[mask].mean() >= 0.5
    return 2 * fringes >= len(segments)


def _is_blend(colour: Ints, others: Ints) -> bool:
    along, offset = others[None] - others[:, None], (colour - others)[:, None]  # (from, to, 3)
    share = np.clip((along * offset).sum(-1) / np.maximum((along**2).sum(-1), 1), 0, 1)
    return bool(np.abs(offset - share[..., None] * along).max(-1).min() <= _NOISE)


def find_background(
    frames: Sequence[Mapping[int, Rle]], name: Callable[[int], str] = "mask {}".format, ids: bool = True
) -> int | None:
    """Return the key of the mask that is the background, or None if every mask is an object.

    The background is the blank part of the picture, which no mask covers. If nothing is blank, it is the
    mask that holds three quarters of the border. `BadMask` says why, if there is no such mask, or if one
    holds half of the border although something is blank.

    `frames` holds each picture's masks. A key means the same in all of them, and the median picture decides.
    `ids` says that the blank part was left unlabelled on purpose, as with id 0 or an array's False, and is
    not merely black. An object may then hold the border. `name` words a key for the message.
    """
    shares: list[dict[int, float]] = []  # of each picture's border
    blank = pixels = 0
    for masks in filter(None, frames):
        covered = rle.union(list(masks.values()))
        height, width = covered["size"]
        uncovered = height * width - rle.area(covered)
        if uncovered or len(masks) > 1:  # a picture of one segment tells nothing
            border = _border(height, width)
            on_border = {key: rle.area(rle.intersection([mask, border])) for key, mask in masks.items()}
            shares.append({key: count / rle.area(border) for key, count in on_border.items()})
            blank, pixels = blank + uncovered, pixels + height * width
    if not shares or (ids and blank >= MIN_UNLABELLED * pixels):
        return None
    usual = {key: median_low(each.get(key, 0) for each in shares) for key in set().union(*shares)}
    key = max(usual, key=usual.__getitem__)
    holds = f"{name(key)} holds {usual[key]:.0%} of the border"
    if not blank and usual[key] < SURE_BORDER:
        raise BadMask(f"the background is unclear: nothing is blank or surrounds the rest ({holds})")
    if blank and usual[key] > DOUBTFUL_BORDER:
        raise BadMask(f"the background is unclear: it should be blank, but {holds}")
    return None if blank else key


@lru_cache(maxsize=16)
def _border(height: int, width: int) -> Rle:
    edge = np.ones((height, width), np.bool_, order="F")
    edge[1:-1, 1:-1] = False
    return rle.encode(edge)
