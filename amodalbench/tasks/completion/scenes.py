"""A test set as the items that a completion model predicts: each is a scene, or a bounded share of one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from amodalbench.data.schema import Instance
from amodalbench.errors import RunFailed
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box
from amodalbench.plugins.completion import Arrays, CompletionNetwork, overrides
from amodalbench.plugins.crops import crop_frame
from amodalbench.plugins.promises import owners, promised
from amodalbench.plugins.sequences import Lazy
from amodalbench.plugins.track import Scene, Track
from amodalbench.settings import Crop
from amodalbench.tasks.completion.features import FeatureCache
from amodalbench.tasks.completion.tracks import TrackReader

PIXELS_PER_ITEM = 2**23  # of crops: about 130 MB as floats, unless one clip has more
FRAMES_READ_EARLY = 8  # of a scene whose method reads them itself


class Clip(NamedTuple):
    windows: list[Box]
    arrays: Arrays
    features: Sequence[Any] | None


@dataclass(frozen=True)
class TestItem:
    """The lists go by track. A method gets `scene` or `clips`, and the rest is for the harness."""

    scene: Scene
    clips: list[Clip] | None  # if the harness batches them
    addresses: list[list[dict[str, Any]]]  # for each frame, the fields that name the prediction
    given_visible: list[Sequence[Patch]]  # for post-processing


def takes_batches(method: object) -> bool:
    """`method` is a class or an instance."""
    return (
        CompletionNetwork in owners(method)
        and not (overrides(method, "predict") or overrides(method, "complete_scene"))
        and promised(method, "batched", "infer", "paste")
    )


class TestScenes:
    """`workers` threads may read items at once."""

    def __init__(
        self,
        reader: TrackReader,
        method: Any,
        crop: Crop,
        address: Callable[[Instance], dict[str, Any]],
        workers: int = 0,
    ) -> None:
        self.reader, self.method, self.crop, self.address = reader, method, crop, address
        self.workers, self.batches = workers, takes_batches(method)
        self.features = FeatureCache(method, reader.frames) if overrides(method, "encode_frame") else None
        self._items = [item for scene in reader.scenes() for item in self._shares(scene)]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> TestItem:
        tracks, reader = self._items[index], self.reader
        scene = reader.scene(tracks, None if self.batches else self.features)
        if "rgb" in reader.inputs and (self.features or not self.batches):
            for position in sorted({each.frame for track in tracks for each in track})[:FRAMES_READ_EARLY]:
                (reader.frames.digest if self.features else reader.frames.rgb)(position)
        return TestItem(
            scene,
            self._clips(scene, tracks) if self.batches else None,
            [list(map(self.address, track)) for track in tracks],
            [Lazy(reader.visible, track) for track in tracks],
        )

    def _shares(self, tracks: list[list[Instance]]) -> Iterator[list[list[Instance]]]:
        """A network's clips are cut in advance, so an item takes only so many. The earliest come first."""
        if not self.batches:
            yield tracks
            return
        clips = [clip for track in tracks for clip in self._split(track)]
        if len(clips) > len(tracks):
            clips.sort(key=lambda clip: self.reader.dataset.frames[clip[0].frame].index)
        most = PIXELS_PER_ITEM // (self.crop.size**2 * self.crop.aspect)
        share, crops = list[list[Instance]](), 0
        for clip in clips:
            if share and crops + len(clip) > most:
                yield share
                share, crops = [], 0
            share.append(clip)
            crops += len(clip)
        yield share

    def _split(self, instances: list[Instance]) -> list[list[Instance]]:
        track = self.reader.track(instances)
        parts, remaining = self.method.split_track(track, self.crop), iter(instances)
        if [time for part in parts for time in part.times] != list(track.times) or not all(map(len, parts)):
            raise RunFailed(f"{self.method.info.name}'s `split_track` must give each frame once, in order")
        return [[next(remaining) for _ in part.times] for part in parts]

    def _clips(self, scene: Scene, instances: list[list[Instance]]) -> list[Clip]:
        windows = [self.method.windows(track) for track in scene.tracks]
        if len(scene.tracks) > 1 and not self.features:
            self._cut_frame_by_frame(scene, windows)
        return [
            Clip(
                boxes,
                self.method.prepare(track, boxes, self.crop),
                Lazy(self.features, [each.frame for each in own]) if self.features else None,
            )
            for track, boxes, own in zip(scene.tracks, windows, instances, strict=True)
        ]

    def _cut_frame_by_frame(self, scene: Scene, windows: list[list[Box]]) -> None:
        """Track by track, a video that memory can't hold would be decoded once for each of its objects."""
        frames, size = self.reader.frames, (self.crop.size, self.crop.size * self.crop.aspect)
        held = {"rgb": frames.images_held, "flow": frames.flows_held}
        names = [name for name in held if name in self.reader.inputs]
        if all(len(scene) * (self.workers + 1) <= held[name] for name in names):
            return
        seen: list[tuple[int, Track, int, Box]] = [
            (time, track, step, window)
            for track, boxes in zip(scene.tracks, windows, strict=True)
            for step, (time, window) in enumerate(zip(track.times, boxes, strict=True))
        ]
        for _, track, step, window in sorted(seen, key=lambda each: each[0]):
            for name in names:
                antialias = self.crop.antialias and name == "rgb"
                crop_frame(getattr(track, name), step, window, size, antialias, keep=True)
