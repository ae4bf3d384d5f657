"""Split a test set into the items that a completion model predicts: scenes, or bounded shares of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from amodalbench.data.schema import Instance
from amodalbench.errors import RunFailed
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box
from amodalbench.plugins.completion import Clip, CompletionNetwork, overrides, promised
from amodalbench.plugins.crops import crop_frame
from amodalbench.plugins.inputs import PICTURES
from amodalbench.plugins.track import Lazy, Scene
from amodalbench.settings import Crop
from amodalbench.tasks.completion.caches import FeatureCache
from amodalbench.tasks.completion.tracks import TrackReader

PIXELS_PER_ITEM = 2**23  # of crops: about 130 MB as floats, unless one clip has more
FRAMES_READ_EARLY = 8  # of a scene whose method reads them itself


@dataclass(frozen=True)
class TestItem:
    """The lists go by track. A method gets `scene` or `clips`, and the rest is for the harness."""

    scene: Scene
    clips: list[Clip] | None  # if the harness batches them
    addresses: list[list[dict[str, Any]]]  # for each frame, the fields that name the prediction
    given_visible: list[Sequence[Patch]]  # for post-processing


def takes_batches(method: object) -> bool:
    """Say whether the harness batches the clips of a method, given as a class or an instance."""
    return (
        issubclass(method if isinstance(method, type) else type(method), CompletionNetwork)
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
        self.features = FeatureCache(method, reader.cache) if overrides(method, "encode_frame") else None
        self._items = [item for scene in reader.scenes() for item in self._shares(scene)]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> TestItem:
        tracks, reader = self._items[index], self.reader
        scene = reader.scene(tracks, None if self.batches else self.features)
        if "rgb" in reader.inputs and (self.features or not self.batches):
            read = reader.cache.digest if self.features else reader.cache.in_memory["rgb"]
            for position in sorted({each.frame for track in tracks for each in track})[:FRAMES_READ_EARLY]:
                read(position)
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
        capacity, size = self.reader.cache.capacity, (self.crop.size, self.crop.size * self.crop.aspect)
        names = [name for name in PICTURES if name in self.reader.inputs]
        if all(len(scene) * (self.workers + 1) <= capacity[name] for name in names):
            return
        seen = [
            (time, track, step, window)
            for track, boxes in zip(scene.tracks, windows, strict=True)
            for step, (time, window) in enumerate(zip(track.times, boxes, strict=True))
        ]
        for _, track, step, window in sorted(seen, key=lambda each: each[0]):
            for name in names:
                antialias = self.crop.antialias and PICTURES[name].blurs
                crop_frame(getattr(track, name), step, window, size, antialias, keep=True)
