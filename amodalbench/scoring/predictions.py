"""Read predictions of either task, and check them against the truth."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from amodalbench.data.formats.jsonfile import WrittenId, explain, plain_id, positions, read_json
from amodalbench.data.schema import Dataset, Id, class_key
from amodalbench.errors import BadInput
from amodalbench.masks.rle import BadMask, Ints, Rle, WrittenMask, checked_areas, empty, encode, to_rle
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.scores import Floats, Task

Predictions = Path | Sequence[Mapping[str, Any]]
"""A JSON file, a folder of PNG masks, or the list that such a file would hold."""


@dataclass
class Detections:
    """The detections as columns, in the file's order."""

    frame: Ints  # position in Dataset.frames
    label: Ints  # position in Dataset.category_ids
    score: Floats
    amodal: list[Rle]
    area: Ints  # of `amodal`
    visible: list[Rle] | None  # None if no detection has one
    without_visible: int = 0  # those that have none where others do; they get an empty mask


@dataclass
class Completions:
    amodal: dict[int, Rle]  # by position in Dataset.instances


class _Record(Struct, gc=False):
    segmentation: WrittenMask | None = None
    amodal_segmentation: WrittenMask | None = None
    amodal_segm: WrittenMask | None = None
    a_segm: WrittenMask | None = None
    visible_segmentation: WrittenMask | None = None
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
    """The list inside an object, as tools that export a whole COCO file write it."""

    annotations: list[_Record] | None = None
    results: list[_Record] | None = None
    predictions: list[_Record] | None = None
    images: list[_Named] | None = None
    categories: list[_Named] | None = None


def name_of(source: Predictions) -> str:
    return str(source) if isinstance(source, Path) else "the list of predictions"


def open_predictions(source: Predictions, truth: Dataset) -> "PredictionsFile":
    name, notes = name_of(source), list[Note]()
    if isinstance(source, Path) and source.is_dir():
        from amodalbench.scoring.folders import read_folder  # only this form needs the image libraries

        source, notes = read_folder(source, truth)
    shape = list[_Record] | _Wrapped
    content = read_json(source, shape) if isinstance(source, Path) else _as_if_saved(name, source, shape)
    records, renamed = (content, []) if isinstance(content, list) else _unwrap(name, content, truth)
    file = PredictionsFile(name, truth, records, notes + renamed)
    file.notes += file.settle_spelling()
    file.settle_scenes()
    return file


def _as_if_saved(name: str, values: Any, shape: Any) -> Any:
    """Pass the values through JSON, so that a file's rules apply and the caller's values don't change."""
    try:
        return msgspec.convert(json.loads(json.dumps(values, default=_plain)), shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{name}: {explain(error)}") from None
    except (TypeError, ValueError) as error:
        raise BadInput(f"{name}: {error}") from None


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
    return encode(array != 0)


def _unwrap(path: str, file: _Wrapped, truth: Dataset) -> tuple[list[_Record], list[Note]]:
    lists = [each for each in (file.annotations, file.results, file.predictions) if each is not None]
    if len(lists) != 1:
        raise BadInput(
            f"{path}: top level: expected a list of predictions, or an object with one such list, "
            "named `annotations`, `results` or `predictions`"
        )
    # Such tools often number images and classes afresh, and then valid ids name the wrong things.
    records, notes = lists[0], []
    images = {frame.id: frame.path for frame in truth.frames}
    if found := _by_name(file.images or [], images, _path_parts):
        for number, record in enumerate(records):
            if record.image_id is not None:
                name, id_ = found.get(record.image_id, (record.image_id, None))
                if id_ is None:
                    raise BadInput(
                        f"{path}: record [{number}], image_id: {name!r} is not one image of {truth.name}"
                    )
                record.image_id = id_
        notes.append(Note("matched by name", detail="images"))
    if found := _by_name(file.categories or [], truth.categories, lambda name: (class_key(name),)):
        foreign, kept = Counter[str](), []
        for record in records:
            if record.category_id is not None and record.task(truth) == "detection":
                name, record.category_id = found.get(record.category_id, (record.category_id, None))
                if record.category_id is None:
                    foreign[repr(name)] += 1
                    continue
            kept.append(record)
        records = kept
        notes.append(Note("matched by name", detail="classes"))
        notes += [Note("foreign class", count, name) for name, count in foreign.items()]
    return records, notes


def _path_parts(name: str) -> tuple[str, ...]:
    """Return a file's stem, and then its folders from the nearest outwards."""
    path = PureWindowsPath(class_key(name))  # it splits at either kind of slash
    return path.stem, *path.parts[-2::-1]


def _by_name(
    listed: list[_Named], ours: dict[Id, str], parts_of: Callable[[str], tuple[str, ...]]
) -> dict[Any, tuple[str, Id | None]]:
    """Map the file's ids to their names and the ground truth's ids. Return nothing if the ids agree."""
    known: dict[tuple[str, ...], list[Id]] = defaultdict(list)
    for id_, name in ours.items() if listed else ():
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


@dataclass
class PredictionsFile:
    path: str
    truth: Dataset
    records: list[_Record]
    notes: list[Note]

    @property
    def task(self) -> Task | None:
        """Return the first record's task."""
        return self.records[0].task(self.truth) if self.records else None

    def settle_spelling(self) -> list[Note]:
        """Give every record its `segmentation`, and return notes."""
        rivals: Counter[str] = Counter()
        for name in ("amodal_segmentation", "amodal_segm", "a_segm"):
            for record, mask in zip(self.records, map(attrgetter(name), self.records), strict=True):
                if mask is None:
                    continue
                if record.segmentation is None:
                    record.segmentation = mask
                elif record.segmentation != mask:
                    rivals[name] += 1
        for number, record in enumerate(self.records):
            if record.segmentation is None:
                raise self._bad(number, "segmentation", "missing; masks are scored, and boxes are not")
        return [Note("second mask", count, name) for name, count in rivals.items()]

    def settle_scenes(self) -> None:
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
                raise self._bad(at, "scene_id", reason)

    def detections(self) -> Detections:
        frames = self._look_up("image_id", positions([frame.id for frame in self.truth.frames]))
        ids, same = [*self.truth.category_ids, *self.truth.same_class], self.truth.same_class
        known = {id_: self.truth.labels[same.get(ids[at], ids[at])] for id_, at in positions(ids).items()}
        labels = self._look_up("category_id", known)
        for number, record in enumerate(self.records):
            if record.score is None or not math.isfinite(record.score):
                raise self._bad(number, "score", "missing, NaN or infinite; a detection needs a finite score")
        amodal, area = self._masks("segmentation", frames)
        lacking = sum(record.visible_segmentation is None for record in self.records)
        none = 0 < lacking == len(frames)
        return Detections(
            np.array(frames, np.int64),
            np.array(labels, np.int64),
            np.array([record.score for record in self.records], np.float64),
            amodal,
            area,
            None if none else self._masks("visible_segmentation", frames)[0],
            0 if none else lacking,
        )

    def completions(self) -> Completions:
        instances, addresses = self.truth.instances, _Addresses(self.truth)
        claimed: dict[int, int] = {}
        for number, record in enumerate(self.records):
            try:
                position = addresses.find(record)
            except LookupError as error:
                raise self._bad(number, *error.args) from None
            if claimed.setdefault(position, number) != number:
                address = self.truth.describe(instances[position])
                raise self._bad(
                    number, address, f"a duplicate; record [{claimed[position]}] completes it too"
                )
        masks, area = self._masks("segmentation", [instances[position].frame for position in claimed])
        blank = (self.records[number].segmentation for number in np.flatnonzero(area == 0))
        lost = sum(isinstance(written, list) and written != [] for written in blank)
        self.notes += count_note("empty polygons", lost)
        return Completions(dict(zip(claimed, masks, strict=True)))

    def _look_up(self, field: str, known: dict[Any, int]) -> list[int]:
        ids = [getattr(record, field) for record in self.records]
        try:
            return [known[id_] for id_ in ids]
        except KeyError as error:
            id_ = error.args[0]
        reason = f"{id_!r} is not in the truth, {self.truth.name}"
        if id_ is None:
            reason = (
                "missing; a detection has image_id, category_id and score, and a completion has "
                "annotation_id, or image_id and region, or video_id, track_id and frame"
            )
        elif field == "category_id":
            reason += f", whose ids are {', '.join(map(str, self.truth.category_ids[:12]))}"
            if len(self.truth.category_ids) > 12:
                reason += "…"
        raise self._bad(ids.index(id_), field, reason)

    def _masks(self, field: str, frames: list[int]) -> tuple[list[Rle], Ints]:
        sizes = [(frame.height, frame.width) for frame in self.truth.frames]
        masks: list[Rle] = []
        try:
            for record, frame in zip(self.records, frames, strict=True):
                written = getattr(record, field)
                masks.append(empty(*sizes[frame]) if written is None else to_rle(written, *sizes[frame]))
            return masks, checked_areas(masks)
        except BadMask as error:
            number = len(masks) if len(masks) < len(frames) else error.position
            image = self.truth.frames[frames[number]]
            where = f"image {image.id!r}" + (f" ({image.path})" if image.path else "")
            raise self._bad(number, f"{field}, on {where}", str(error)) from None

    def _bad(self, number: int, field: str, reason: str) -> BadInput:
        return BadInput(f"{self.path}: record [{number}], {field}: {reason}")


class _Addresses:
    """Find the instance that a completion names. A failure is `LookupError(field, reason)`."""

    def __init__(self, truth: Dataset) -> None:
        self.truth = truth
        self.images = positions([frame.id for frame in truth.frames])
        self.regions: dict[tuple[int, int | None], int] = {}
        numbered: dict[Id, int] = {}
        uses = Counter(instance.id for instance in truth.instances if instance.track_id is None)
        videos: dict[Any, dict[Id, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        for position, instance in enumerate(truth.instances):
            frame = truth.frames[instance.frame]
            if instance.track_id is not None:
                videos[frame.video_id][instance.track_id][frame.index] = position
                continue
            if instance.region is not None:
                self.regions[instance.frame, instance.region] = position
            if instance.id is not None and uses[instance.id] == 1:
                numbered[instance.id] = position
        self.annotations = _by_id(numbered)
        self.videos = _by_id({video: _by_id(tracks) for video, tracks in videos.items()})

    def find(self, record: _Record) -> int:
        if self.videos and (record.track_id is not None or not (self.annotations or self.regions)):
            tracks = self._get(self.videos, record, "video_id")
            frames = self._get(tracks, record, "track_id", f" for video {record.video_id!r}")
            return self._get(
                frames, record, "frame", f" for track {record.track_id!r} of {record.video_id!r}"
            )
        if self.regions and (record.region is not None or not self.annotations):
            if record.region is None:
                raise LookupError("region", f"missing; {self._hint}")
            position = self.regions.get((self._get(self.images, record, "image_id"), record.region))
            if position is None:
                raise LookupError("region", f"image {record.image_id!r} has no region {record.region}")
            return position
        position = self._get(self.annotations, record, "annotation_id")
        frame = self.truth.instances[position].frame
        if record.image_id is not None and self.images.get(record.image_id) != frame:
            actual = self.truth.frames[frame].id
            raise LookupError("image_id", f"annotation {record.annotation_id!r} is on image {actual!r}")
        return position

    @property
    def _hint(self) -> str:
        if self.videos:
            return "this truth's objects are named by video_id, track_id and frame"
        if self.regions:
            return "where annotation ids are absent or repeated, objects are named by image_id and region"
        return "this truth's objects are named by annotation_id"

    def _get(self, known: dict[Any, Any], record: _Record, field: str, within: str = "") -> Any:
        value = getattr(record, field)
        if value is None:
            raise LookupError(field, f"missing; {self._hint}")
        if value not in known:
            hint = f"; {self._hint}" if self.regions and field == "annotation_id" else ""
            raise LookupError(field, f"{value!r} is not in the truth{within}, {self.truth.name}{hint}")
        return known[value]


def _by_id(exact: dict[Id, Any]) -> dict[Any, Any]:
    values = list(exact.values())
    return {id_: values[position] for id_, position in positions(list(exact)).items()}
