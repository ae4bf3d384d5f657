"""Check the arrays that a user passes from Python. T is frames, N objects, and H, W an image's size."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from amodalbench.data.pixels import Rgb, read_image
from amodalbench.errors import BadInput
from amodalbench.masks.rle import Mask

Picture = str | os.PathLike[str] | Image.Image | ArrayLike
"""A file, a Pillow image, or uint8 RGB (H, W, 3)."""


def as_masks(visible: ArrayLike) -> Mask:
    masks = _as_array(visible, "visible masks")
    if masks.size and (not 2 <= masks.ndim <= 4 or masks.dtype.kind not in "biuf"):
        raise BadInput(
            f"visible masks are booleans (N, H, W) or (T, N, H, W), not {masks.dtype} {masks.shape}"
        )
    if masks.dtype == np.bool_:
        return masks
    inside = masks != 0
    if not any((masks[inside] == value).all() for value in (1, 255)):
        raise BadInput(
            "visible masks are booleans, 0 and 1, or 0 and 255. Threshold probabilities first; "
            "for a map of ids, pass `ids == np.unique(ids[ids > 0])[:, None, None]`."
        )
    return inside


def layout(shape: tuple[int, ...], video: bool | None) -> tuple[tuple[int, ...], bool]:
    """Return the masks' shape as (T, N, H, W), and whether they are a video.

    Other libraries' layouts have as many axes as ours, and would be completed wrongly without an error.
    """
    *leading, height, width = shape
    if leading and 2 * width < min(leading[-1], height):
        raise BadInput(
            f"the masks {shape} seem to have their objects or a channel last. Height and width come last: "
            "pass `masks[..., 0]` for (N, H, W, 1), or `np.moveaxis(masks, -1, -3)` for (H, W, N) and "
            "(T, H, W, N). If the picture really is this narrow, pad it with empty columns."
        )
    if len(leading) == 2 and leading[1] != 1:
        if video is False:
            raise BadInput(f"the masks {shape} are (T, N, H, W); complete separate photos one at a time")
        return shape, True
    count = leading[0] if leading else 1
    if video is None and len(leading) == 2 and count > 1:
        raise BadInput(
            f"the masks {shape} could be a video of one object, or one photo's (N, 1, H, W). "
            "Say which, with `video=True` or `video=False`."
        )
    if video or (video is None and len(leading) == 2):
        return (count, 1, height, width), True
    return (1, count, height, width), False


def as_rgb(image: Picture) -> Rgb:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):  # `convert` clips these
        image = ImageOps.exif_transpose(image).convert("RGB")
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise BadInput(f"an image is a file, or uint8 RGB (H, W, 3), not {pixels.dtype} {pixels.shape}")
    # Methods are handed a read-only array, so the user's is copied.
    return np.array(pixels[..., :3], order="C") if pixels.ndim == 3 else np.dstack([pixels] * 3)


def as_rows(prompts: ArrayLike | None, what: str) -> list[list[float]]:
    rows = _as_array(() if prompts is None else prompts, what, float)
    if rows.ndim > 2:
        raise BadInput(f"the {what} have the shape {rows.shape}; give one row for each object")
    return np.atleast_2d(rows).tolist() if rows.size else []


def _as_array(given: ArrayLike, what: str, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(given, dtype)
    except (ValueError, TypeError, RuntimeError) as error:  # the last from a tensor that needs `detach`
        raise BadInput(f"the {what} don't make one array ({error})") from None
