"""Present a completion method to the engine: its loss on a batch, and its predictions for a test set."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from amodalbench.data.schema import Id, Instance
from amodalbench.engine.infer import Predictions
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput, RunFailed
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box, Rle
from amodalbench.plugins import CompletionNetwork, Method, Rule, Tensors, to_probabilities
from amodalbench.plugins.completion import Clip, infer_clips, overrides, promised, with_features
from amodalbench.plugins.inputs import PICTURES, crop_frame, visible_patch
from amodalbench.plugins.track import Lazy, Scene
from amodalbench.settings import Crop
from amodalbench.tasks.completion.caches import FeatureCache
from amodalbench.tasks.completion.samples import FRAMES, TrackReader

PIXELS_PER_ITEM = 2**23  # of crops: about 130 MB as floats, unless one clip has more
FRAMES_READ_EARLY = 8  # of a scene whose method reads them itself
# A union with a visible mask: the EoRaS paper's PP and PP*.
Post = Literal["none", "true-visible", "predicted-visible"]

Output = tuple[int, int, Mapping[str, Any]]
"""A track's number, a step along that track, and its named masks there."""
Maps = dict[str, NDArray[np.float32]]
"""Probabilities (T, M, M) for those of the wanted outputs that the network has."""

# What rounding may do to a logit, as a share of the largest. GPUs convolve with 10-bit fractions.
_CPU_ROUNDING, _GPU_ROUNDING = 1e-4, 2e-2


class TestItem(NamedTuple):
    """The lists go by track. A method gets `scene` or `clips`, and the rest is for the harness."""

    scene: Scene
    clips: list[Clip] | None  # if the harness batches them
    addresses: list[list[dict[str, Any]]]  # for each frame, the fields that name the prediction
    given_visible: list[Sequence[Patch]]  # for post-processing


def takes_batches(method: type[Method]) -> bool:
    """Say whether the harness batches this method's clips."""
    if not issubclass(method, CompletionNetwork) or overrides(method, "complete_scene"):
        return False
    return not overrides(method, "predict") and promised(method, "batched", "infer", "paste")


class TestScenes:
    """Its items are scenes, or bounded shares of them. `workers` threads may read items at once."""

    def __init__(self, reader: TrackReader, method: Any, crop: Crop, workers: int) -> None:
        self.reader, self.method, self.crop = reader, method, crop
        self.workers, self.batches = workers, takes_batches(type(method))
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
            [list(map(reader.dataset.address, track)) for track in tracks],
            [Lazy(visible_patch, track) for track in tracks],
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


class CompletionModel(nn.Module):
    def __init__(self, method: Any, crop: Crop, post: Post, batch_size: int, category_ids: list[Id]) -> None:
        super().__init__()
        self.method, self.category_ids = method, category_ids
        self.crop, self.post = crop, post
        self.wanted = ("amodal", "visible") if post == "predicted-visible" else ("amodal",)
        self.batch_size, self._batch_checked = batch_size, False
        self.training_features: FeatureCache | None = None

    def load_pretrained(self) -> None:
        self.method.load_pretrained()

    def forward(self, batch: list[Tensors]) -> dict[str, Tensor]:
        clip, targets = batch
        return self.method.loss(self.training_clip(clip), targets)

    def training_clip(self, clip: Tensors) -> Tensors:
        """Return a collated clip as the method is to see it."""
        if FRAMES not in clip:
            return clip
        assert self.training_features
        features = [[self.training_features(*frame) for frame in frames] for frames in clip[FRAMES].tolist()]
        return with_features({name: each for name, each in clip.items() if name != FRAMES}, features)

    @torch.no_grad()
    def start(self, item: TestItem) -> Callable[[], Predictions]:
        """Run the method, and return a function that finishes its predictions. Any thread may call that."""
        if item.clips is None:
            predictions = self._encoded(item, self._outputs(item.scene))
            return lambda: predictions
        maps = self._probabilities(item.clips)
        return lambda: self._encoded(item, self._pasted(item, maps))

    def _outputs(self, scene: Scene) -> Iterator[Output]:
        method, name = self.method, self.method.info.name
        if overrides(method, "complete_scene"):
            steps = {(it.number, time): step for it in scene.tracks for step, time in enumerate(it.times)}
            for number, time, mask in method.complete_scene(scene):
                if (number, time) not in steps:
                    raise RunFailed(f"{name} gave track {number} a mask too many, at time {time}")
                yield number, steps.pop((number, time)), mask if isinstance(mask, dict) else {"amodal": mask}
            if steps:
                raise RunFailed("{} gave track {} no mask at time {}".format(name, *next(iter(steps))))
            return
        for track in scene.tracks:
            if isinstance(method, Rule):
                frames = ({"amodal": mask} for mask in method.complete(track))
            else:
                frames = method.predict(track, self.crop, self.wanted)
            count = 0
            for count, masks in enumerate(frames, 1):
                if count <= len(track):
                    yield track.number, count - 1, masks
            if count != len(track):
                raise RunFailed(f"{name} returned {count} masks for a track of {len(track)} frames")

    def _probabilities(self, clips: list[Clip]) -> list[Maps]:
        """Run the clips in batches. The first batch is also run clip by clip, and must give the same."""
        maps: dict[int, Maps] = {}
        for numbers in _batches(clips, self.batch_size):
            batch = [clips[number] for number in numbers]
            logits = infer_clips(self.method, batch, self.wanted)
            if len(batch) > 1 and not self._batch_checked:
                self._batch_checked = True
                if not self._same_alone(batch, logits):
                    say(f"{self.method.info.name}'s output depends on its batch, so each clip is run alone.")
                    self.batch_size = 1
                    return self._probabilities(clips)
            found = {name: to_probabilities(each, self.method) for name, each in logits.items()}
            for row, number in enumerate(numbers):
                maps[number] = {name: each[row] for name, each in found.items()}
        return [maps[number] for number in range(len(clips))]

    def _same_alone(self, clips: list[Clip], together: Tensors) -> bool:
        for row, clip in enumerate(clips):
            for name, alone in infer_clips(self.method, [clip], self.wanted).items():
                limit = (_CPU_ROUNDING if alone.is_cpu else _GPU_ROUNDING) * alone.abs().max().clamp(min=1)
                if (alone[0] - together[name][row]).abs().max() > limit:
                    return False
        return True

    def _pasted(self, item: TestItem, maps: list[Maps]) -> Iterator[Output]:
        paste = self.method.paste if overrides(self.method, "paste") else Patch.pasted
        for track, clip, named in zip(item.scene.tracks, item.clips or (), maps, strict=True):
            size = track.height, track.width
            for step, window in enumerate(clip.windows):
                masks = {name: paste(it[step], window, *size) for name, it in named.items()}
                yield track.number, step, masks

    def _encoded(self, item: TestItem, outputs: Iterable[Output]) -> Predictions:
        name, codes = self.method.info.name, dict[tuple[int, int], Rle]()
        for number, step, masks in outputs:
            track = item.scene.tracks[number]
            if "amodal" not in masks:
                raise RunFailed(f"{name} returned no `amodal` output")
            amodal = _checked(masks["amodal"], track.height, track.width, name)
            if self.post == "true-visible":
                amodal |= item.given_visible[number][step]
            elif self.post == "predicted-visible":
                if "visible" not in masks:
                    raise BadInput(f"post=predicted-visible needs a visible mask, and {name} predicts none")
                amodal |= _checked(masks["visible"], track.height, track.width, name)
            codes[number, step] = amodal.rle()
        return [
            {**address, "segmentation": codes[number, step]}
            for number, addresses in enumerate(item.addresses)
            for step, address in enumerate(addresses)
        ]


def _batches(clips: list[Clip], most: int) -> Iterator[list[int]]:
    """Yield the numbers of clips that can be stacked, with at most this many frames in all."""
    waiting: dict[Any, list[int]] = {}
    for number, clip in enumerate(clips):
        form = (len(clip.windows), *((name, it.shape, it.dtype) for name, it in clip.arrays.items()))
        waiting.setdefault(form, []).append(number)
        if (len(waiting[form]) + 1) * len(clip.windows) > most:
            yield waiting.pop(form)
    yield from waiting.values()


def _checked(mask: Any, height: int, width: int, name: str) -> Patch:
    if isinstance(mask, Patch):
        (x0, y0, x1, y1), pixels = mask.box, np.asarray(mask.pixels)
        inside = (mask.height, mask.width) == (height, width) and min(x0, y0, width - x1, height - y1) >= 0
        fits, place = inside and pixels.shape == (y1 - y0, x1 - x0), f"its box {mask.box} within the frame"
    else:
        mask = pixels = np.asarray(mask)
        fits, place = pixels.shape == (height, width), "the full frame"
    if not fits or pixels.dtype != np.bool_:
        raise RunFailed(
            f"{name} returned a {pixels.dtype} mask of shape {pixels.shape}; "
            f"it must be boolean, and fill {place} {(height, width)}"
        )
    return Patch.of(mask)
