"""Read a split of BOP, the 6D pose benchmark: LM-O, YCB-V, T-LESS and others."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct, field

from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.formats.parsed import Part, SplitLayout, Watched
from amodalbench.data.listing import entries, images_in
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
_Objects = dict[int, list[int]]
"""A scene's images by number, each with the `obj_id`s of its masks."""


class _Scene(NamedTuple):
    """One camera's view of a scene. The newer sets have several, as in scene_gt_cam1.json and mask_cam1/."""

    folder: Path
    name: str
    sensor: str = ""

    def path(self, stem: str, suffix: str = "") -> Path:
        return self.folder / f"{stem}{self.sensor}{suffix}"


def layout(folder: Path) -> SplitLayout:
    """Take a split's folder, or one scene's."""
    scenes = _scenes(folder) or [scene for each in entries(folder) for scene in _scenes(each)]
    watched = [Watched(scene.folder, ("scene_",)) for scene in scenes]
    for scene in scenes:
        watched += [Watched(scene.path(name)) for name in ("mask", "mask_visib")]
        watched += [Watched(scene.path(name), (), ("",)) for name in ("rgb", "gray")]
    if not scenes:
        raise BadInput(f"{folder} has no scene with a scene_gt.json, so it holds no labels")
    names = [scene.name for scene in scenes]
    return SplitLayout("bop", watched, partial(_parts, folder, scenes), "obj_{:06d}".format, names)


def _scenes(folder: Path) -> list[_Scene]:
    signs = (
        re.fullmatch(r"scene_gt(?!_info|_coco)(\w*)\.json|mask_visib", it.name) for it in entries(folder)
    )
    sensors, name = sorted({sign[1] or "" for sign in signs if sign}), folder.resolve().name
    return [_Scene(folder, name + sensor if len(sensors) > 1 else name, sensor) for sensor in sensors]


def _parts(folder: Path, scenes: list[_Scene]) -> list[Any]:
    objects = {scene: _objects(scene) for scene in scenes}
    video, parts = all(map(_is_video, objects.values())), []
    for scene, images in objects.items():
        for path in (scene.path("mask"), scene.path("mask_visib")):
            if not path.is_dir():
                raise BadInput(f"{scene.folder} has no folder `{path.name}`; BOP's calc_gt_masks.py makes it")
        cameras, first = _intrinsics(scene), min(images, default=0)
        files = images_in(scene.path("rgb")) or images_in(scene.path("gray"))
        frames = []
        for number in images:
            file = files.get(f"{number:06d}", scene.path("rgb") / f"{number:06d}.png")
            frame = Frame(f"{scene.name}/{number}", file.relative_to(folder).as_posix(), 0, 0)
            frame.intrinsics = cameras.get(number)
            if video:
                frame.video_id, frame.index = scene.name, number - first
            frames.append((number, frame, images[number]))
        masks = images_in(scene.path("mask"))
        size = _size(scene, [*files.values(), *masks.values()])
        scene = scene._replace(folder=scene.folder.absolute())  # another process reads it
        for start in range(0, len(frames), _IMAGES_PER_PART):
            parts.append(partial(_read, scene, size, frames[start : start + _IMAGES_PER_PART]))
        listed = {f"{number:06d}" for number in images}
        unlisted = sum(stem.partition("_")[0] not in listed for stem in masks)
        parts.append(partial(Part, left_out=Counter({"scene_gt.json doesn't list the image": unlisted})))
    return parts


def _by_image(path: Path, shape: Any) -> dict[int, Any]:
    found = {}
    for key, value in read_json(path, shape).items():
        if not (key.strip().isdecimal() and len(key) < 12) or int(key) in found:
            raise BadInput(f"{path}: {key[:40]!r} is not the number of an image, or is listed twice")
        found[int(key)] = value
    return dict(sorted(found.items()))


def _objects(scene: _Scene) -> _Objects:
    poses = _by_image(scene.path("scene_gt", ".json"), _Poses)
    return {number: [pose.obj_id for pose in each] for number, each in poses.items()}


def _is_video(images: _Objects) -> bool:
    """Tell whether the images follow each other and list the same objects once, so `obj_id` is a track."""
    casts = {tuple(sorted(ids)) for ids in images.values()}
    if len(images) < 2 or len(casts) > 1 or any(len(set(cast)) < len(cast) for cast in casts):
        return False
    return bool(np.median(np.diff(list(images))) == 1)


def _intrinsics(scene: _Scene) -> dict[int, tuple[float, float, float, float]]:
    path, found = scene.path("scene_camera", ".json"), {}
    for number, camera in _by_image(path, dict[str, _Camera]).items() if path.is_file() else ():
        if camera.matrix:
            fx, _, cx, _, fy, cy, *last = camera.matrix
            if last != [0, 0, 1] or min(fx, fy) <= 0:
                raise BadInput(f"{path}: image {number}, cam_K: not a camera's matrix, row by row")
            found[number] = fx, fy, cx, cy  # BOP too has the first pixel's centre at 0.5
    return found


def _size(scene: _Scene, pictures: list[Path]) -> list[int]:
    """Return the height and width that all of the camera's pictures have."""
    for file in pictures[:10]:
        try:
            size = image_size(file)
        except BadInput:
            continue
        return list(checked_size(file, *size))
    raise BadInput(f"{scene.folder} has no readable picture in `rgb` or `mask`")


def _read(scene: _Scene, size: list[int], frames: list[tuple[int, Frame, list[int]]]) -> Part:
    part = Part()
    for position, (number, frame, classes) in enumerate(frames):
        frame.height, frame.width = size
        part.frames.append(frame)
        for index, obj_id in enumerate(classes):
            name, instance = f"{number:06d}_{index:06d}.png", Instance(position, obj_id, None, None)
            instance.track_id, instance.region = (obj_id, None) if frame.video_id else (None, index + 1)
            try:
                instance.visible = read_mask(scene.path("mask_visib") / name, size)
                amodal = read_mask(scene.path("mask") / name, size)
                if rle.area(amodal):
                    instance.amodal = amodal
                elif rle.area(instance.visible):
                    raise BadInput(f"{scene.path('mask') / name} is empty, though the object is visible")
                else:
                    part.left_out["the object lies outside the image"] += 1
                    continue
            except BadInput as error:
                part.unusable.append(str(error))
            if instance.visible:
                part.instances.append(instance)
        if (extra := scene.path("mask") / f"{number:06d}_{len(classes):06d}.png").exists():
            part.unusable.append(f"{extra} has no entry in scene_gt.json")
    return part
