"""Read modal data as DAVIS and YouTube-VOS keep it: photos in `JPEGImages`, id masks in `Annotations`."""

from functools import partial
from pathlib import Path
from typing import Any

from amodalbench.data.formats.parsed import Part, SplitLayout, Watched
from amodalbench.data.listing import by_number, entries, images_in
from amodalbench.data.mask_images import read_masks
from amodalbench.data.pixels import image_size
from amodalbench.data.schema import Frame, Instance
from amodalbench.errors import BadInput


def layout(folder: Path) -> SplitLayout:
    masks = folder / "Annotations"
    if (masks / "480p").is_dir():  # DAVIS has the same videos at several sizes
        masks /= "480p"
    elif len(inner := _folders(masks)) == 1 and _folders(inner[0]):
        masks = inner[0]
    places = [each.relative_to(folder / "Annotations") for each in _folders(masks) or [masks]]
    watched = [Watched(folder / "Annotations" / place) for place in places]
    watched += [Watched(folder / "JPEGImages" / place, (), ("",)) for place in places]
    parts = partial(_parts, folder.absolute(), places, video=bool(_folders(masks)))
    return SplitLayout("davis", watched, parts, facts=list(map(str, places)))


def _folders(folder: Path) -> list[Path]:
    return list(filter(Path.is_dir, entries(folder)))


def _parts(folder: Path, places: list[Path], video: bool) -> list[Any]:
    parts = []
    for place in places:
        if not (masks := images_in(folder / "Annotations" / place)):
            raise BadInput(f"{folder / 'Annotations' / place} holds no id masks, such as 00000.png")
        photos = images_in(folder / "JPEGImages" / place)
        times = {stem: time for time, stem in enumerate(sorted({*photos, *masks}, key=by_number))}
        frames = {}
        for stem, path in masks.items():
            photo = Path("JPEGImages", place, photos[stem].name if stem in photos else f"{stem}.jpg")
            if video:
                frames[path] = Frame(f"{place.name}/{stem}", photo.as_posix(), 0, 0, place.name, times[stem])
            else:
                frames[path] = Frame(stem, photo.as_posix(), 0, 0)
        groups = [frames] if video else [{path: frame} for path, frame in frames.items()]
        parts += [partial(_read, group) for group in groups]
    return parts


def _read(frames: dict[Path, Frame]) -> Part:
    """Read one video, or one still."""
    part = Part(list(frames.values()))
    masks = read_masks(list(frames))
    for position, (path, frame) in enumerate(frames.items()):
        frame.height, frame.width = image_size(path)
        if (frame.height, frame.width) != ((first := part.frames[0]).height, first.width):
            raise BadInput(
                f"{path} is {frame.width}x{frame.height}, but the video's first mask is "
                f"{first.width}x{first.height}"
            )
        for id_, mask in masks[position].items():
            part.instances.append(instance := Instance(position, 1, None, mask))
            instance.track_id, instance.region = (id_, None) if frame.video_id else (None, id_)
    return part
