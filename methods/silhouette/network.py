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
    Mask,
    MethodInfo,
    Patch,
    Pretrained,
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
from .unet import UNet

Threshold = Annotated[float, Meta(ge=0, le=1), Shapes.PREDICTION]

WEIGHTS = Path(__file__).with_name("weights.safetensors")
WIDTHS, SIZE, WINDOW = (32, 64, 128, 160), 64, 2.0  # of those weights
ALONE = 0.25  # the chance that a training example lists no neighbours
WHOLE = 0.4  # and that it is then shown whole, as most objects in photos are
MOST_FRAMES = 48  # in one forward pass; a longer track is predicted in parts


class Silhouette(CompletionNetwork):
    """docs/methods/silhouette.md explains the options."""

    info = MethodInfo(
        name="silhouette",
        title="Silhouette",
        version=1,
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
        mirror: Annotated[bool, Shapes.PREDICTION] = True,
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
        """The fields of `Cues`, and perhaps `rgb`, with T first. `rng` makes the neighbours untidy."""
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
            track = _with_masks(track, visible, without="neighbours")
        windows = cues.squares(track.visible_box, self.window * rng.uniform(0.9, 1.1), self.span)
        masks = {"amodal": amodal, "visible": visible}
        targets = {name: cues.shares(each, windows, crop.size) for name, each in masks.items()}
        return self.prepare(track, windows, crop, rng), targets

    def forward(self, clip: Tensors) -> Tensors:
        """Logits (B, T, S, S). `amodal` is the share of a cell's `free` part that belongs to the object."""
        planes = torch.cat([clip["planes"], clip["rgb"]], 2) if self.rgb else clip["planes"]
        logits = self.unet(planes).float()
        return dict(zip(self.outputs, logits.unbind(2), strict=True))

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        labelled = targets["labelled"]
        logits = {name: each[labelled] for name, each in self(clip).items()}
        planes = clip["free"], clip["near"], targets["amodal"], targets["visible"]
        return losses(logits, *(each[labelled] for each in planes))

    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        """The mean of the logits for the clip and for its mirror image."""
        if not self.mirror:
            return self(clip)
        logits = self({name: torch.cat([each, each.flip(-1)]) for name, each in clip.items()})
        halves = {name: each.chunk(2) for name, each in logits.items()}
        return {name: (plain + mirrored.flip(-1)) / 2 for name, (plain, mirrored) in halves.items()}

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask | Patch]]:
        device = next(self.parameters()).device
        for part in even_parts(track, MOST_FRAMES):
            tidy = _with_masks(part, map(cues.without_specks, part.visible_patch)) if self.masks else part
            windows = self.windows(tidy)
            clip = self.prepare(tidy, windows, crop)
            batch = {name: torch.from_numpy(each)[None].to(device) for name, each in clip.items()}
            logits = {name: each[0] for name, each in self.infer(batch, wanted).items() if name in wanted}
            thresholds = np.where(clip["near"], self.threshold, self.open_threshold).astype(np.float32)
            # A cell votes by its free share, since within the visible mask the output was never trained.
            votes = {
                name: (to_probabilities(each, self) - thresholds) * clip["free"]
                for name, each in logits.items()
            }
            for time, window in enumerate(windows):
                found = {
                    name: Patch.pasted(each[time], window, part.height, part.width, threshold=0)
                    for name, each in votes.items()
                }
                if self.masks:
                    found["amodal"] |= part.visible_patch[time]
                yield {**found}


def _with_masks(track: Track, visible: Iterable[Patch], without: str = "") -> Track:
    patches = list(visible)
    inputs = {name: getattr(track, name) for name in track.inputs - {without}}
    inputs |= {"visible_mask": patches, "visible_box": [each.box for each in patches]}
    return Track(len(track), track.height, track.width, **inputs)
