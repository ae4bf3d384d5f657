"""Read COCO-style files: KINS, D2SA, COCOA and its relatives, aistron's, Detectron2's and plain COCO."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from amodalbench.data.formats import jsonfile
from amodalbench.data.formats.jsonfile import WrittenId, explain, parse_json, plain_id, read_json
from amodalbench.data.formats.shapes import rectangle
from amodalbench.data.occluders import derive_visible
from amodalbench.data.schema import Dataset, Frame, Id, Instance, count_pixels
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.parallel import in_batches
from amodalbench.masks.rle import BadMask, Coordinate, Rle, area, checked_size, empty

_ABSENT, _NULL = Raw(), Raw(b"null")
_TRUE = (True, "true", "True", "1")
_BOX = tuple[Coordinate, Coordinate, Coordinate, Coordinate]


class _Image(Struct, gc=False):
    id: WrittenId
    height: int
    width: int
    file_name: str | int | None = None


class _Category(Struct, gc=False):
    id: WrittenId
    name: str | int | None = None


class _Annotation(Struct, gc=False):
    """It has every dialect's fields. Masks stay unparsed until their turn: polygons as floats are large."""

    id: WrittenId | None = None
    image_id: WrittenId | None = None
    category_id: WrittenId | None = None
    iscrowd: bool | Annotated[float, Meta(ge=0, le=1, multiple_of=1)] | None = None
    occlude_rate: float | None = None
    # Exporters put all sorts in these, and most runs never use them, so they count only if numbers.
    area: Any = None
    ignore: Any = None
    a_area: Any = None
    order: Any = None
    ico_id: Any = None
    occl_depth: Any = None
    depth_order: Any = None
    z_order: Any = None
    attributes: Any = None  # CVAT's
    regions: "list[_Annotation] | None" = None
    bbox: Raw = _ABSENT
    segmentation: Raw = _ABSENT
    a_segm: Raw = _ABSENT
    amodal_segm: Raw = _ABSENT
    amodal_segmentation: Raw = _ABSENT
    inmodal_seg: Raw = _ABSENT
    i_segm: Raw = _ABSENT
    visible_segm: Raw = _ABSENT
    visible_mask: Raw = _ABSENT
    visible_segmentation: Raw = _ABSENT
    invisible_mask: Raw = _ABSENT

    @property
    def depth(self) -> int | None:
        """Return a depth, of which smaller is nearer. CVAT's `z_order` runs the other way."""
        for depth in (self.order, self.ico_id, self.occl_depth, self.depth_order):
            if isinstance(depth, int):
                return depth
        z_order = self.attributes.get("z_order") if isinstance(self.attributes, dict) else self.z_order
        return -z_order if isinstance(z_order, int) else None

    @property
    def is_from_cvat(self) -> bool:
        return isinstance(self.attributes, dict) and "occluded" in self.attributes

    @property
    def is_brush(self) -> bool:
        """Tell whether `iscrowd` is set only because CVAT sets it for every brush mask."""
        if not (self.iscrowd and self.is_from_cvat):
            return False
        return not any(self.attributes.get(name) in _TRUE for name in ("iscrowd", "is_crowd"))


class _Record(_Image, kw_only=True):
    """Detectron2 lists an image's objects with it."""

    id: WrittenId | None = msgspec.field(name="image_id", default=None)  # type: ignore[assignment]
    annotations: list[_Annotation] = []


class TopLevel(Struct):
    """It tells a file's format. Others have their own `images` and `categories`, so those stay unparsed."""

    format: Raw = _ABSENT  # the native format's
    shapes: Raw = _ABSENT  # LabelMe's
    images: Raw = _ABSENT
    annotations: list[_Annotation] | None = None
    categories: Raw = _NULL


class _Dialect(NamedTuple):
    name: str
    amodal: str  # the fields that hold the masks
    visible: str
    stated_area: str | None = None  # the amodal area that the AISFormer authors divide by


_COCOA = _Dialect("cocoa", "segmentation", "visible_mask")
_COCO = _Dialect("coco", "segmentation", "visible_mask")
_COCO_AMODAL = _Dialect("coco-amodal", "segmentation", "visible_mask", "area")
# Converted and merged files mix these spellings, and none can mean anything else.
_VISIBLE = ("visible_mask", "inmodal_seg", "i_segm", "visible_segm", "visible_segmentation")
# Each with the field that gives it away. aistron keeps its source's fields too, so it comes first.
_DIALECTS = [
    ("regions", _COCOA),
    ("amodal_segm", _Dialect("aistron", "amodal_segm", "visible_segm")),
    ("a_segm", _Dialect("kins-2020", "a_segm", "i_segm", "a_area")),
    ("amodal_segmentation", _Dialect("coco-amodal", "amodal_segmentation", "visible_mask")),
    ("inmodal_seg", _Dialect("kins-2019", "segmentation", "inmodal_seg", "area")),
    *((field, _COCO_AMODAL) for field in _VISIBLE),
]


def visible_field(format_: str) -> str:
    """Return how a format spells the visible mask, for messages."""
    fields = {dialect.name: f"`{dialect.visible}`" for _, dialect in _DIALECTS}
    fields[_COCO.name] = " or ".join(f"`{field}`" for field in _VISIBLE)
    fields["labelme"] = "a `CLASS_visible` shape in its group"
    fields["cvat"] = f"{fields['labelme']}, or a `z_order` unlike those of the shapes that it overlaps"
    return fields.get(format_, "`visible`")


def read_coco(path: Path, file: TopLevel, root: Path | None) -> Dataset:
    """Read the content of the file at `path`. `root` is the folder of images, if the user named it."""
    if not file.images or (records := file.annotations) is None:
        absent = "annotations" if file.images else "images"
        raise BadInput(f"{path}: no `{absent}` list, so this is not an annotation file that we can read")
    frames = _frames(path, parse_json(path, file.images, list[_Image], "images"))
    dataset = Dataset(str(path), root=root or _image_folder(path, frames), frames=frames)
    listed = parse_json(path, file.categories, list[_Category] | None, "categories")
    for at, each in enumerate(listed or []):
        id_ = plain_id(each.id)
        if (first := dataset.categories.setdefault(id_, name := str(each.name or id_))) != name:
            raise BadInput(f"{path}: categories[{at}].id: {id_!r} belongs to {first!r} too")

    def place(at: int) -> str:
        return f"annotations[{at}] (id {records[at].id!r}, image {records[at].image_id!r})"

    return _Reader(dataset, records, place).read()


def read_detectron2(path: Path, root: Path) -> Dataset:
    """Read a list of Detectron2's records. They number no objects, so each is addressed by its place."""
    images, records, places = read_json(path, list[_Record]), [], []
    for position, image in enumerate(images):
        image.id = position if image.id is None else image.id
        for number, annotation in enumerate(image.annotations):
            annotation.image_id = image.id
            records.append(annotation)
            places.append(f"record [{position}] (image {image.id!r}), annotations[{number}]")
    frames = _frames(path, images)
    _drop_foreign_folders(frames, root)
    return _Reader(Dataset(str(path), root=root, frames=frames), records, places.__getitem__).read()


def _drop_foreign_folders(frames: list[Frame], root: Path) -> None:
    """Drop the folders of the writer's machine. Only those that all paths share go, so no two merge."""
    parts = [frame.path.split("/") for frame in frames]
    for dropped in range(min(map(len, parts))):
        paths = ["/".join(each[dropped:]) for each in parts]
        if any((root / path).is_file() for path in paths):
            for frame, path in zip(frames, paths, strict=True):
                frame.path = path
            return
        if len({each[dropped] for each in parts}) > 1:
            return


def _image_folder(path: Path, frames: list[Frame]) -> Path:
    """Look beside the file, and then where CVAT, Datumaro and COCO put the images of annotations/*.json."""
    above, subset = path.absolute().parent.parent, path.stem.removeprefix("instances_")
    folders = [path.parent, path.parent / "images"]
    if path.absolute().parent.name == "annotations":
        folders += [above / "images" / subset, above / "images", above / subset]
    return next((it for it in folders for frame in frames[:1] if (it / frame.path).is_file()), path.parent)


def _has(record: _Annotation, field: str) -> bool:
    """Count null as absent, since a table that was exported to JSON gives every record every key."""
    return bool(content := getattr(record, field)) and content != _NULL


def _frames(path: Path, images: list[_Image]) -> list[Frame]:
    frames: dict[Id, Frame] = {}
    for position, image in enumerate(images):
        name = jsonfile.posix_path(str(image.file_name or ""))
        frame = Frame(plain_id(image.id), name, image.height, image.width)
        checked_size(f"{path}: images[{position}] (id {frame.id!r})", image.height, image.width)
        if frames.setdefault(frame.id, frame) != frame:  # merged files often list an image twice, harmlessly
            raise BadInput(f"{path}: images[{position}].id: {frame.id!r} belongs to another image too")
    return list(frames.values())


class _Reader:
    """It fills a dataset's instances from its annotations."""

    def __init__(self, dataset: Dataset, records: list[_Annotation], place: Callable[[int], str]) -> None:
        """`place` tells where a record is in the file, given its position."""
        self.dataset, self.records, self.place = dataset, records, place
        self.dialect = next((dialect for field, dialect in _DIALECTS if self._any_has(field)), _COCO)
        dataset.format = self.dialect.name
        if self.dialect is _COCOA or not dataset.categories:
            used = [plain_id(it.category_id) for it in records if it.category_id is not None]
            named = used and self.dialect is not _COCOA
            dataset.categories = {id_: str(id_) for id_ in used} if named else {1: "object"}
        self.label_of = jsonfile.positions(dataset.category_ids)
        frame_of = jsonfile.positions([frame.id for frame in dataset.frames])
        self.frames: list[Any] = [frame_of.get(record.image_id) for record in records]
        if None in self.frames:
            at = self.frames.index(None)
            raise self._bad(at, "image_id", f"{records[at].image_id!r} is not in `images`")
        if self.dialect is _COCOA:
            regions = list(self._regions())
            self.records, self.frames = [it for it, _, _ in regions], [frame for _, frame, _ in regions]
            self.place = lambda at: regions[at][2]
        self.unchecked: list[tuple[Rle, int, str]] = []  # mask, record, field

    def _any_has(self, field: str) -> bool:
        return any(_has(record, field) for record in filter(attrgetter(field), self.records))

    def _regions(self) -> Iterator[tuple[_Annotation, int, str]]:
        """Yield each of COCOA's objects, its frame and its place in the file."""
        seen = set()
        for at, (record, frame) in enumerate(zip(self.records, self.frames, strict=True)):
            if record.regions is None or frame in seen:
                raise self._bad(at, "regions", "COCOA has exactly one list of regions for each image")
            seen.add(frame)
            for number, region in enumerate(record.regions):
                yield region, frame, f"{self.place(at)}, regions[{number}]"

    def read(self) -> Dataset:
        dataset, records = self.dataset, self.records
        parts = in_batches(self._read_part, [len(getattr(record, self.dialect.amodal)) for record in records])
        for part in parts:
            dataset.instances += part.instances
            dataset.unusable += part.unusable
            dataset.as_written |= part.as_written
        stated = any(it.invisible_mask or it.occlude_rate is not None for it in records)
        plain = self.dialect is _COCO and not stated
        dataset.modal = plain and len({each.depth_order for each in dataset.instances}) == 1
        if (stated and self._any_has("invisible_mask")) or not derive_visible(dataset):
            dataset.pixel_counts = np.hstack([part.pixel_counts for part in parts])
            if not plain:
                self._infer_unoccluded()
        if brushes := sum(record.is_brush for record in records if record.iscrowd):
            dataset.notes.append(f"{brushes:,} brush mask(s) that CVAT marked `iscrowd` count as objects.")
        if ignored := sum(it.ignore in _TRUE and not it.iscrowd for it in records if it.ignore):
            dataset.notes.append(f"{ignored:,} object(s) are marked `ignore`, so they count as crowds.")
        if not plain:
            self._state_fractions()
        self._settle_ids()
        return self.dataset

    def _read_part(self, rows: slice) -> Dataset:
        """Read some objects and count their pixels. A child process may do it, so only the result is kept."""
        part = Dataset()
        part.instances = [self._instance(at, part) for at in range(rows.start, rows.stop)]
        self._check_masks()
        for at, instance in enumerate(part.instances, rows.start):
            if not instance.crowd:
                part.unusable += self._unusable(at, instance)
            if instance.visible is None and (invisible := self._mask(at, "invisible_mask")):
                self._check_masks()
                instance.visible = rle.without(cast(Rle, instance.amodal), invisible)
        part.pixel_counts = count_pixels(part.instances)
        return part

    def _instance(self, at: int, part: Dataset) -> Instance:
        record, classes, dialect = self.records[at], self.dataset.category_ids, self.dialect
        classless = len(classes) == 1 and (record.category_id is None or dialect is _COCOA)
        label = 0 if classless else self.label_of.get(record.category_id)
        if label is None:
            raise self._bad(at, "category_id", f"{record.category_id!r} is not in `categories`")
        if (amodal := self._mask(at, dialect.amodal)) is None:
            raise self._bad(at, dialect.amodal, "the mask is missing")
        if dialect.stated_area == "area":  # the dialects that AISFormer's code reads
            polygons = text if (text := bytes(record.segmentation)).startswith(b"[") else b""
            part.as_written[amodal["counts"]] = bytes(record.bbox), polygons
        if record.is_from_cvat and _has(record, "bbox") and amodal == empty(*amodal["size"]):
            # A box that was drawn in CVAT is the same object as in CVAT's own format.
            x, y, across, down = parse_json(self.dataset.name, record.bbox, _BOX, f"{self.place(at)}, bbox")
            turn = angle if isinstance(angle := record.attributes.get("rotation"), int | float) else 0
            amodal = rectangle(x, y, x + across, y + down, amodal["size"], turn)
        field = self._visible_field(record)
        unoccluded = getattr(record, field) == getattr(record, dialect.amodal)
        visible = amodal if unoccluded else self._mask(at, field)
        if record.occlude_rate == 0 and visible == empty(*amodal["size"]):
            visible = amodal  # an exporter's placeholder, since nothing is hidden
        crowd = record.ignore in _TRUE or (bool(record.iscrowd) and not record.is_brush)
        id_ = None if record.id is None or dialect is _COCOA else plain_id(record.id)
        frame = self.frames[at]
        return Instance(frame, classes[label], amodal, visible, id_, crowd=crowd, depth_order=record.depth)

    def _visible_field(self, record: _Annotation) -> str:
        for field in (self.dialect.visible, *_VISIBLE) if self.dialect is not _COCO else ():
            if _has(record, field):
                return field
        return self.dialect.visible

    def _unusable(self, at: int, instance: Instance) -> list[str]:
        """Name a mask that is empty or scaled, which would drop out of the score or pass for hidden."""
        for kind, mask in (("amodal", instance.amodal), ("visible", instance.visible)):
            # One pixel makes three runs at most, of six characters at most.
            if mask and len(mask["counts"]) <= 18 and area(mask) <= 1:
                record = self.records[at]
                field = self.dialect.amodal if kind == "amodal" else self._visible_field(record)
                if rle.is_scaled(rle.parse(getattr(record, field) or _NULL)):
                    setattr(instance, kind, empty(*mask["size"]))
                    return [f"{self.place(at)}, {field}: {rle.SCALED}"]
                if kind == "amodal" and not area(mask):
                    return [f"{self.place(at)}, {field}: the mask is empty"]
        return []

    def _mask(self, at: int, field: str) -> Rle | None:
        content, image = getattr(self.records[at], field), self.dataset.frames[self.frames[at]]
        try:
            if not content or (written := rle.parse(content)) is None:
                return None
            mask = rle.to_rle(written, image.height, image.width)
        except msgspec.ValidationError as error:
            raise BadInput(f"{self.dataset.name}: {self.place(at)}, {explain(error, field)}") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise self._bad(at, field, str(error)) from None
        if mask is written:
            self.unchecked.append((mask, at, field))
        return mask

    def _check_masks(self) -> None:
        try:
            if self.unchecked:
                rle.checked_areas([mask for mask, _, _ in self.unchecked])
        except BadMask as error:
            _, at, field = self.unchecked[error.position]
            raise self._bad(at, field, str(error)) from None
        self.unchecked.clear()

    def _settle_ids(self) -> None:
        """Address the objects by their place in the image, if their ids don't single them out."""
        instances = self.dataset.instances
        if len({each.id for each in instances} - {None}) == len(instances):
            return
        so_far: Counter[int] = Counter()
        distinct: dict[bytes | int, Instance] = {}
        for position, each in enumerate(instances):
            # Merged files list an object twice, id and all. Its copy could only ever count as missed.
            distinct.setdefault(position if each.id is None else msgspec.json.encode(each), each)
            so_far[each.frame] += 1
            each.region = so_far[each.frame]
        self.dataset.leave_out("each is a copy of another, id included", len(instances) - len(distinct))
        self.dataset = replace(self.dataset, instances=list(distinct.values()))  # without its cached counts

    def _infer_unoccluded(self) -> None:
        """Take the amodal mask for a visible one that is left out, where the file leaves no doubt."""
        for instance, record in zip(self.dataset.instances, self.records, strict=True):
            implied = self.dialect is _COCOA and record.occlude_rate is None
            if instance.visible is None and (record.occlude_rate == 0 or instance.crowd or implied):
                instance.visible = instance.amodal

    def _state_fractions(self) -> None:
        field, shown = self.dialect.stated_area, self.dataset.pixel_counts[1:].sum(axis=0).tolist()
        for instance, record, pixels in zip(self.dataset.instances, self.records, shown, strict=True):
            stated = field and getattr(record, field)
            if record.occlude_rate is not None:
                instance.stated_visible_fraction = 1 - record.occlude_rate
            elif instance.visible and isinstance(stated, (int, float)) and 0 < stated < 1e300:
                instance.stated_visible_fraction = pixels / stated

    def _bad(self, at: int, field: str, reason: str) -> BadInput:
        return BadInput(f"{self.dataset.name}: {self.place(at)}, {field}: {reason}")
