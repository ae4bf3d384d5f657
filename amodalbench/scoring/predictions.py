"""Read predictions of either task, and check them against the truth."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from textwrap import shorten
from typing import Any, cast

import msgspec
import numpy as np
from msgspec import Raw, Struct

from amodalbench.data.formats.jsonfile import WrittenId, explain, parse_json, plain_id, positions, read_json
from amodalbench.data.schema import Dataset, Id, class_key
from amodalbench.errors import BadInput
from amodalbench.masks import rle, spans
from amodalbench.masks.parallel import in_batches
from amodalbench.masks.rle import BadMask, Ints, Rle, Spans
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.scores import Floats, Task

Predictions = Path | Sequence[Mapping[str, Any]]
"""Predictions are a JSON file, a folder of PNG masks, or the list that such a file would hold."""

# A completion names its object in one of these ways. Each is listed under the field that gives it away.
ADDRESSES = {
    "track_id": ("video_id", "track_id", "frame"),
    "region": ("image_id", "region"),
    "annotation_id": ("annotation_id",),
}
_HINTS = {
    "track_id": "this truth's objects are named by video_id, track_id and frame",
    "region": "where annotation ids are absent or repeated, objects are named by image_id and region",
    "annotation_id": "this truth's objects are named by annotation_id",
}

_NULL = Raw(b"null")


@dataclass
class WrittenMasks:
    """It holds one field's masks as JSON. They are read and checked in batches, where they are measured."""

    file: "PredictionsFile"
    field: str
    texts: list[Raw]  # one for each of the file's records
    records: Ints  # each mask's record
    frames: Ints  # each mask's position in Dataset.frames
    sizes: Ints  # each mask's bytes

    def __getitem__(self, rows: Ints | slice) -> "WrittenMasks":
        return replace(self, records=self.records[rows], frames=self.frames[rows], sizes=self.sizes[rows])

    def spans(self) -> Spans:
        # Nearly all files hold sound, compressed RLE, which one call can parse. `rles` sees to the rest.
        with suppress(ValueError, msgspec.DecodeError):
            text = b"[%b]" % b",".join([self.texts[at] for at in self.records.tolist()])
            masks, shapes = msgspec.json.decode(text, type=list[Rle]), self.file.shapes[self.frames]
            short = (self.sizes <= 2 * shapes.prod(axis=1)).all()  # `rles` refuses a text that is too long
            if short and [mask["size"] for mask in masks] == shapes.tolist():
                return spans.decode([mask["counts"] for mask in masks], *shapes.T)
        return rle.spans_of(self.rles()[0])

    def shared(self, others: Callable[[slice], Spans]) -> Ints:
        """Count the pixels that each mask shares with another, which `others` decodes for a slice of them."""

        def count(part: slice) -> Ints:
            rows = np.arange(part.stop - part.start)
            return self[part].spans().shared(rows, others(part), rows)

        return np.concatenate(in_batches(count, self.sizes))

    def rles(self) -> tuple[list[Rle], Ints]:
        """Return the masks and their areas. A record that has no mask gets an empty one."""
        file, masks = self.file, list[Rle]()
        try:
            for at, shape in zip(self.records.tolist(), file.shapes[self.frames].tolist(), strict=True):
                masks.append(rle.to_rle(rle.parse(self.texts[at]) or [], *shape))
            return masks, rle.checked_areas(masks)
        except msgspec.ValidationError as error:
            raise BadInput(f"{file.name}: {explain(error, f'[{file.numbers[at]}].{self.field}')}") from None
        except (ValueError, msgspec.DecodeError) as error:
            row = len(masks) if len(masks) < len(self.records) else cast(BadMask, error).position
            image = file.truth.frames[self.frames[row]]
            where = f"image {image.id!r}" + (f" ({image.path})" if image.path else "")
            raise file.bad(self.records[row], f"{self.field}, on {where}", str(error)) from None


@dataclass
class Detections:
    """It holds the detections as columns. `PredictionsFile` gives them in the file's order."""

    number: Ints  # position in the file
    frame: Ints  # position in Dataset.frames
    label: Ints  # position in Dataset.category_ids
    score: Floats
    amodal: WrittenMasks
    visible: WrittenMasks | None  # None if no detection has one

    def __getitem__(self, rows: Ints) -> "Detections":
        columns = self.number[rows], self.frame[rows], self.label[rows], self.score[rows], self.amodal[rows]
        return Detections(*columns, self.visible and self.visible[rows])


class _Record(Struct, gc=False):
    segmentation: Raw = _NULL
    amodal_segmentation: Raw = Raw()
    amodal_segm: Raw = Raw()
    a_segm: Raw = Raw()
    visible_segmentation: Raw = _NULL
    image_id: WrittenId | None = None
    scene_id: Any = None  # BOP's; other tools put all sorts in it
    category_id: WrittenId | None = None
    score: float | None = None
    annotation_id: WrittenId | None = None
    region: int | None = None
    video_id: WrittenId | None = None
    track_id: WrittenId | None = None
    frame: int | None = None

    def task(self, truth: Dataset) -> Task:
        tracked = self.track_id is not None and self.score is None
        if self.track_id is not None and self.frame is not None:  # a tracker's detections have these too
            tracked |= any(frame.video_id is not None for frame in truth.frames)
        named = self.annotation_id is not None or self.region is not None or tracked
        return "completion" if named else "detection"


class _Named(Struct, gc=False):
    id: WrittenId
    name: Any = None
    file_name: Any = None


class _Wrapped(Struct):
    """Tools that export a whole COCO file put the list inside an object."""

    annotations: list[_Record] | None = None
    results: list[_Record] | None = None
    predictions: list[_Record] | None = None
    images: list[_Named] | None = None
    categories: list[_Named] | None = None


def _as_if_saved(name: str, values: Any, shape: Any) -> Any:
    """Pass the values through JSON, so that a file's rules apply and the caller's values don't change."""
    try:
        text = json.dumps(values, default=_plain)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{name}: {error}") from None
    return parse_json(name, text.encode(), shape)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):  # pycocotools' `counts`
        return value.decode()
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}, which is no number, text, list, dict or array")
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if array.ndim < 2:
        return array.tolist()
    if array.ndim > 2 or (array.dtype != np.bool_ and not np.isin(array, (0, 1, 255)).all()):
        raise TypeError(f"an array is read as a boolean mask (H, W), and one is {array.dtype} {array.shape}")
    return rle.encode(array != 0)


def _path_parts(name: str) -> tuple[str, ...]:
    """Return a file's stem, and then its folders from the nearest outwards."""
    path = PureWindowsPath(class_key(name))  # it splits at either kind of slash
    return path.stem, *path.parts[-2::-1]


def _by_name(
    listed: list[_Named], ours: dict[Id, str], parts_of: Callable[[str], tuple[str, ...]]
) -> dict[Any, tuple[str, Id | None]]:
    """Map the file's ids to their names and the ground truth's ids. Return nothing if the ids agree."""
    known: dict[tuple[str, ...], list[Id]] = defaultdict(list)
    for id_, name in ours.items():
        parts = parts_of(name)
        for length in range(1, len(parts) + 1):
            known[parts[:length]].append(id_)
    same_id, found, differ = _by_id({id_: id_ for id_ in ours}), {}, False
    for each in listed:
        parts = parts_of(name := str(each.file_name or each.name))
        # Where a stem repeats, as in videos, the image that shares the most folders is meant.
        ids = next((known[parts[:n]] for n in range(len(parts), 0, -1) if parts[:n] in known), [])
        if same_id.get(each.id) in ids:
            ids = [same_id[each.id]]
        elif ids:
            differ = True
        found[plain_id(each.id)] = name, ids[0] if len(ids) == 1 else None
    return _by_id(found) if differ else {}


class PredictionsFile:
    def __init__(self, source: Predictions, truth: Dataset) -> None:
        self.name = name = str(source) if isinstance(source, Path) else "the list of predictions"
        self.truth, self.notes = truth, list[Note]()
        self.shapes = np.array([(it.height, it.width) for it in truth.frames], np.int64).reshape(-1, 2)
        if isinstance(source, Path) and source.is_dir():
            from amodalbench.scoring.folders import read_folder  # only this form needs the image libraries

            source, self.notes = read_folder(source, truth)
        shape = list[_Record] | _Wrapped
        content = read_json(source, shape) if isinstance(source, Path) else _as_if_saved(name, source, shape)
        whole = _Wrapped(content) if isinstance(content, list) else content
        lists = [each for each in (whole.annotations, whole.results, whole.predictions) if each is not None]
        if len(lists) != 1:
            raise BadInput(
                f"{name}: top level: expected a list of predictions, or an object with one such list, "
                "named `annotations`, `results` or `predictions`"
            )
        self.records: list[_Record] = lists[0]
        self.numbers = np.arange(len(self.records))  # each record's position in the file
        self._settle_names(whole)
        if any(it.a_segm or it.amodal_segm or it.amodal_segmentation for it in self.records):
            self._settle_spelling()
        self._settle_scenes()

    @property
    def task(self) -> Task | None:
        """Return the first record's task."""
        return self.records[0].task(self.truth) if self.records else None

    def _settle_names(self, whole: _Wrapped) -> None:
        """A whole COCO file may number its images and classes afresh, so that valid ids name wrong things."""
        truth = self.truth
        paths = {frame.id: frame.path for frame in truth.frames} if whole.images else {}
        if found := _by_name(whole.images or [], paths, _path_parts):
            for at, record in enumerate(self.records):
                if record.image_id is not None:
                    name, record.image_id = found.get(record.image_id, (record.image_id, None))
                    if record.image_id is None:
                        raise self.bad(at, "image_id", f"{name!r} is not one image of {truth.name}")
            self.notes.append(Note("matched by name", detail="images"))
        if found := _by_name(whole.categories or [], truth.categories, lambda name: (class_key(name),)):
            foreign: dict[int, str] = {}
            for at, record in enumerate(self.records):
                if record.category_id is not None and record.task(truth) == "detection":
                    name, record.category_id = found.get(record.category_id, (record.category_id, None))
                    if record.category_id is None:
                        foreign[at] = repr(name)
            self.numbers = np.delete(self.numbers, list(foreign))
            self.records = [self.records[at] for at in self.numbers]
            self.notes.append(Note("matched by name", detail="classes"))
            for name, uses in Counter(foreign.values()).items():
                self.notes.append(Note("foreign class", uses, name))

    def _settle_spelling(self) -> None:
        """Give every record its `segmentation`."""
        for name in ("amodal_segmentation", "amodal_segm", "a_segm"):
            rivals = 0
            for at, record in enumerate(self.records):
                if (text := getattr(record, name)) and record.segmentation == _NULL:
                    record.segmentation = text
                elif text and text not in (_NULL, record.segmentation):
                    second = parse_json(self.name, text, rle.WrittenMask, f"[{self.numbers[at]}].{name}")
                    rivals += second != parse_json(self.name, record.segmentation, Any)
            self.notes += count_note("second mask", rivals, name)

    def _settle_scenes(self) -> None:
        """BOP's results number the images within each scene, and its frames are named SCENE/NUMBER."""
        numbered = [(at, record) for at, record in enumerate(self.records) if record.scene_id is not None]
        if self.truth.format == "bop":
            scenes = {str(frame.id).rpartition("/")[0] for frame in self.truth.frames}
            by_number = _by_id({scene: scene for scene in scenes})
            for _, record in numbered:
                if isinstance(record.image_id, int) and isinstance(scene := record.scene_id, Id):
                    record.image_id = f"{by_number.get(scene, scene)}/{record.image_id}"
            return
        scene_of: dict[Any, Any] = {}
        for at, record in numbered:
            first = scene_of.setdefault(record.image_id, record.scene_id)
            if record.image_id is not None and record.scene_id != first:
                reason = f"image {record.image_id!r} is in several scenes, so the truth must be a BOP folder"
                raise self.bad(at, "scene_id", reason)

    def detections(self) -> Detections:
        records, images = self.records, positions([frame.id for frame in self.truth.frames])
        frames = self._look_up("image_id", [it.image_id for it in records], images)
        ids, same = [*self.truth.category_ids, *self.truth.same_class], self.truth.same_class
        known = {id_: self.truth.labels[same.get(ids[at], ids[at])] for id_, at in positions(ids).items()}
        labels = self._look_up("category_id", [it.category_id for it in records], known)
        scores = np.array([it.score for it in records], np.float64)  # None becomes NaN
        for at in np.flatnonzero(~np.isfinite(scores)).tolist():
            raise self.bad(at, "score", "missing, NaN or infinite; a detection needs a finite score")
        texts = [record.visible_segmentation for record in records]
        lacking = texts.count(_NULL)
        visible = None if 0 < lacking == len(texts) else self._masks("visible_segmentation", texts, frames)
        self.notes += count_note("no visible mask", lacking if visible else 0)
        return Detections(self.numbers, frames, labels, scores, self._amodal_masks(frames), visible)

    def completions(self) -> dict[int, Rle]:
        """Return the masks, by the position of their objects in `Dataset.instances`."""
        instances, known = self.truth.instances, _addresses(self.truth)
        images = positions([frame.id for frame in self.truth.frames])
        claimed: dict[int, int] = {}
        for at, record in enumerate(self.records):
            way = next((way for way in known if getattr(record, way) is not None), [*known][-1])
            position = self._follow(at, way, known)
            frame, image_id = instances[position].frame, record.image_id
            if way == "annotation_id" and image_id is not None and images.get(image_id) != frame:
                actual = self.truth.frames[frame].id
                raise self.bad(at, "image_id", f"annotation {record.annotation_id!r} is on image {actual!r}")
            if claimed.setdefault(position, at) != at:
                reason = f"a duplicate; record [{self.numbers[claimed[position]]}] completes it too"
                raise self.bad(at, self.truth.describe(instances[position]), reason)
        frames = np.array([instances[position].frame for position in claimed], np.int64)
        masks, area = self._amodal_masks(frames).rles()
        blank = (rle.parse(self.records[number].segmentation) for number in np.flatnonzero(area == 0))
        lost = sum(isinstance(written, list) and written != [] for written in blank)
        self.notes += count_note("empty polygons", lost)
        return dict(zip(claimed, masks, strict=True))

    def _follow(self, at: int, way: str, known: dict[str, Any]) -> int:
        """Look up each field of a record's address in turn."""
        found, owner = known[way], ""
        for field in ADDRESSES[way]:
            if (value := getattr(self.records[at], field)) not in found:
                reason = f"{value!r} is not in the truth, {self.truth.name}"
                if value is None or (field == "annotation_id" and "region" in known):
                    reason = f"{'missing' if value is None else reason}; {_HINTS[next(iter(known))]}"
                elif owner:
                    reason = f"{owner} has no {field} {value!r}"
                raise self.bad(at, field, reason)
            found, owner = found[value], f"{field.removesuffix('_id')} {value!r}"
        return found

    def _look_up(self, field: str, ids: list[Any], known: dict[Any, int]) -> Ints:
        try:
            return np.fromiter(map(known.__getitem__, ids), np.int64)
        except KeyError as error:
            id_ = error.args[0]
        reason = f"{id_!r} is not in the truth, {self.truth.name}"
        if id_ is None:
            reason = (
                "missing; a detection has image_id, category_id and score, and a completion has "
                "annotation_id, or image_id and region, or video_id, track_id and frame"
            )
        elif field == "category_id":
            reason += f", whose ids are {shorten(', '.join(map(str, self.truth.category_ids)), 80)}"
        raise self.bad(ids.index(id_), field, reason)

    def _amodal_masks(self, frames: Ints) -> WrittenMasks:
        if _NULL in (texts := [record.segmentation for record in self.records]):
            raise self.bad(texts.index(_NULL), "segmentation", "missing; masks are scored, and boxes are not")
        return self._masks("segmentation", texts, frames)

    def _masks(self, field: str, texts: list[Raw], frames: Ints) -> WrittenMasks:
        sizes = np.fromiter(map(len, texts), np.int64)
        return WrittenMasks(self, field, texts, np.arange(len(texts)), frames, sizes)

    def bad(self, at: int, field: str, reason: str) -> BadInput:
        return BadInput(f"{self.name}: record [{self.numbers[at]}], {field}: {reason}")


def _addresses(truth: Dataset) -> dict[str, Any]:
    """For each way in which the truth names objects, return nested dicts from its fields to the positions."""
    videos: dict[Any, dict[Id, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
    regions: dict[Id, dict[int, int]] = {frame.id: {} for frame in truth.frames}
    numbered: dict[Id, int] = {}
    uses = Counter(instance.id for instance in truth.instances if instance.track_id is None)
    for position, instance in enumerate(truth.instances):
        frame = truth.frames[instance.frame]
        if instance.track_id is not None:
            videos[frame.video_id][instance.track_id][frame.index] = position
            continue
        if instance.region is not None:
            regions[frame.id][instance.region] = position
        if instance.id is not None and uses[instance.id] == 1:
            numbered[instance.id] = position
    known = {
        "track_id": _by_id({video: _by_id(tracks) for video, tracks in videos.items()}),
        "region": _by_id(regions) if any(regions.values()) else {},
        "annotation_id": _by_id(numbered),
    }
    return {way: found for way, found in known.items() if found} or {"annotation_id": {}}


def _by_id(exact: dict[Id, Any]) -> dict[Any, Any]:
    values = list(exact.values())
    return {id_: values[position] for id_, position in positions(list(exact)).items()}
