"""A split of BOP, the 6D pose benchmark: LM-O, YCB-V, T-LESS and others."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field

from amodalbench.data.folders import by_number
from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.formats.parsed import Layout, Part, Watched
from amodalbench.data.formats.pictures import images_in
from amodalbench.data.mask_images import read_mask
from amodalbench.data.pixels import checked_size, image_size
from amodalbench.data.schema import Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle

MAX_IMAGES = 100_000  # in a scene
MAX_OBJECTS = 1000  # in an image
_IMAGES_PER_PART = 100


class _Pose(Struct, gc=False):
    obj_id: Annotated[int, Meta(ge=0)]


class _Camera(Struct, gc=False):
    matrix: Annotated[list[float], Meta(min_length=9, max_length=9)] | None = field(
        name="cam_K", default=None
    )


_Poses = Annotated[
    dict[str, Annotated[list[_Pose], Meta(max_length=MAX_OBJECTS)]], Meta(max_length=MAX_IMAGES)
]
Objects = dict[int, list[int]]
"""A scene's images by number, each with the `obj_id`s of its masks."""


def layout(folder: Path) -> Layout:
    """Of a split's folder, or of one scene's."""
    scenes = [folder] if (folder / "scene_gt.json").is_file() else _scenes(folder)
    watched = []
    for scene in scenes:
        watched += [Watched(scene / "mask"), Watched(scene / "mask_visib"), Watched(scene, ("scene_",))]
        watched += [Watched(scene / name, (), ("",)) for name in ("rgb", "gray")]
    names = [scene.resolve().name for scene in scenes]
    return Layout("bop", watched, partial(_parts, folder, scenes), "obj_{:06d}".format, names)


def _scenes(folder: Path) -> list[Path]:
    found = {path.parent for sign in ("scene_gt.json", "mask_visib") for path in folder.glob(f"[!.]*/{sign}")}
    return sorted(found, key=lambda scene: by_number(scene.name))


def _parts(folder: Path, scenes: list[Path]) -> list[Any]:
    objects = {scene: _objects(scene) for scene in scenes}
    video, parts = all(map(_is_video, objects.values())), []
    for scene, images in objects.items():
        for name in ("mask", "mask_visib"):
            if not (scene / name).is_dir():
                raise BadInput(f"{scene} has no folder `{name}`; BOP's calc_gt_masks.py makes it")
        cameras, name, first = _intrinsics(scene), scene.resolve().name, min(images, default=0)
        files = images_in(scene / "rgb") or images_in(scene / "gray")
        frames = []
        for number in images:
            file = files.get(f"{number:06d}", scene / f"rgb/{number:06d}.png")
            frame = Frame(f"{name}/{number}", file.relative_to(folder).as_posix(), 0, 0)
            frame.intrinsics = cameras.get(number)
            if video:
                frame.video_id, frame.index = name, number - first
            frames.append((number, frame, images[number]))
        size = _size(scene, files)
        for start in range(0, len(frames), _IMAGES_PER_PART):
            parts.append(partial(_read, scene.absolute(), size, frames[start : start + _IMAGES_PER_PART]))
    return parts


def _by_image(path: Path, shape: Any) -> dict[int, Any]:
    found = {}
    for key, value in read_json(path, shape).items():
        if not (key.strip().isdecimal() and len(key) < 12) or int(key) in found:
            raise BadInput(f"{path}: {key[:40]!r} is not the number of an image, or is listed twice")
        found[int(key)] = value
    return dict(sorted(found.items()))


def _objects(scene: Path) -> Objects:
    poses = _by_image(scene / "scene_gt.json", _Poses)
    return {number: [pose.obj_id for pose in each] for number, each in poses.items()}


def _is_video(images: Objects) -> bool:
    """Its images follow each other, and all list the same objects once, so that `obj_id` is a track."""
    casts = {tuple(sorted(ids)) for ids in images.values()}
    if len(images) < 2 or len(casts) > 1 or any(len(set(cast)) < len(cast) for cast in casts):
        return False
    return bool(np.median(np.diff(list(images))) == 1)


def _intrinsics(scene: Path) -> dict[int, tuple[float, float, float, float]]:
    path, found = scene / "scene_camera.json", {}
    for number, camera in _by_image(path, dict[str, _Camera]).items() if path.is_file() else ():
        if camera.matrix:
            fx, _, cx, _, fy, cy, *last = camera.matrix
            if last != [0, 0, 1] or min(fx, fy) <= 0:
                raise BadInput(f"{path}: image {number}, cam_K: not a camera's matrix, row by row")
            found[number] = fx, fy, cx, cy  # BOP too has the first pixel's centre at 0.5
    return found


def _size(scene: Path, images: dict[str, Path]) -> list[int]:
    """A scene has one camera."""
    for file in [*images.values(), *images_in(scene / "mask").values()][:10]:
        try:
            size = image_size(file)
        except BadInput:
            continue
        return list(checked_size(file, *size))
    raise BadInput(f"{scene} has no readable picture in `rgb` or `mask`")


def _read(scene: Path, size: list[int], frames: list[tuple[int, Frame, list[int]]]) -> Part:
    part = Part()
    for position, (number, frame, classes) in enumerate(frames):
        frame.height, frame.width = size
        part.frames.append(frame)
        for index, obj_id in enumerate(classes):
            name, instance = f"{number:06d}_{index:06d}.png", Instance(position, obj_id, None, None)
            instance.track_id, instance.region = (obj_id, None) if frame.video_id else (None, index + 1)
            try:
                instance.visible = read_mask(scene / "mask_visib" / name, size)
                amodal = read_mask(scene / "mask" / name, size)
                if rle.area(amodal):
                    instance.amodal = amodal
                elif rle.area(instance.visible):
                    raise BadInput(f"{scene / 'mask' / name} is empty, though the object is visible")
                else:
                    part.leave_out("the object lies outside the image")
                    continue
            except BadInput as error:
                part.unusable.append(str(error))
            if instance.visible:
                part.instances.append(instance)
        if (extra := scene / f"mask/{number:06d}_{len(classes):06d}.png").exists():
            part.unusable.append(f"{extra} has no entry in scene_gt.json")
    return part
