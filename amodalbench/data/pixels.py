"""Read a frame's image, optical flow and camera."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from amodalbench.data.schema import Dataset, FlowFile, Frame, Id
from amodalbench.errors import BadInput
from amodalbench.masks.rle import checked_size

Rgb = NDArray[np.uint8]
"""An image is (H, W, 3)."""

# The default camera is Kubric's, a 35 mm lens on a 32 mm sensor: 49 degrees across the longer side.
DEFAULT_FOCAL_LENGTH = 35 / 32
_FLO_MAGIC = b"PIEH"  # 202021.25 as a little-endian float32
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
_HEADERS_READ = 32
_ELSEWHERE = "if the images are in another folder, name it with --images"


@dataclass
class InMemory(Dataset):
    """This dataset's images are arrays, by frame id."""

    images: Mapping[Id, Rgb] = field(default_factory=dict)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image. Pillow decodes lazily, so damage that shows up inside the block is reported too."""
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError:
        raise BadInput(f"{path}: no such image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadInput(f"{path}: not a readable image ({error})") from None


def image_size(path: Path) -> tuple[int, int]:
    """Return the height and width as a viewer shows them."""
    with open_image(path) as image:
        # Asking a PNG for its EXIF decodes it whole, unless the tag precedes the pixels.
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return checked_size(path, *(image.size if turned else image.size[::-1]))


def deep_samples(path: Path, image: Image.Image) -> NDArray[np.uint16] | None:
    """Return the values of a 16-bit image that was just opened: (H, W) or (H, W, 3), turned by its tag."""
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image).astype(np.uint16)
    layout = str([tile.args for tile in getattr(image, "tile", ())])
    if image.format not in ("PNG", "TIFF", "PPM") or not (";16" in layout or ", 65535)" in layout):
        return None
    # Pillow cuts 16-bit colour to its high byte, so this one goes through OpenCV.
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if bgr is None:
        raise OSError("its 16-bit pixels are damaged")
    return bgr[..., ::-1]


def _bits_used(samples: NDArray[np.uint16]) -> int:
    """Estimate the bit depth. Cameras put 8, 10, 12 or 14 bits in a 16-bit file, and don't say so."""
    spread = not (samples % 257).any() or not (samples % 16).any()  # fewer bits, already scaled up
    if spread and samples.min() < samples.max():
        return 16
    return next(bits for bits in (8, 10, 12, 14, 16) if int(samples.max()) < 1 << bits)


def read_image(path: Path, bits: Callable[[NDArray[np.uint16]], int] = _bits_used) -> Rgb:
    """Read an image, turned by its EXIF tag and without alpha. `bits` says how many of 16 are in use."""
    with open_image(path) as image:
        if (samples := deep_samples(path, image)) is not None:
            levels = (samples >> (bits(samples) - 8)).astype(np.uint8)
            return levels if levels.ndim == 3 else np.repeat(levels[..., None], 3, axis=2)
        if image.mode in ("I", "F"):
            raise BadInput(f"{path}: 32-bit pixels have no set range; save the image with 8 or 16 bits")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "RGB":
            return np.array(image)
        return np.array(image.convert("RGBA").convert("RGB") if image.mode == "P" else image.convert("RGB"))


def encode_image(pixels: NDArray[np.uint8], suffix: str, *options: int) -> bytes:
    """Encode RGB or grey levels. OpenCV does so faster than Pillow, but can't write to every path."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, bgr, options)[1].tobytes()


def read_rgb(dataset: Dataset, frame: Frame) -> Rgb:
    if isinstance(dataset, InMemory):
        return dataset.images[frame.id]
    path = dataset.root / frame.path
    if not path.is_file():
        raise BadInput(f"{dataset.name}: image {frame.id!r}: there is no file {path}; {_ELSEWHERE}")
    rgb = read_image(path, _bits_used if frame.video_id is None else lambda _: _video_bits(dataset, frame))
    _require_fit(dataset, frame, rgb.shape[:2])
    return rgb


def _video_bits(dataset: Dataset, frame: Frame) -> int:
    """Return one depth for a whole video, or a dark frame would come out brighter than the next."""
    known = vars(dataset).setdefault("_video_bits", {})  # lives and dies with the dataset
    if frame.video_id not in known:
        most = 8
        for path in (dataset.root / each.path for each in dataset.frames if each.video_id == frame.video_id):
            if most < 16 and path.is_file():
                with open_image(path) as image:
                    samples = deep_samples(path, image)
                most = most if samples is None else max(most, _bits_used(samples))
        known[frame.video_id] = most
    return known[frame.video_id]


def require_images(dataset: Dataset) -> None:
    """Refuse a dataset if an image file is missing.

    Nothing is decoded. A few headers are read, which finds a folder of resized copies.
    """
    frames = dataset.frames
    if missing := [frame for frame in frames if not (dataset.root / frame.path).is_file()]:
        raise BadInput(
            f"{dataset.name}: {len(missing):,} of {len(frames):,} images are missing, first image "
            f"{missing[0].id!r}: there is no file {dataset.root / missing[0].path}; {_ELSEWHERE}"
        )
    for frame in frames[:: 1 + len(frames) // _HEADERS_READ]:
        if (size := image_size(dataset.root / frame.path)) != (frame.height, frame.width):
            size = read_image(dataset.root / frame.path).shape[:2]  # a PNG's tag may follow its pixels
        _require_fit(dataset, frame, size)


def require_size(
    what: object, size: Sequence[int], other: str, wanted: Sequence[int], more: str = ""
) -> None:
    """Refuse a picture that doesn't fit another. Sizes are height and width, and `more` ends the message."""
    if tuple(size) != tuple(wanted):
        if tuple(size) == tuple(wanted)[::-1]:
            more += ". If the photo was labelled without its EXIF rotation, remove that tag."
        raise BadInput(f"{what} is {size[1]}x{size[0]}, but {other} is {wanted[1]}x{wanted[0]}{more}")


def _require_fit(dataset: Dataset, frame: Frame, size: Sequence[int]) -> None:
    what, wanted = f"{dataset.name}: image {frame.id!r}: its `width` by `height`", (frame.height, frame.width)
    require_size(what, wanted, str(dataset.root / frame.path), size)


def read_flow(dataset: Dataset, frame: Frame) -> NDArray[np.float32]:
    """Return how far each pixel moves by the next frame, in x and y pixels, (H, W, 2)."""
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
    """Return the matrix in pixels, (3, 3). A frame without intrinsics gets the default lens, centred."""
    focal = DEFAULT_FOCAL_LENGTH * max(frame.height, frame.width)
    fx, fy, cx, cy = frame.intrinsics or (focal, focal, frame.width / 2, frame.height / 2)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float32)
