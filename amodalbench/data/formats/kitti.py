"""Read the KITTI video set of SaVos and EoRaS: tracks of cars, with amodal labels in a few frames."""

import math
import re
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from amodalbench.data.formats.plain_pickle import read_plain_pickle
from amodalbench.data.listing import entries
from amodalbench.data.pixels import image_size
from amodalbench.data.schema import Dataset, FlowFile, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.files import file_digest
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, WrittenRle, checked_areas, to_rle

VERSION = 2  # raise it when the same files give another result
_Videos = dict[str, dict[int, dict[Annotated[int, Meta(ge=0)], dict[str, Any]]]]


def label_file(path: Path) -> Path:
    """Return the file of amodal labels that goes with `car_data/<split>_data.pkl`."""
    return path.with_name(f"{path.stem}_full_mask.pkl")


def digests(path: Path) -> list[str]:
    calibration = sorted(path.absolute().parents[1].glob("Kitti/calib/*.txt"))
    files = filter(Path.is_file, (path, label_file(path), *calibration))
    return [*map(file_digest, files), f"reader {VERSION}"]


def read(path: Path) -> Dataset:
    """Read `car_data/<split>_data.pkl`. Frames that no track enters are left out."""
    if not (label_path := label_file(path)).is_file():
        raise BadInput(f"{path}: its amodal labels are missing: {label_path}, from EoRaSMissing.zip")
    records, labels = _records(path), _records(label_path)
    dataset = Dataset(str(path), "kitti-video", path.absolute().parents[1], {1: "car"})
    for video, group in groupby(sorted(records), lambda key: key[0]):
        keys = list(group)
        times = sorted({t for _, _, t in keys})
        positions = {t: position for position, t in enumerate(times, len(dataset.frames))}
        dataset.frames += _frames(dataset.root, path, video, times)
        for key in keys:
            (_, track_id, t), fields = key, records[key]
            frame, record = dataset.frames[positions[t]], f"video {video}, track {track_id}, frame {t}"
            if (visible := _mask(fields, "VM", frame, f"{path}: {record}")) is None:
                raise BadInput(f"{path}: {record}: `VM` is missing")
            instance = Instance(positions[t], 1, None, visible, track_id=track_id)
            instance.others_visible = _mask(fields, "loss_mask", frame, f"{path}: {record}")
            amodal = _mask(labels.get(key, {}), "FM", frame, f"{label_path}: {record}")
            if amodal and rle.area(amodal):  # an empty mask is how the release says "not labelled"
                instance.amodal = amodal
            if fields.get("VM_bbox") is not None:
                instance.stated_box = _box(fields["VM_bbox"], frame, f"{path}: {record}")
            dataset.instances.append(instance)
    untracked = sum(key not in records and fields.get("FM") is not None for key, fields in labels.items())
    dataset.leave_out("no track has the labelled frame", untracked)
    return dataset


def _box(written: Any, frame: Frame, where: str) -> rle.Box:
    """Keep the numbers as they are, so that the window is the authors', inclusive or not."""
    try:
        y0, y1, x0, x1 = map(int, msgspec.convert(written, tuple[float, float, float, float]))
    except (msgspec.ValidationError, ValueError, OverflowError):
        y0 = y1 = x0 = x1 = -1
    if not (0 <= y0 <= y1 <= frame.height and 0 <= x0 <= x1 <= frame.width):
        raise BadInput(f"{where}: `VM_bbox` should be the first and last row, then column, inside the image")
    return x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)


def _records(path: Path) -> dict[tuple[str, int, int], dict[str, Any]]:
    """Return each record's fields by its video, track and frame."""
    try:
        videos = msgspec.convert(read_plain_pickle(path), _Videos)
    except msgspec.ValidationError as error:
        raise BadInput(f"{path}: it should nest video name, track id, frame and field: {error}") from None
    tracks = {(video, id_): track for video, each in videos.items() for id_, track in each.items()}
    return {(*key, t): fields for key, track in tracks.items() for t, fields in track.items()}


def _mask(fields: dict[str, Any], key: str, frame: Frame, where: str) -> rle.Rle | None:
    if (written := fields.get(key)) is None:
        return None
    if isinstance(written, dict) and isinstance(written.get("counts"), bytes):
        written = {**written, "counts": written["counts"].decode("latin-1")}
    try:
        mask = to_rle(msgspec.convert(written, WrittenRle), frame.height, frame.width)
        checked_areas([mask])
    except (BadMask, msgspec.ValidationError) as error:
        raise BadInput(f"{where}: `{key}`: {error}") from None
    return mask


def _frames(root: Path, path: Path, video: str, times: list[int]) -> list[Frame]:
    if not (match := re.fullmatch(r"(\d{4}_\d\d_(\d\d))_\w+", video)):
        raise BadInput(f"{path}: the video name {video!r} does not start with a date, such as 2011_09_26_")
    date, day = match.groups()
    folder, flow_folder = f"Kitti/raw_video/{date}/{video}", f"Kitti/Kitti_flow/{date}/{video}"
    images, flows = _numbered(root, folder, "png"), _numbered(root, flow_folder, "flo")
    if times[-1] >= len(images):
        raise BadInput(f"{path} has a frame {times[-1]}, but {root / folder} has {len(images)} images")
    if flows and len(flows) not in (len(images) - 1, len(images)):
        raise BadInput(f"{root / flow_folder}: its {len(flows)} flow files don't fit {len(images)} frames")
    height, width = image_size(root / images[0])
    intrinsics = read_calibration(root / f"Kitti/calib/{int(day)}.txt")
    frames = [Frame(f"{video}/{t}", images[t], height, width, video, t, intrinsics) for t in times]
    for frame in frames if flows else ():
        frame.flow = FlowFile(flows[min(frame.index, len(flows) - 1)], "flo")  # the last frame has none
    return frames


def _numbered(root: Path, folder: str, suffix: str) -> list[str]:
    """List the frames' files. Any without a number would shift the others."""
    names = [file.name for file in entries(root / folder) if file.suffix == f".{suffix}"]
    return [f"{folder}/{name}" for name in names if re.search(r"\d", name)]


def read_calibration(path: Path) -> tuple[float, float, float, float]:
    """Return the left colour camera's fx, fy, cx, cy, from the third line, P2."""
    try:
        _, *numbers = path.read_text("utf-8-sig").splitlines()[2].split()
        fx, _, cx, _, _, fy, cy, _, _, _, _, _ = map(float, numbers)
    except FileNotFoundError:
        raise BadInput(f"{path}: no such file; it is that day's calibration") from None
    except (IndexError, ValueError):
        raise BadInput(f"{path}: line 3 should be P2, a label and 12 numbers") from None
    if not (math.isfinite(fx + fy + cx + cy) and fx > 0 and fy > 0):
        raise BadInput(f"{path}: line 3: P2's focal lengths should be positive and its centre finite")
    return fx, fy, cx + 0.5, cy + 0.5  # KITTI puts the first pixel's centre at 0, and we at 0.5
