"""Read COCO-style annotation files: KINS, D2SA, COCOA and its relatives, aistron's format and plain COCO."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from amodalbench.data.depth import derive_visible
from amodalbench.data.formats.jsonfile import WrittenId, explain, plain_id, positions, posix_path
from amodalbench.data.formats.shapes import rectangle
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks.encodings import (
    SCALED,
    Coordinate,
    WrittenMask,
    check_size,
    empty,
    is_scaled,
    to_rle,
    without,
)
from amodalbench.masks.parallel import in_parallel
from amodalbench.masks.rle import Rle, area
from amodalbench.masks.runs import BadMask, areas, checked_areas

_ABSENT, _NULL = Raw(), Raw(b"null")
_MASK = msgspec.json.Decoder(WrittenMask | None, strict=False)
_TRUE = (True, "true", "True", "1")
_BOX = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
_ONE_CLASS: dict[Id, str] = {1: "object"}


class Image(Struct, gc=False):
    id: WrittenId
    height: int
    width: int
    file_name: str | int | None = None


class _Category(Struct, gc=False):
    id: WrittenId
    name: str | int | None = None


class Annotation(Struct, gc=False):
    """The fields of every dialect. Masks stay unparsed until their turn: polygons as floats are large."""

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
    regions: "list[Annotation] | None" = None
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


class Dialect(NamedTuple):
    name: str
    amodal: str  # the fields that hold the masks
    visible: str
    stated_area: str | None = None  # the amodal area that the AISFormer authors divide by


_COCOA = Dialect("cocoa", "segmentation", "visible_mask")
_COCO = Dialect("coco", "segmentation", "visible_mask")
_COCO_AMODAL = Dialect("coco-amodal", "segmentation", "visible_mask", "area")
# Converted and merged files mix these spellings, and none can mean anything else.
_VISIBLE = ("visible_mask", "inmodal_seg", "i_segm", "visible_segm", "visible_segmentation")
# Each with the field that gives it away. aistron keeps its source's fields too, so it comes first.
_DIALECTS = [
    ("regions", _COCOA),
    ("amodal_segm", Dialect("aistron", "amodal_segm", "visible_segm")),
    ("a_segm", Dialect("kins-2020", "a_segm", "i_segm", "a_area")),
    ("amodal_segmentation", Dialect("coco-amodal", "amodal_segmentation", "visible_mask")),
    ("inmodal_seg", Dialect("kins-2019", "segmentation", "inmodal_seg", "area")),
    *((field, _COCO_AMODAL) for field in _VISIBLE),
]


def visible_field(format_: str) -> str:
    """Return how a format spells the visible mask, for messages."""
    fields = {dialect.name: f"`{dialect.visible}`" for _, dialect in _DIALECTS}
    fields[_COCO.name] = " or ".join(f"`{field}`" for field in _VISIBLE)
    fields["labelme"] = "a `CLASS_visible` shape in its group"
    fields["cvat"] = (
        "a `CLASS_visible` shape in its group, or a `z_order` unlike those of the shapes that it overlaps"
    )
    return fields.get(format_, "`visible`")


def read_coco(path: Path, images: Raw, annotations: Raw, categories: Raw, root: Path | None) -> Dataset:
    """Read the three lists of the file at `path`. `root` is the folder of images, if the user named it."""
    frames = frames_of(path, _section(path, "images", images, list[Image]))
    listed = _section(path, "categories", categories or _NULL, list[_Category] | None) or []
    names: dict[Id, str] = {}
    for position, category in enumerate(listed):
        id_ = plain_id(category.id)
        if names.setdefault(id_, name := str(category.name or id_)) != name:
            raise BadInput(f"{path}: categories[{position}].id: {id_!r} belongs to {names[id_]!r} too")
    records = _section(path, "annotations", annotations, list[Annotation])
    places = [f"annotations[{at}] (id {r.id!r}, image {r.image_id!r})" for at, r in enumerate(records)]
    return assemble(path, root or _image_folder(path, frames), frames, names, records, places)


def _image_folder(path: Path, frames: list[Frame]) -> Path:
    """Look beside the file, and then where CVAT, Datumaro and COCO put the images of annotations/*.json."""
    above, subset = path.absolute().parent.parent, path.stem.removeprefix("instances_")
    folders = [path.parent]
    if path.absolute().parent.name == "annotations":
        folders += [above / "images" / subset, above / "images", above / subset]
    return next((it for it in folders for frame in frames[:1] if (it / frame.path).is_file()), path.parent)


def assemble(
    path: Path,
    root: Path,
    frames: list[Frame],
    names: dict[Id, str],
    records: list[Annotation],
    places: list[str],
) -> Dataset:
    """Make a dataset of the records. `places` says where each record is in the file."""
    dialect = next((found for key, found in _DIALECTS if any(_has(r, key) for r in records)), _COCO)
    if dialect is _COCOA:
        names = _ONE_CLASS
    elif not names:
        used = [plain_id(record.category_id) for record in records if record.category_id is not None]
        names = {id_: str(id_) for id_ in used} or _ONE_CLASS
    dataset = Dataset(str(path), dialect.name, root, dict(names), frames, [])
    _Reader(dataset, dialect).read(records, places)
    return dataset


def _section(path: Path, name: str, content: Raw, shape: Any) -> Any:
    if not content:
        raise BadInput(f"{path}: no `{name}` list, so this is not an annotation file that we can read")
    try:
        return msgspec.json.decode(content, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{path}: {explain(error, name)}") from None
    except (UnicodeDecodeError, RecursionError, msgspec.DecodeError) as error:
        raise BadInput(f"{path}: {name}: not valid JSON: {error}") from None


def _has(record: Annotation, field: str) -> bool:
    """Count null as absent, since a table that was exported to JSON gives every record every key."""
    return bool(content := getattr(record, field)) and content != _NULL


def frames_of(path: Path, images: list[Image]) -> list[Frame]:
    frames: dict[Id, Frame] = {}
    for position, image in enumerate(images):
        frame = Frame(plain_id(image.id), posix_path(str(image.file_name or "")), image.height, image.width)
        try:
            check_size(image.height, image.width)
        except BadMask as error:
            raise BadInput(f"{path}: images[{position}] (id {frame.id!r}), height×width: {error}") from None
        if frames.setdefault(frame.id, frame) != frame:  # merged files often list an image twice, harmlessly
            raise BadInput(f"{path}: images[{position}].id: {frame.id!r} belongs to another image too")
    return list(frames.values())


class _Reader:
    """This reader fills a dataset's instances from its annotations."""

    def __init__(self, dataset: Dataset, dialect: Dialect) -> None:
        self.dataset, self.dialect = dataset, dialect
        self.frame_of = positions([frame.id for frame in dataset.frames])
        self.label_of = positions(dataset.category_ids)
        self.unchecked: list[tuple[Rle, str, str]] = []  # mask, record, field

    def read(self, records: list[Annotation], places: list[str]) -> None:
        sources: list[tuple[Annotation, str]] = []
        frames: list[int] = []  # of the sources
        seen: set[int] = set()
        for record, place in zip(records, places, strict=True):
            frame = self.frame_of.get(record.image_id)
            if frame is None:
                raise self._bad(place, "image_id", f"{record.image_id!r} is not in `images`")
            if self.dialect is not _COCOA:
                sources.append((record, place))
                frames.append(frame)
                continue
            if record.regions is None or frame in seen:
                raise self._bad(place, "regions", "COCOA has exactly one list of regions for each image")
            seen.add(frame)
            for number, region in enumerate(record.regions):
                sources.append((region, f"{place}, regions[{number}]"))
                frames.append(frame)

        def build(part: slice) -> tuple[list[Instance], dict[str, tuple[bytes, bytes]]]:
            instances = [
                self._instance(*it, frame) for it, frame in zip(sources[part], frames[part], strict=True)
            ]
            self._check_masks()
            return instances, self.dataset.as_written

        for instances, as_written in in_parallel(build, len(sources)):
            self.dataset.instances += instances
            self.dataset.as_written |= as_written
        self._find_unusable(sources)
        stated = any(r.invisible_mask or r.occlude_rate is not None for r in records)
        self.dataset.modal = self.dialect is _COCO and not stated and len({r.depth for r in records}) == 1
        derived = not any(_has(r, "invisible_mask") for r, _ in sources) and derive_visible(self.dataset)
        if not derived and (self.dialect is not _COCO or stated):
            self._infer_visible(sources)
        notes = self.dataset.notes
        if brushes := sum(record.is_brush for record in records):
            notes.append(f"{brushes:,} brush mask(s) that CVAT marked `iscrowd` count as objects.")
        if ignored := sum(record.ignore in _TRUE and not record.iscrowd for record in records):
            notes.append(f"{ignored:,} object(s) are marked `ignore`, so they count as crowds.")
        self._state_fractions([record for record, _ in sources])
        self._settle_ids()

    def _instance(self, record: Annotation, place: str, frame: int) -> Instance:
        category_ids, dialect = self.dataset.category_ids, self.dialect
        classless = len(category_ids) == 1 and (record.category_id is None or dialect is _COCOA)
        label = 0 if classless else self.label_of.get(record.category_id)
        if label is None:
            raise self._bad(place, "category_id", f"{record.category_id!r} is not in `categories`")
        amodal = self._mask(record, place, dialect.amodal, frame)
        if amodal is None:
            raise self._bad(place, dialect.amodal, "the mask is missing")
        if dialect.stated_area == "area":  # the dialects that AISFormer's code reads
            polygons = text if (text := bytes(record.segmentation)).startswith(b"[") else b""
            self.dataset.as_written[amodal["counts"]] = bytes(record.bbox), polygons
        if record.is_from_cvat and _has(record, "bbox") and amodal == empty(*amodal["size"]):
            amodal = self._drawn_box(record, place, *amodal["size"])
        field = self._visible_field(record)
        unoccluded = getattr(record, field) == getattr(record, dialect.amodal)
        visible = amodal if unoccluded else self._mask(record, place, field, frame)
        if record.occlude_rate == 0 and visible == empty(*amodal["size"]):
            visible = amodal  # an exporter's placeholder, since nothing is hidden
        crowd = record.ignore in _TRUE or (bool(record.iscrowd) and not record.is_brush)
        id_ = None if record.id is None or dialect is _COCOA else plain_id(record.id)
        return Instance(
            frame, category_ids[label], amodal, visible, id_, crowd=crowd, depth_order=record.depth
        )

    def _drawn_box(self, record: Annotation, place: str, height: int, width: int) -> Rle:
        """Fill a box that was drawn in CVAT, so that it is the same object as in CVAT's own format."""
        x, y, across, down = _section(Path(self.dataset.name), f"{place}, bbox", record.bbox, _BOX)
        turn = record.attributes.get("rotation")
        return rectangle(
            x, y, x + across, y + down, (height, width), turn if isinstance(turn, int | float) else 0
        )

    def _visible_field(self, record: Annotation) -> str:
        for field in (self.dialect.visible, *_VISIBLE):
            if getattr(record, field) and _has(record, field):
                return field
        return self.dialect.visible

    def _find_unusable(self, sources: list[tuple[Annotation, str]]) -> None:
        """List the empty and the scaled masks, which would drop out of the score or pass for hidden."""
        for kind in ("amodal", "visible"):
            masks: list[Any] = [getattr(each, kind) or each.amodal for each in self.dataset.instances]
            # One pixel makes three runs at most, of seven characters at most.
            short = np.flatnonzero([len(mask["counts"]) <= 21 for mask in masks])
            for at in short[areas([masks[at] for at in short]) <= 1]:
                (record, place), instance = sources[at], self.dataset.instances[at]
                field = self.dialect.amodal if kind == "amodal" else self._visible_field(record)
                if instance.crowd or (kind == "visible" and not area(cast(Rle, instance.amodal))):
                    continue
                if _has(record, field) and is_scaled(_MASK.decode(getattr(record, field))):
                    setattr(instance, kind, empty(*masks[at]["size"]))
                    self.dataset.unusable.append(f"{place}, {field}: {SCALED}")
                elif kind == "amodal" and not area(masks[at]):
                    self.dataset.unusable.append(f"{place}, {field}: the mask is empty")

    def _mask(self, record: Annotation, place: str, field: str, frame: int) -> Rle | None:
        content, image = getattr(record, field), self.dataset.frames[frame]
        try:
            written = _MASK.decode(content) if content else None
            if written is None:
                return None
            rle = to_rle(written, image.height, image.width)
        except msgspec.ValidationError as error:
            raise BadInput(f"{self.dataset.name}: {place}, {explain(error, field)}") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise self._bad(place, field, str(error)) from None
        if rle is written:
            self.unchecked.append((rle, place, field))
        return rle

    def _check_masks(self) -> None:
        try:
            checked_areas([rle for rle, _, _ in self.unchecked])
        except BadMask as error:
            _, place, field = self.unchecked[error.position]
            raise self._bad(place, field, str(error)) from None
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
        instances[:] = distinct.values()

    def _infer_visible(self, sources: list[tuple[Annotation, str]]) -> None:
        """Fill in a visible mask that is left out, where the file leaves no doubt about it."""
        for instance, (record, place) in zip(self.dataset.instances, sources, strict=True):
            if instance.visible is None and instance.amodal is not None:
                invisible = self._mask(record, place, "invisible_mask", instance.frame)
                implied = self.dialect is _COCOA and record.occlude_rate is None
                if invisible is not None:
                    self._check_masks()
                    instance.visible = without(instance.amodal, invisible)
                elif record.occlude_rate == 0 or instance.crowd or implied:
                    instance.visible = instance.amodal

    def _state_fractions(self, records: list[Annotation]) -> None:
        field, measured = self.dialect.stated_area, []
        for instance, record in zip(self.dataset.instances, records, strict=True):
            if record.occlude_rate is not None:
                instance.stated_visible_fraction = 1 - record.occlude_rate
            elif field and instance.visible is not None:
                stated = getattr(record, field)
                if isinstance(stated, int | float) and 0 < stated < 1e300:
                    measured.append((instance, instance.visible, stated))
        pixels = areas([visible for _, visible, _ in measured]).tolist()
        for (instance, _, stated), visible_pixels in zip(measured, pixels, strict=True):
            instance.stated_visible_fraction = visible_pixels / stated

    def _bad(self, place: str, field: str, reason: str) -> BadInput:
        return BadInput(f"{self.dataset.name}: {place}, {field}: {reason}")
