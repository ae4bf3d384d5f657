"""Read the folders of mask pictures of BOP (LM-O, YCB-V, T-LESS and others), DAVIS and OSD-Amodal."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from amodalbench.data.formats import movi
from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.listing import by_number, entries, images_in
from amodalbench.data.mask_images import read_mask, read_masks
from amodalbench.data.packed import SplitLayout, Watched, parse
from amodalbench.data.pixels import image_size, require_size
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import empty, without

MAX_IMAGES = 100_000  # in a scene
MAX_OBJECTS = 1000  # in an image
_IMAGES_PER_PART = 100
_Parts = Iterator[Callable[[], Dataset]]


class _Pose(Struct, gc=False):
    obj_id: Annotated[int, Meta(ge=0)]


class _Camera(Struct, gc=False):
    cam_K: Annotated[list[float], Meta(min_length=9, max_length=9)] | None = None


_ImagePoses = Annotated[list[_Pose], Meta(max_length=MAX_OBJECTS)]
_Poses = Annotated[dict[str, _ImagePoses], Meta(max_length=MAX_IMAGES)]


class _Scene(NamedTuple):
    """This is one camera's view of a BOP scene. Newer sets have several, as in mask_cam1/ and mask_cam2/."""

    folder: Path
    name: str
    sensor: str = ""

    def path(self, stem: str, suffix: str = "") -> Path:
        return self.folder / f"{stem}{self.sensor}{suffix}"


def read(format_: str, folder: Path) -> tuple[Dataset, str]:
    """Return the split and its digest."""
    layouts = {"bop": _bop_layout, "davis": _davis_layout, "osd-amodal": _osd_layout, "movi": movi.layout}
    return parse(folder, format_, layouts[format_](folder))


def _bop_layout(folder: Path) -> SplitLayout:
    """Take a split's folder, or one scene's."""
    if not (scenes := _scenes(folder) or [scene for each in entries(folder) for scene in _scenes(each)]):
        raise BadInput(f"{folder} has no scene with a scene_gt.json, so it holds no labels")
    watched = [Watched(scene.folder, ("scene_",)) for scene in scenes]
    for scene in scenes:
        watched += [Watched(scene.path(name)) for name in ("mask", "mask_visib")]
        watched += [Watched(scene.path(name), (), ("",)) for name in ("rgb", "gray")]
    return SplitLayout(watched, _bop_parts(folder, scenes), "obj_{:06d}")


def _scenes(folder: Path) -> list[_Scene]:
    pattern = r"scene_gt(?!_info|_coco)(\w*)\.json|mask_visib"
    signs = (re.fullmatch(pattern, it.name) for it in entries(folder))
    sensors, name = sorted({sign[1] or "" for sign in signs if sign}), folder.resolve().name
    return [_Scene(folder, name + sensor if len(sensors) > 1 else name, sensor) for sensor in sensors]


def _bop_parts(folder: Path, scenes: list[_Scene]) -> _Parts:
    poses = {scene: _by_image(scene.path("scene_gt", ".json"), _Poses) for scene in scenes}
    video = all(map(_is_video, poses.values()))
    for scene, images in poses.items():
        for path in (scene.path("mask"), scene.path("mask_visib")):
            if not path.is_dir():
                raise BadInput(f"{scene.folder} has no folder `{path.name}`; BOP's calc_gt_masks.py makes it")
        cameras, first = _intrinsics(scene), min(images, default=0)
        files = images_in(scene.path("rgb")) or images_in(scene.path("gray"))
        masks, frames = images_in(scene.path("mask")), []
        size = _size(scene, [*files.values(), *masks.values()])
        for number in images:
            file = files.get(f"{number:06d}", scene.path("rgb") / f"{number:06d}.png")
            frame = Frame(f"{scene.name}/{number}", file.relative_to(folder).as_posix(), *size)
            frame.intrinsics = cameras.get(number)
            if video:
                frame.video_id, frame.index = scene.name, number - first
            frames.append((number, frame, images[number]))
        for start in range(0, len(frames), _IMAGES_PER_PART):
            yield partial(_read_bop, scene, size, frames[start : start + _IMAGES_PER_PART])
        listed = {f"{number:06d}" for number in images}
        unlisted = sum(stem.partition("_")[0] not in listed for stem in masks)
        yield partial(Dataset, left_out={"scene_gt.json doesn't list the image": unlisted})


def _by_image(path: Path, shape: Any) -> dict[int, Any]:
    found = {}
    for key, value in read_json(path, shape).items():
        if not (key.strip().isdecimal() and len(key) < 12) or int(key) in found:
            raise BadInput(f"{path}: {key[:40]!r} is not the number of an image, or is listed twice")
        found[int(key)] = value
    return dict(sorted(found.items()))


def _is_video(images: dict[int, list[_Pose]]) -> bool:
    """Tell whether the images follow each other and list the same objects once, so `obj_id` is a track."""
    casts = {tuple(sorted(pose.obj_id for pose in poses)) for poses in images.values()}
    if len(images) < 2 or len(casts) > 1 or any(len(set(cast)) < len(cast) for cast in casts):
        return False
    return bool(np.median(np.diff(list(images))) == 1)


def _intrinsics(scene: _Scene) -> dict[int, tuple[float, float, float, float]]:
    path, found = scene.path("scene_camera", ".json"), {}
    for number, camera in _by_image(path, dict[str, _Camera]).items() if path.is_file() else ():
        if camera.cam_K:
            fx, _, cx, _, fy, cy, *last = camera.cam_K
            if last != [0, 0, 1] or min(fx, fy) <= 0:
                raise BadInput(f"{path}: image {number}, cam_K: not a camera's matrix, row by row")
            found[number] = fx, fy, cx, cy  # BOP too has the first pixel's centre at 0.5
    return found


def _size(scene: _Scene, pictures: list[Path]) -> tuple[int, int]:
    """Return the height and width that all of the camera's pictures have."""
    for file in pictures[:10]:
        with suppress(BadInput):
            return image_size(file)
    raise BadInput(f"{scene.folder} has no readable picture within the limits of size in `rgb` or `mask`")


def _read_bop(scene: _Scene, size: tuple[int, int], frames: list[tuple[int, Frame, list[_Pose]]]) -> Dataset:
    part = Dataset(frames=[frame for _, frame, _ in frames])
    for position, (number, frame, poses) in enumerate(frames):
        for index, obj_id in enumerate(pose.obj_id for pose in poses):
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
                    part.leave_out("the object lies outside the image")
                    continue
            except BadInput as error:
                part.unusable.append(str(error))
            if instance.visible:
                part.instances.append(instance)
        if (extra := scene.path("mask") / f"{number:06d}_{len(poses):06d}.png").exists():
            part.unusable.append(f"{extra} has no entry in scene_gt.json")
    return part


def _davis_layout(folder: Path) -> SplitLayout:
    """DAVIS and YouTube-VOS keep photos in `JPEGImages`, and masks of the visible parts in `Annotations`."""
    masks = folder / "Annotations"
    if (masks / "480p").is_dir():  # DAVIS has the same videos at several sizes
        masks /= "480p"
    elif len(inner := _folders(masks)) == 1 and _folders(inner[0]):
        masks = inner[0]
    places = [each.relative_to(folder / "Annotations") for each in _folders(masks) or [masks]]
    watched = [Watched(folder / "Annotations" / place) for place in places]
    watched += [Watched(folder / "JPEGImages" / place, (), ("",)) for place in places]
    return SplitLayout(watched, _davis_parts(folder, places, video=bool(_folders(masks))))


def _folders(folder: Path) -> list[Path]:
    return list(filter(Path.is_dir, entries(folder)))


def _davis_parts(folder: Path, places: list[Path], video: bool) -> _Parts:
    for place in places:
        if not (masks := images_in(folder / "Annotations" / place)):
            raise BadInput(f"{folder / 'Annotations' / place} holds no id masks, such as 00000.png")
        photos, frames = images_in(folder / "JPEGImages" / place), {}
        times = {stem: time for time, stem in enumerate(sorted({*photos, *masks}, key=by_number))}
        for stem, path in masks.items():
            photo = Path("JPEGImages", place, photos[stem].name if stem in photos else f"{stem}.jpg")
            frames[path] = frame = Frame(stem, photo.as_posix(), 0, 0)
            if video:
                frame.id, frame.video_id, frame.index = f"{place.name}/{stem}", place.name, times[stem]
        for group in [frames] if video else [{path: frame} for path, frame in frames.items()]:
            yield partial(_read_davis, group)


def _read_davis(frames: dict[Path, Frame]) -> Dataset:
    """Read one video, or one still."""
    part, paths = Dataset(frames=list(frames.values())), list(frames)
    masks, size = read_masks(paths), image_size(paths[0])
    for position, (path, frame) in enumerate(frames.items()):
        require_size(path, image_size(path), "the video's first mask", size)
        frame.height, frame.width = size
        part.add_visible(position, masks[position], category_id=1)
    return part


def _osd_layout(folder: Path) -> SplitLayout:
    """OSD-Amodal has an id map for each photo, and a picture for each amodal mask and each hidden part."""
    watched = [Watched(folder / f"{kind}annotation") for kind in ("", "amodal_", "occlusion_")]
    return SplitLayout([*watched, Watched(folder / "image_color", (), ("",))], _osd_parts(folder))


def _osd_parts(folder: Path) -> _Parts:
    maps, photos = images_in(folder / "annotation"), images_in(folder / "image_color")
    amodal, hidden = _by_object(folder / "amodal_annotation"), _by_object(folder / "occlusion_annotation")
    if not maps:
        raise BadInput(f"{folder}: `annotation` should hold an id map for each photo, and has none")
    if stray := sorted({*amodal, *hidden} - set(maps), key=by_number):
        raise BadInput(f"{folder}: {stray[0]} has masks, but there is no annotation/{stray[0]}.png")
    for name, path in maps.items():
        photo = f"image_color/{photos[name].name if name in photos else name + '.png'}"
        yield partial(_read_osd, path, photo, amodal.get(name, {}), hidden.get(name, {}) if hidden else None)


def _by_object(folder: Path) -> dict[str, dict[int, Path]]:
    found: dict[str, dict[int, Path]] = {}
    for stem, path in images_in(folder).items():
        if not (match := re.fullmatch(r"(.+)_(\d{1,8})", stem)):
            raise BadInput(f"{path}: the name should be the photo's and the object's id, such as test0_1.png")
        found.setdefault(match[1], {})[int(match[2])] = path
    return found


def _read_osd(path: Path, photo: str, amodal: dict[int, Path], hidden: dict[int, Path] | None) -> Dataset:
    """Read one photo's masks. `hidden` is None if the set has no such pictures."""
    (drawn,), (height, width) = read_masks([path]), image_size(path)
    part = Dataset(frames=[Frame(path.stem, photo, height, width)])
    for id_ in sorted({*drawn, *amodal, *(hidden or ())}):
        try:
            if id_ not in amodal:
                raise BadInput(f"{path}: object {id_} has no amodal_annotation/{path.stem}_{id_}.png")
            if not rle.area(whole := read_mask(amodal[id_], [height, width])):
                raise BadInput(f"{amodal[id_]} is empty")
            if hidden is None:
                visible = drawn.get(id_) or empty(height, width)
            else:  # The id map was drawn apart, so its stray edges would pass for occlusion.
                visible = without(whole, read_mask(hidden[id_], [height, width])) if id_ in hidden else whole
            part.instances.append(Instance(0, 1, whole, visible, region=id_))
        except BadInput as error:
            part.unusable.append(str(error))
            if id_ in drawn:
                part.instances.append(Instance(0, 1, None, drawn[id_], region=id_))
    return part
