"""Kubric's video folders: EoRaS's MOVi-B and MOVi-D, and C2F-Seg's MOViD-A."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from amodalbench.data.pixels import open_image
from amodalbench.data.schema import FlowFile, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle

CATEGORIES: dict[Id, str] = {1: "object"}

Objects = dict[int, int]
"""A video's listed objects: each one's number, and the value that it has in the masks."""

Row = tuple[float, float, float]
T = TypeVar("T")


class Extent(Struct):
    num_frames: Annotated[int, Meta(gt=0, le=100_000)]
    height: int | None = None
    width: int | None = None


class Camera(Struct):
    K: tuple[Row, Row, Row] | None = None


class Metadata(Struct):
    metadata: Extent
    camera: Camera = msgspec.field(default_factory=Camera)


class Range(Struct):
    min: float
    max: float


class Ranges(Struct):
    forward_flow: Range | None = None
    forward_flow_full: Range | None = None


def object_list(folder: Path) -> Path | None:
    """The file that lists a split's objects, if the folder is such a split."""
    folder = folder.absolute()
    lists = (folder / "instance_list.npy", folder.parent / f"{folder.name}_instance.txt")
    return next((path for path in lists if path.is_file()), None)


def read_object_list(path: Path) -> dict[str, Objects]:
    """By video. MOVi's object k has the value k + 1; MOViD-A's list states the value."""
    if path.suffix == ".npy":
        form, pattern = "VIDEO-OBJECT", r"(\w[\w.-]*)-(\d{1,5})()"
    else:
        form, pattern = "VIDEO_OBJECT_VALUE", r"(\d+)_(\d{1,5})_(\d{1,5})"
    try:
        if path.suffix == ".npy":
            entries = np.load(path, mmap_mode="r").astype(str).ravel().tolist()
        else:
            entries = path.read_text("utf-8-sig").split()
    except (ValueError, EOFError) as error:
        raise BadInput(f"{path}: not a list of {form} strings ({error})") from None
    videos: dict[str, Objects] = {}
    for position, entry in enumerate(entries, 1):
        if not (match := re.fullmatch(pattern, entry, re.ASCII)):
            raise BadInput(f"{path}: entry {position} is {entry[:40]!r}, not {form}")
        video, number, value = match.groups()
        videos.setdefault(video, {})[int(number)] = int(value) if value else int(number) + 1
    if not videos:
        raise BadInput(f"{path}: it lists no objects")
    return videos


def read_video(folder: Path, objects: Objects) -> tuple[list[Frame], list[Instance]]:
    """Paths start from the folder's parent, and `Instance.frame` counts from this video's first frame."""
    metadata = _read_json(folder / "metadata.json", Metadata)
    extent = metadata.metadata
    frames, instances = [], []
    for t in range(extent.num_frames):
        path = folder / f"segmentation_full_{t:05d}.png"
        ids = _read_ids(path)
        height, width = ids.shape
        if (extent.height or height, extent.width or width) != ids.shape:
            raise BadInput(
                f"{path} is {width}x{height}, but `width` and `height` in metadata.json "
                f"say {extent.width}x{extent.height}"
            )
        image = f"{folder.name}/rgba_full_{t:05d}.png"
        intrinsics = _intrinsics(folder, metadata.camera, height, width)
        frames.append(Frame(f"{folder.name}/{t}", image, height, width, folder.name, t, intrinsics))
        instances += _read_instances(folder, t, ids, objects)
    _attach_flow(folder, frames)
    seen = {each.track_id for each in instances if each.visible and rle.area(each.visible)}
    labelled = {each.track_id for each in instances if each.amodal and rle.area(each.amodal)}
    for number, value in objects.items():
        if number in seen - labelled:
            raise BadInput(f"{folder}: no segmentation_{number}_*.png has a pixel of value {value}")
    return frames, instances


def _read_instances(folder: Path, t: int, ids: NDArray[Any], objects: Objects) -> list[Instance]:
    # Objects that the list leaves out are no instances, but they still occlude.
    unlisted = not np.isin(ids, [0, *objects.values()]).all()
    instances = []
    for number, value in sorted(objects.items()):
        visible = ids == value
        path = folder / f"segmentation_{number}_{t:05d}.png"
        if not visible.any() and not path.exists():
            continue  # the authors' loaders never open these, so a release need not have them
        amodal = _read_ids(path) == value
        if amodal.shape != ids.shape:
            raise BadInput(f"{path} is {amodal.shape}, but its frame is {ids.shape} (height, width)")
        if amodal.any() or visible.any():
            others = rle.encode((ids > 0) & ~visible) if unlisted else None
            instances.append(
                Instance(
                    t, 1, rle.encode(amodal), rle.encode(visible), track_id=number, others_visible=others
                )
            )
    return instances


def _read_ids(path: Path) -> NDArray[Any]:
    """(H, W) palette indices or grey levels."""
    with open_image(path) as image:
        if len(image.getbands()) > 1:
            raise BadInput(f"{path}: a mask must be a palette or grey image of ids, and this is {image.mode}")
        return np.asfortranarray(image)  # the order that run-length coding reads


def _intrinsics(
    folder: Path, camera: Camera, height: int, width: int
) -> tuple[float, float, float, float] | None:
    """Kubric's matrix maps to 0..1 from a camera with y up that looks along -z."""
    if camera.K is None:
        return None
    (fx, _, cx), (_, fy, cy), last = camera.K
    if last != (0, 0, -1) or not (fx > 0 > fy) or not np.isfinite(camera.K).all():
        raise BadInput(f"{folder / 'metadata.json'}: `camera.K` is not in Kubric's form: {camera.K}")
    return fx * width, -fy * height, -cx * width, -cy * height


def _attach_flow(folder: Path, frames: list[Frame]) -> None:
    names = {frame.index: f"forward_flow_full_{frame.index:05d}.png" for frame in frames}
    present = [frame for frame in frames if (folder / names[frame.index]).is_file()]
    if not present:
        return
    path = folder / "data_ranges.json"
    ranges = _read_json(path, Ranges) if path.is_file() else Ranges()
    # Without a range, only the methods that read flow are stopped.
    scale = ranges.forward_flow_full or ranges.forward_flow
    for frame in present:
        value_range = (scale.min, scale.max) if scale else None
        frame.flow = FlowFile(f"{folder.name}/{names[frame.index]}", "kubric-png", value_range)


def _read_json(path: Path, type_: type[T]) -> T:
    try:
        # Kubric writes with Python's `json`, which lets NaN into fields that we don't read.
        return msgspec.convert(json.loads(path.read_bytes()), type_)
    except FileNotFoundError:
        raise BadInput(f"{path}: no such file") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInput(f"{path}: {error}") from None
