"""Define the one in-memory form of every dataset. An image is a one-frame video."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import UNSET, Struct, UnsetType, structs

from amodalbench.masks.rle import Box, Ints, Rle, area, empty, intersection

Id = int | str
SPLITS = ("train", "val", "test")


def class_key(name: str) -> str:
    """Return a key that is equal for all spellings of a class's name."""
    return unicodedata.normalize("NFC", " ".join(name.casefold().split()))  # macOS writes accents apart


class FlowFile(Struct, frozen=True, gc=False):
    """This file holds the optical flow from a frame to the next one. `pixels.read_flow` opens it."""

    path: str  # relative to Dataset.root
    encoding: Literal["npz", "flo", "kubric-png"]
    value_range: tuple[float, float] | None = None  # what 0 and 65535 mean in a Kubric PNG


class Frame(Struct, gc=False):
    id: Id  # the `image_id` of detections
    path: str  # relative to Dataset.root
    height: int
    width: int
    video_id: str | None = None  # None for a still image
    index: int = 0  # time within the video, from 0
    # fx, fy, cx, cy in pixels: x right, y down, z forward, and the first pixel's centre at (0.5, 0.5).
    intrinsics: tuple[float, float, float, float] | None = None
    flow: FlowFile | None = None
    source: str | UnsetType = UNSET  # in a pasted picture, the photo or video of its background


class Instance(Struct, gc=False):
    """An instance is one object in one frame. Boxes come from the masks, since files get them wrong."""

    frame: int  # position in Dataset.frames
    category_id: Id
    amodal: Rle | None  # None where this object-frame has no amodal label
    visible: Rle | None  # None only if the file has no visible masks; fully hidden is an empty mask
    id: Id | None = None  # the annotation id, in image formats that have one
    region: int | None = None  # COCOA's position within the image, from 1
    track_id: Id | None = None  # video only; unique within its video
    crowd: bool = False
    depth_order: int | None = None  # smaller is nearer the camera
    # The share that the file itself says is visible. Only the `aisformer` protocol trusts it.
    stated_visible_fraction: float | None = None
    # Other objects' visible pixels, where the file stores them; otherwise they are the frame's instances.
    others_visible: Rle | None = None
    # KITTI's own visible box, from which its authors cut their windows. Never used in scoring.
    stated_box: Box | UnsetType = UNSET
    source: str | UnsetType = UNSET  # in a pasted picture, the photo or video that it was cut from


def count_pixels(instances: list[Instance]) -> Ints:
    """Return (3, N): each object's hidden pixels, and its visible ones outside and inside its amodal mask.

    A mask that is missing counts as equal to the other one.
    """
    counts = []
    for each in instances:
        amodal = each.amodal or each.visible or empty(1, 1)
        if each.visible is None or each.visible == amodal:  # many are the same, and need no comparing
            counts += [0, 0, area(amodal)]
        else:
            seen = area(intersection([amodal, each.visible]))
            counts += [area(amodal) - seen, area(each.visible) - seen, seen]
    return np.array(counts, np.int64).reshape(-1, 3).T


@dataclass
class Dataset:
    """A dataset is one split, or a part of one that is being read."""

    name: str = ""  # a known name or the path that the user gave, for messages
    format: str = ""
    root: Path = Path()  # the folder that Frame.path starts from
    categories: dict[Id, str] = field(default_factory=dict)  # id to name
    frames: list[Frame] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences that belong beside any score on it
    left_out: dict[str, int] = field(default_factory=dict)  # annotations that became no instance, by reason
    unusable: list[str] = field(default_factory=list)  # empty or damaged labels: record, field and cause
    same_class: dict[Id, Id] = field(default_factory=dict)  # other ids of the classes in `categories`
    modal: bool = False  # the file has one plain mask for each object, which may be just what shows
    # The JSON of an object's `bbox` and amodal polygons, by its amodal mask's `counts`, for training as
    # AISFormer's code does. A mask that replaces the file's has no entry.
    as_written: dict[str, tuple[bytes, bytes]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def remarks(self) -> list[str]:
        """Return `notes`, and a sentence for each reason in `left_out`."""
        counted = [f"{count:,} annotation(s) are left out: {why}." for why, count in self.left_out.items()]
        return self.notes + counted

    def leave_out(self, reason: str, count: int = 1) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def extend(self, part: "Dataset") -> None:
        """Add the frames and objects of another set after its own, with all that is known of them."""
        self.instances += [structs.replace(it, frame=it.frame + len(self.frames)) for it in part.instances]
        self.frames += part.frames
        self.notes += part.notes
        self.unusable += part.unusable
        self.same_class |= part.same_class
        self.as_written |= part.as_written
        for reason, count in part.left_out.items():
            self.leave_out(reason, count)

    def add_visible(self, position: int, visible: Mapping[int, Rle], category_id: Id) -> None:
        """Add objects. Each one's number is its `track_id` in a video, and its `region` in a still."""
        field = "region" if self.frames[position].video_id is None else "track_id"
        for number, mask in visible.items():
            self.instances.append(instance := Instance(position, category_id, None, mask))
            setattr(instance, field, number)

    def as_modal(self) -> "Dataset":
        """Take a modal file's one mask as the visible one, for training without amodal labels."""
        if not self.modal:
            return self
        objects = [structs.replace(it, amodal=None, visible=it.amodal or it.visible) for it in self.instances]
        return replace(self, instances=[each for each in objects if each.visible], modal=False)

    def subset(self, positions: Iterable[int]) -> "Dataset":
        """Keep the frames at these positions, with their instances. Both stay in their order."""
        moved = {old: new for new, old in enumerate(sorted(set(positions)))}
        instances = [structs.replace(it, frame=moved[it.frame]) for it in self.instances if it.frame in moved]
        return replace(self, frames=[self.frames[at] for at in moved], instances=instances)

    def scenes(self) -> list[list[int]]:
        """List the positions of each still's or video's frames, in the file's order."""
        groups: dict[int | str, list[int]] = {}
        for at, frame in enumerate(self.frames):
            groups.setdefault(at if frame.video_id is None else frame.video_id, []).append(at)
        return list(groups.values())

    def some_scenes(self, count: int | None) -> "Dataset":
        """Keep `count` whole stills or videos, or all. Files are often sorted, so they are evenly spaced."""
        scenes = self.scenes()
        if count is None or count >= len(scenes):
            return self
        return self.subset(at for number in range(count) for at in scenes[number * len(scenes) // count])

    @cached_property
    def category_ids(self) -> list[Id]:
        """Sort the ids, so that a class's position (its label) doesn't depend on the file's order."""
        return sorted(self.categories, key=lambda id_: (isinstance(id_, str), id_))

    @cached_property
    def labels(self) -> dict[Id, int]:
        """Map each category id to its position in `category_ids`."""
        return {id_: label for label, id_ in enumerate(self.category_ids)}

    @property
    def classes(self) -> list[tuple[Id, str]]:
        """List each label's category id and name."""
        return [(id_, self.categories[id_]) for id_ in self.category_ids]

    @property
    def instance_count(self) -> int:
        return len(self.instances)

    @property
    def counts(self) -> dict[str, int]:
        """Count what a dataset's card counts."""
        videos = {frame.video_id for frame in self.frames} - {None}
        return {"videos": len(videos), "images": len(self.frames), "instances": self.instance_count}

    @cached_property
    def by_frame(self) -> list[list[Instance]]:
        groups: list[list[Instance]] = [[] for _ in self.frames]
        for instance in self.instances:
            groups[instance.frame].append(instance)
        return groups

    @cached_property
    def pixel_counts(self) -> Ints:
        """Return `count_pixels`. Like the other cached values, it is dropped by `replace`, not by edits."""
        return count_pixels(self.instances)

    @cached_property
    def tracks(self) -> list[list[Instance]]:
        """List each object's instances in time order, crowds aside. In a still, a track has one."""
        groups: dict[Any, list[Instance]] = {}
        for position, instance in enumerate(self.instances):
            if not instance.crowd:
                video_id = self.frames[instance.frame].video_id
                key = position if instance.track_id is None else (video_id, instance.track_id)
                groups.setdefault(key, []).append(instance)
        return [sorted(track, key=lambda each: self.frames[each.frame].index) for track in groups.values()]

    def address(self, instance: Instance) -> dict[str, Any]:
        """Return the fields by which a completions file names this instance."""
        frame = self.frames[instance.frame]
        if instance.track_id is not None:
            return {"video_id": frame.video_id, "track_id": instance.track_id, "frame": frame.index}
        if instance.region is not None:
            return {"image_id": frame.id, "region": instance.region}
        return {"annotation_id": instance.id}

    def is_neighbour(self, instance: Instance) -> bool:
        """Say whether it counts as hiding the others. Only a doubtful detection does not."""
        return True

    def describe(self, instance: Instance) -> str:
        return ", ".join(f"{name} {value!r}" for name, value in self.address(instance).items())
