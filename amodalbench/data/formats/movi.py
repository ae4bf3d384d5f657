"""Read Kubric's video folders: EoRaS's MOVi-B and MOVi-D, and C2F-Seg's MOViD-A."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.packed import SplitLayout, Watched
from amodalbench.data.pixels import checked_size, open_image, require_size
from amodalbench.data.reading import movi_list
from amodalbench.data.schema import Dataset, FlowFile, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle

Objects = dict[int, int]
"""It maps the number of each of a video's listed objects to the value that it has in the masks."""

Row = tuple[float, float, float]
Matrix = tuple[Row, Row, Row]


class _Extent(Struct):
    num_frames: Annotated[int, Meta(gt=0, le=100_000)]
    height: int | None = None
    width: int | None = None


class _Camera(Struct, frozen=True):
    K: Matrix | None = None


class _Metadata(Struct):
    metadata: _Extent
    camera: _Camera = _Camera()


class _Range(Struct):
    min: float
    max: float


class _Ranges(Struct):
    forward_flow: _Range | None = None
    forward_flow_full: _Range | None = None


def layout(folder: Path) -> SplitLayout:
    listing = cast(Path, movi_list(folder))
    videos, watched = read_object_list(listing), []
    for name, objects in videos.items():
        if not (folder / name).is_dir():
            raise BadInput(f"{listing} lists video {name}, but there is no folder {folder / name}")
        opened = (*(f"segmentation_{it}_" for it in ("full", *objects)), "metadata.json", "data_ranges.json")
        watched.append(Watched(folder / name, opened, ("forward_flow_",)))
    return SplitLayout([*watched, Watched(listing.parent, (listing.name,))], _parts(folder, videos))


def _parts(folder: Path, videos: dict[str, Objects]) -> Iterator[Callable[[], Dataset]]:
    for name in sorted(videos, key=lambda name: (len(name), name)):  # numbers come out in order
        _metadata(folder / name)  # what would end the parse is found before it starts
        yield partial(read_video, folder / name, videos[name])


def _metadata(folder: Path) -> tuple[_Extent, Matrix | None, tuple[float, float] | None]:
    """Return a video's size, its camera, and the range of its flow files, which only some methods need."""
    metadata, path = read_json(folder / "metadata.json", _Metadata), folder / "data_ranges.json"
    if matrix := metadata.camera.K:
        (fx, _, _), (_, fy, _), last = matrix
        if last != (0, 0, -1) or not (fx > 0 > fy) or not np.isfinite(matrix).all():
            raise BadInput(f"{folder / 'metadata.json'}: `camera.K` is not in Kubric's form: {matrix}")
    ranges = read_json(path, _Ranges) if path.is_file() and any(folder.glob("forward_flow_*")) else _Ranges()
    scale = ranges.forward_flow_full or ranges.forward_flow
    return metadata.metadata, matrix, (scale.min, scale.max) if scale else None


def read_object_list(path: Path) -> dict[str, Objects]:
    """Return each video's objects. MOVi's object k has the value k + 1, and MOViD-A's list states it."""
    try:
        if path.suffix == ".npy":
            form, pattern = "VIDEO-OBJECT", r"(\w[\w.-]*)-(\d{1,5})()"
            entries = np.load(path, mmap_mode="r").astype(str).ravel().tolist()
        else:
            form, pattern = "VIDEO_OBJECT_VALUE", r"(\d+)_(\d{1,5})_(\d{1,5})"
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


def read_video(folder: Path, objects: Objects) -> Dataset:
    """Read one video, and count its damaged masks. The frames' paths start from the folder's parent."""
    (extent, matrix, flow_range), part, name = _metadata(folder), Dataset(), folder.name
    for t in range(extent.num_frames):
        path = folder / f"segmentation_full_{t:05d}.png"
        try:
            ids = _read_ids(path)
        except BadInput as error:
            part.unusable += [f"{error}, so object {number} is lost there" for number in objects]
            continue
        height, width = ids.shape
        stated = extent.height or height, extent.width or width
        require_size(path, ids.shape, "`width` by `height` in metadata.json", stated)
        _add_instances(part, folder, t, ids, objects)
        frame = Frame(f"{name}/{t}", f"{name}/rgba_full_{t:05d}.png", height, width, name, t)
        part.frames.append(frame)
        if matrix:  # Kubric's maps to 0..1, from a camera with y up that looks along -z
            (fx, _, cx), (_, fy, cy), _ = matrix
            frame.intrinsics = fx * width, -fy * height, -cx * width, -cy * height
        if (flow := folder / f"forward_flow_full_{t:05d}.png").is_file():
            frame.flow = FlowFile(f"{name}/{flow.name}", "kubric-png", flow_range)
    return part


def _add_instances(part: Dataset, folder: Path, t: int, ids: NDArray[Any], objects: Objects) -> None:
    # Objects that the list leaves out are no instances, but they still occlude.
    unlisted = len(np.unique(ids[~np.isin(ids, [0, *objects.values()])]))
    part.leave_out("the split's list lacks the object", unlisted)
    for number, value in sorted(objects.items()):
        visible = ids == value
        path = folder / f"segmentation_{number}_{t:05d}.png"
        if not visible.any() and not path.exists():
            continue  # the authors' loaders never open these, so a release need not have them
        amodal = _amodal(part, path, value, visible)
        if visible.any() or (amodal and rle.area(amodal)):
            instance = Instance(len(part.frames), 1, amodal, rle.encode(visible), track_id=number)
            instance.others_visible = rle.encode((ids > 0) & ~visible) if unlisted else None
            part.instances.append(instance)


def _amodal(part: Dataset, path: Path, value: int, visible: rle.Mask) -> rle.Rle | None:
    """Read an amodal mask. An empty one is kept, since the authors' loader trains on it."""
    try:
        amodal = _read_ids(path) == value
        if amodal.shape != visible.shape:
            raise BadInput(f"{path} is {amodal.shape}, but its frame is {visible.shape} (height, width)")
    except BadInput as error:
        part.unusable.append(str(error))
        return None
    if not amodal.any() and visible.any():
        part.unusable.append(f"{path} has no pixel of value {value}, though the object is visible")
    return rle.encode(amodal)


def _read_ids(path: Path) -> NDArray[Any]:
    """Return the palette indices or grey levels, (H, W)."""
    with open_image(path) as image:
        checked_size(path, image.height, image.width)
        if len(image.getbands()) > 1:
            raise BadInput(f"{path}: a mask must be a palette or grey image of ids, and this is {image.mode}")
        return np.asfortranarray(image)  # the order that run-length coding reads
