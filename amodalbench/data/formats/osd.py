"""Read OSD-Amodal: an id map for each photo, and a picture for each amodal mask and each hidden part."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from amodalbench.data.formats.parsed import Part, SplitLayout, Watched
from amodalbench.data.listing import by_number, images_in
from amodalbench.data.mask_images import read_mask, read_masks
from amodalbench.data.pixels import image_size
from amodalbench.data.schema import Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.encodings import without
from amodalbench.masks.rle import Rle

_FOLDERS = ("annotation", "amodal_annotation", "occlusion_annotation")


def layout(folder: Path) -> SplitLayout:
    watched = [*(Watched(folder / name) for name in _FOLDERS), Watched(folder / "image_color", (), ("",))]
    return SplitLayout("osd-amodal", watched, partial(_parts, folder.absolute()))


def _parts(folder: Path) -> list[Any]:
    maps, photos = images_in(folder / "annotation"), images_in(folder / "image_color")
    amodal, hidden = (_by_object(folder / name) for name in _FOLDERS[1:])
    if not maps:
        raise BadInput(f"{folder}: `annotation` should hold an id map for each photo, and has none")
    if stray := sorted({*amodal, *hidden} - set(maps), key=by_number):
        raise BadInput(f"{folder}: {stray[0]} has masks, but there is no annotation/{stray[0]}.png")
    parts = []
    for name, path in maps.items():
        photo = f"image_color/{photos[name].name if name in photos else name + '.png'}"
        parts.append(
            partial(_read, path, photo, amodal.get(name, {}), hidden.get(name, {}) if hidden else None)
        )
    return parts


def _by_object(folder: Path) -> dict[str, dict[int, Path]]:
    found: dict[str, dict[int, Path]] = {}
    for stem, path in images_in(folder).items():
        if not (match := re.fullmatch(r"(.+)_(\d{1,8})", stem)):
            raise BadInput(f"{path}: the name should be the photo's and the object's id, such as test0_1.png")
        found.setdefault(match[1], {})[int(match[2])] = path
    return found


def _read(path: Path, photo: str, amodal: dict[int, Path], hidden: dict[int, Path] | None) -> Part:
    """Read one photo's masks. `hidden` is None if the set has no such pictures."""
    (drawn,), (height, width) = read_masks([path]), image_size(path)
    part = Part([Frame(path.stem, photo, height, width)])
    for id_ in sorted({*drawn, *amodal, *(hidden or ())}):
        try:
            if id_ not in amodal:
                raise BadInput(f"{path}: object {id_} has no amodal_annotation/{path.stem}_{id_}.png")
            if not rle.area(whole := read_mask(amodal[id_], [height, width])):
                raise BadInput(f"{amodal[id_]} is empty")
            visible = _visible(whole, drawn.get(id_), hidden, id_)
            part.instances.append(Instance(0, 1, whole, visible, region=id_))
        except BadInput as error:
            part.unusable.append(str(error))
            if id_ in drawn:
                part.instances.append(Instance(0, 1, None, drawn[id_], region=id_))
    return part


def _visible(whole: Rle, drawn: Rle | None, hidden: dict[int, Path] | None, id_: int) -> Rle:
    """Avoid the id map, which was drawn apart: its stray edges would pass for occlusion."""
    if hidden is None:
        return drawn or without(whole, whole)
    return without(whole, read_mask(hidden[id_], whole["size"])) if id_ in hidden else whole
