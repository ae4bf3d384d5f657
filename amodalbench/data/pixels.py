"""A frame's image, optical flow and camera."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from amodalbench.data.schema import Dataset, FlowFile, Frame
from amodalbench.errors import BadInput

Rgb = NDArray[np.uint8]
"""An image, (H, W, 3)."""

# The default camera is Kubric's, a 35 mm lens on a 32 mm sensor: 49 degrees across the longer side.
DEFAULT_FOCAL_LENGTH = 35 / 32
_FLO_MAGIC = b"PIEH"  # 202021.25 as a little-endian float32
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Pillow decodes lazily, so damage that shows up inside the block is reported too."""
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError:
        raise BadInput(f"{path}: no such image") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadInput(f"{path}: not a readable image ({error})") from None


def image_size(path: Path) -> tuple[int, int]:
    """Height and width as a viewer shows them."""
    with open_image(path) as image:
        # Asking a PNG for its EXIF decodes it whole, unless the tag precedes the pixels.
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return image.size if turned else image.size[::-1]


def read_image(path: Path) -> Rgb:
    """As a viewer shows it: turned by its EXIF tag. Alpha is dropped, and 16 bits are scaled to 8."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
            return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
        if image.mode in ("I", "F"):
            raise BadInput(f"{path}: 32-bit pixels have no set range; save the image with 8 or 16 bits")
        return np.array(image.convert("RGBA").convert("RGB") if image.mode == "P" else image.convert("RGB"))


def read_rgb(dataset: Dataset, frame: Frame) -> Rgb:
    path = dataset.root / frame.path
    if not path.is_file():
        raise BadInput(
            f"{dataset.name}: image {frame.id!r}: there is no file {path}; "
            "if the images are in another folder, name it with --images"
        )
    rgb = read_image(path)
    if rgb.shape[:2] != (frame.height, frame.width):
        swapped = rgb.shape[:2] == (frame.width, frame.height)
        raise BadInput(
            f"{dataset.name}: image {frame.id!r}: `width` and `height` say {frame.width}x{frame.height}, "
            f"but {path} is {rgb.shape[1]}x{rgb.shape[0]}"
            + ("; if it was labelled without its EXIF rotation, remove that tag" if swapped else "")
        )
    return rgb


def read_flow(dataset: Dataset, frame: Frame) -> NDArray[np.float32]:
    """(H, W, 2): how far each pixel moves by the next frame, in x and y pixels."""
    if frame.flow is None:
        raise BadInput(f"{dataset.name}: frame {frame.id!r} has no optical flow")
    path = dataset.root / frame.flow.path
    try:
        flow = _decode_flow(path, frame.flow).astype(np.float32)
    except (OSError, EOFError, ValueError, KeyError, cv2.error, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"{path}: not readable as {frame.flow.encoding} flow ({error})") from None
    if flow.shape != (frame.height, frame.width, 2):
        raise BadInput(f"{path}: the flow's shape is {flow.shape}, not {(frame.height, frame.width, 2)}")
    if not np.isfinite(flow).all():
        raise BadInput(f"{path}: the flow holds NaN or infinity")
    return flow


def _decode_flow(path: Path, file: FlowFile) -> NDArray[np.floating]:
    if file.encoding == "npz":
        with np.load(path) as arrays:
            return arrays["flow"]
    content = path.read_bytes()
    if file.encoding == "flo":
        if content[:4] != _FLO_MAGIC:
            raise ValueError("it lacks the Middlebury header")
        width, height = np.frombuffer(content, "<i4", count=2, offset=4)
        return np.frombuffer(content, "<f4", offset=12).reshape(height, width, 2)
    # Pillow cuts 16-bit colour to 8 bits, so this one goes through OpenCV.
    bgr = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgr is None or bgr.dtype != np.uint16 or bgr.ndim != 3 or file.value_range is None:
        raise ValueError("it needs 16-bit colour and a value range")
    low, high = file.value_range
    return bgr[..., 1:3] / 65535 * (high - low) + low  # Kubric's red is rows and its green is columns


def camera_matrix(frame: Frame) -> NDArray[np.float32]:
    """(3, 3) in pixels. A frame without intrinsics gets the default lens, centred."""
    focal = DEFAULT_FOCAL_LENGTH * max(frame.height, frame.width)
    fx, fy, cx, cy = frame.intrinsics or (focal, focal, frame.width / 2, frame.height / 2)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float32)
