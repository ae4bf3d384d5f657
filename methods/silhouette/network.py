"""For each pixel where an object is not seen, a U-Net says whether it lies hidden there.

B is clips, T frames and S the side of a crop.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta
from numpy.random import Generator
from safetensors.torch import load_file

from amodalbench.plugins import (
    Arrays,
    Box,
    CompletionNetwork,
    Count,
    Crop,
    Example,
    Input,
    MethodInfo,
    Neighbour,
    Patch,
    Pretrained,
    Scene,
    Shapes,
    Tensors,
    Track,
    crop_frames,
    even_parts,
    flippable,
    patches_of,
    to_probabilities,
)

from . import cues
from .loss import losses
from .memory import with_memory
from .scene import Draft, consistent, joined, looks_cut, meeting
from .unet import UNet

Threshold = Annotated[float, Meta(ge=0, le=1), Shapes.PREDICTION]
Switch = Annotated[bool, Shapes.PREDICTION]

WEIGHTS = Path(__file__).with_name("weights.safetensors")
WIDTHS, SIZE, WINDOW = (32, 64, 128, 160), 64, 2.0  # of those weights
ALONE = 0.25  # the chance that a training example lists no neighbours
WHOLE = 0.4  # and that it is then shown whole, as most objects in photos are
RIM = 2  # pixels around a visible mask that `consistent` leaves to the memory, since it is surer of them
MOST_FRAMES = 48  # in one forward pass; a longer track is predicted in parts


class Silhouette(CompletionNetwork):
    """Completes objects from outlines. docs/methods/silhouette.md explains the options."""

    info = MethodInfo(
        name="silhouette",
        title="Silhouette",
        version=2,
        citation="amodalbench's own baseline",
        inputs=("visible_box", "visible_mask", "neighbours"),
        pretrained=Pretrained(source=WEIGHTS, trained_on="drawn shapes"),
        trained=False,
        config=Path(__file__).with_name("config.yaml"),
    )
    targets = ("amodal", "visible")

    def __init__(
        self,
        crop: Crop,
        *,
        weights: Literal["shipped", "tuned", "scratch"] = "shipped",
        masks: bool = True,
        neighbours: bool = True,
        rgb: bool = False,
        span: Annotated[int, Meta(ge=0)] = 0,
        widths: Annotated[tuple[Count, ...], Meta(min_length=1)] = WIDTHS,
        window: Annotated[float, Meta(ge=1, le=8)] = WINDOW,
        threshold: Threshold,
        open_threshold: Threshold,
        mirror: Switch = True,
        join: Switch = True,
        memory: Switch = True,
        consistent: Switch = True,
    ) -> None:
        super().__init__()
        if weights != "scratch" and (not masks or rgb or span or tuple(widths) != WIDTHS):
            raise ValueError("the shipped weights fix masks, rgb, span and widths; set model.weights=scratch")
        if weights == "shipped" and (crop.size, window) != (SIZE, WINDOW):
            raise ValueError("the shipped weights fix crop.size and window; set model.weights=tuned")
        if crop.size % 2 ** len(widths) or crop.aspect != 1:
            raise ValueError(f"crops must be square, and crop.size a multiple of {2 ** len(widths)}")
        self.masks, self.neighbours, self.rgb = masks, masks and neighbours, rgb
        self.shipped, self.span, self.window = weights != "scratch", span, window
        self.threshold, self.open_threshold, self.mirror = threshold, open_threshold, mirror
        self.crop, self.join, self.memory, self.consistent = crop, join, memory, consistent
        self.outputs = ("amodal",) if masks else ("amodal", "visible")
        self.unet = UNet((6 if masks else 2) + 3 * rgb, len(self.outputs), widths, span)

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        masks = options.get("masks", True)
        read: dict[Input, bool] = {
            "visible_box": True,
            "visible_mask": masks,
            "neighbours": masks and options.get("neighbours", True),
            "rgb": options.get("rgb", False),
        }
        return frozenset(name for name, is_read in read.items() if is_read)

    @classmethod
    def pretrained_for(cls, options: Mapping[str, Any]) -> Pretrained | None:
        return None if options.get("weights") == "scratch" else cls.info.pretrained

    @classmethod
    def trained_for(cls, options: Mapping[str, Any]) -> bool:
        return options.get("weights", "shipped") != "shipped"

    def load_pretrained(self) -> None:
        if self.shipped:
            self.load_state_dict(load_file(WEIGHTS))

    def windows(self, track: Track) -> list[Box]:
        return cues.squares(track.visible_box, self.window, self.span)

    @flippable
    def prepare(
        self, track: Track, windows: Sequence[Box], crop: Crop, rng: Generator | None = None
    ) -> Arrays:
        """Return the fields of `Cues`, and perhaps `rgb`, with T first. `rng` makes the neighbours untidy."""
        frames, size = [], crop.size
        for time, window in enumerate(windows):
            frame = cues.box_plane((0, 0, track.width, track.height), window, size)
            if self.masks:
                listed = self.neighbours and "neighbours" in track.inputs
                others = track.neighbour_patches[time] if listed else []
                frames.append(cues.of_masks(frame, track.visible_patch[time], others, window, rng))
            else:
                frames.append(cues.of_box(frame, track.visible_box[time], window))
        clip = {name: np.stack([getattr(each, name) for each in frames]) for name in cues.Cues._fields}
        if self.rgb:
            clip["rgb"] = crop_frames(track.rgb, windows, (size, size), crop.antialias) / np.float32(255)
        return clip

    @flippable
    def training_pair(self, example: Example, crop: Crop, rng: Generator) -> tuple[Arrays, Arrays]:
        track = example.track
        visible, amodal = (list(patches_of(masks)) for masks in (example.visible, example.amodal))
        if self.masks and rng.random() < ALONE:
            if not self.rgb and rng.random() < WHOLE:  # a picture would still show the occluder
                visible = [seen | (whole or seen) for seen, whole in zip(visible, amodal, strict=True)]
            track = _changed(_with_masks(track, visible), neighbours=None)
        windows = cues.squares(track.visible_box, self.window * rng.uniform(0.9, 1.1), self.span)
        masks = {"amodal": amodal, "visible": visible}
        targets = {name: cues.shares(each, windows, crop.size) for name, each in masks.items()}
        return self.prepare(track, windows, crop, rng), targets

    def forward(self, clip: Tensors) -> Tensors:
        """Return logits (B, T, S, S). `amodal` is the object's share of a cell's `free` part."""
        planes = torch.cat([clip["planes"], clip["rgb"]], 2) if self.rgb else clip["planes"]
        logits = self.unet(planes).float()
        return dict(zip(self.outputs, logits.unbind(2), strict=True))

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        labelled = targets["labelled"]
        logits = {name: each[labelled] for name, each in self(clip).items()}
        planes = clip["free"], clip["near"], targets["amodal"], targets["visible"]
        return losses(logits, *(each[labelled] for each in planes))

    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        """Average the logits of the clip and of its mirror image."""
        if not self.mirror:
            return self(clip)
        logits = self({name: torch.cat([each, each.flip(-1)]) for name, each in clip.items()})
        halves = {name: each.chunk(2) for name, each in logits.items()}
        return {name: (plain + mirrored.flip(-1)) / 2 for name, (plain, mirrored) in halves.items()}

    def complete_scene(self, scene: Scene) -> Iterator[tuple[int, int, Any]]:
        if self.span or not self.masks:  # The later steps start from masks that were completed one by one.
            for track in scene.tracks:
                outputs = (masks for part in even_parts(track, MOST_FRAMES) for masks in self._infer([part]))
                yield from ((track.number, *each) for each in zip(track.times, outputs, strict=True))
            return
        frames = (self.draft(scene.at(time)) for time in range(len(scene)))
        agree = self.consistent and self.neighbours
        if agree:
            frames = (consistent(drafts) for drafts in frames)
        if self.memory and self.neighbours and len(scene) > 1:
            frames = (consistent(drafts, RIM) if agree else drafts for drafts in with_memory(frames))
        for time, drafts in enumerate(frames):
            yield from ((number, time, each.amodal) for number, each in drafts.items())

    def _nearby(self, objects: Sequence[Track]) -> list[list[Patch]]:
        """Find the neighbours that can reach each object's window, so that a crowd costs no more for each."""
        listed = [each for each in objects if self.neighbours and each.is_neighbour]
        masks = [each.visible_patch[0] for each in listed]
        boxes, nearby = np.array([each.box for each in masks]).reshape(-1, 4), []
        for track in objects:
            # Twice the window holds the window of any part of the mask.
            (reach,) = cues.squares([track.visible_patch[0].box], 2 * self.window, span=0)
            # The first two are kept too, since the network is told whether the frame lists any neighbour.
            near = sorted({*meeting(boxes, reach), *range(len(listed))[:2]})
            nearby.append([masks[at] for at in near if listed[at] is not track])
        return nearby

    def draft(self, objects: Sequence[Track]) -> dict[int, Draft]:
        """Complete each of one frame's objects by itself, and return them by their numbers."""
        nearby = self._nearby(objects)
        listed = ([Neighbour(each, None) for each in masks] for masks in nearby)  # type: ignore[arg-type]
        tracks = [_changed(it, neighbours=[near]) for it, near in zip(objects, listed, strict=True)]
        batches = (tracks[at : at + MOST_FRAMES] for at in range(0, len(tracks), MOST_FRAMES))
        outputs = (masks for batch in batches for masks in self._infer(batch))
        return {
            track.number: Draft(track.visible_patch[0], masks["amodal"], neighbours, track.is_neighbour)
            for track, neighbours, masks in zip(objects, nearby, outputs, strict=True)
        }

    def _tidied(self, track: Track) -> Track:
        """Drop specks, and join thin pieces. The network would fill their gap with a blob."""
        masks = map(cues.without_specks, track.visible_patch)
        return _with_masks(track, map(joined, masks) if self.join else masks)

    def _infer(self, tracks: Sequence[Track]) -> Iterator[dict[str, Patch]]:
        """Pass the tracks' frames through the network as one clip, and yield each frame's masks."""
        tidy = [self._tidied(each) if self.masks else each for each in tracks]
        windows = [self.windows(each) for each in tidy]
        clips = [self.prepare(*each, self.crop) for each in zip(tidy, windows, strict=True)]
        clip = {name: np.concatenate([each[name] for each in clips]) for name in clips[0]}
        if self.masks and self.join:
            # Something hides an object that is cut in pieces, even if that is not among the neighbours.
            clip["near"][[looks_cut(mask) for it in tidy for mask in it.visible_patch]] = 1
        thresholds = np.where(clip["near"], self.threshold, self.open_threshold).astype(np.float32)
        device = next(self.parameters()).device
        batch = {name: torch.from_numpy(each)[None].to(device) for name, each in clip.items()}
        # A cell votes by its free share, since within the visible mask the output was never trained.
        votes = {
            name: iter((to_probabilities(logits[0], self) - thresholds) * clip["free"])
            for name, logits in self.infer(batch, self.outputs).items()
        }
        for track, tidied, own_windows in zip(tracks, tidy, windows, strict=True):
            for time, window in enumerate(own_windows):
                found = {
                    name: Patch.pasted(next(each), window, track.height, track.width, threshold=0)
                    for name, each in votes.items()
                }
                if self.masks:
                    found["amodal"] |= track.visible_patch[time] | tidied.visible_patch[time]
                yield found


def _with_masks(track: Track, visible: Iterable[Patch]) -> Track:
    patches = list(visible)
    return _changed(track, visible_mask=patches, visible_box=[each.box for each in patches])


def _changed(track: Track, **inputs: Any) -> Track:
    """Copy a track with some inputs replaced. One that is given as None is left out."""
    every = {name: getattr(track, name) for name in track.inputs} | inputs
    kept = {name: value for name, value in every.items() if value is not None}
    return Track(len(track), track.height, track.width, **kept)
