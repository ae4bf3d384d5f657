"""For each pixel where an object is not seen, a U-Net says whether it lies hidden there.

B is clips, T frames and S the side of a crop.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
import torch
from msgspec import Meta
from numpy.random import Generator
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from amodalbench.masks.crop import crop_image, paste
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins import (
    CompletionNetwork,
    Crop,
    Example,
    Input,
    MethodInfo,
    Pretrained,
    Shapes,
    Track,
    to_probabilities,
)
from amodalbench.plugins.completion import Arrays, Tensors
from amodalbench.settings import Count, Number

from . import cues
from .unet import UNet

Threshold = Annotated[float, Meta(ge=0, le=1), Shapes.PREDICTION]

WEIGHTS = Path(__file__).with_name("weights.safetensors")
WIDTHS, SIZE, WINDOW = (32, 64, 128, 160), 64, 2.0  # of those weights
# Chances for a training example.
ALONE = 0.25  # that it has no neighbours listed
WHOLE = 0.4  # that such a one is shown whole, as most objects in photos are
UNLISTED = 0.04  # that any one of its neighbours is left out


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
        span: Number = 0,
        widths: Annotated[tuple[Count, ...], Meta(min_length=1)] = WIDTHS,
        window: Annotated[float, Meta(ge=1, le=8)] = WINDOW,
        bfloat16: bool = False,
        threshold: Threshold = 0.6,
        open_threshold: Threshold = 0.8,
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
        self.shipped, self.span, self.window, self.bfloat16 = weights != "scratch", span, window, bfloat16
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

    def prepare(
        self, track: Track, windows: Sequence[Box], crop: Crop, rng: Generator | None = None
    ) -> Arrays:
        """Shares of cells. With `rng`, the neighbours are made as untidy as real ones.

        | Key | Shape | Holds |
        |---|---|---|
        | `planes` | (T, C, S, S) | the network's input, but for `rgb` |
        | `free` | (T, S, S) | what is left to decide: the frame, less the visible mask if that is given |
        | `near` | (T, S, S) | 1 where a neighbour may hide the object; everywhere, if no masks are given |
        """
        size, frames = crop.size, []
        for time, window in enumerate(windows):
            frame = cues.box_plane((0, 0, track.width, track.height), window, size)
            if not self.masks:
                box = cues.box_plane(track.visible_box[time], window, size)
                frames.append(([frame, box], frame, np.ones_like(frame)))
                continue
            listed = "neighbours" in track.inputs and track.neighbours[time]
            others = [each.visible_mask for each in listed or () if not rng or rng.random() > UNLISTED]
            visible = cues.sample(track.visible_mask[time], window, size)
            numbered = cues.number(others, window, size) * (1 - visible)
            if rng and others:
                numbered = cues.with_gaps(numbered, rng)
            grids = visible, cues.hull(visible), numbered, cues.rims(numbered, cues.FINE // 2)
            seen, hull, around, rims = map(cues.coverage, grids)
            planes = [frame, seen, hull, around, rims, np.full_like(frame, bool(others))]
            frames.append((planes, (frame - seen).clip(0), cues.within_reach(around)))
        clip = dict(zip(("planes", "free", "near"), map(np.array, zip(*frames, strict=True)), strict=True))
        if self.rgb:
            crops = [crop_image(*each, (size, size)) for each in zip(track.rgb, windows, strict=True)]
            clip["rgb"] = np.stack(crops).transpose(0, 3, 1, 2) / np.float32(255)
        return clip

    def training_pair(self, example: Example, crop: Crop, rng: Generator) -> tuple[Arrays, Arrays]:
        track, visible, amodal = example.track, list(example.visible), list(example.amodal)
        if self.masks and rng.random() < ALONE:
            if not self.rgb and rng.random() < WHOLE:  # a picture would still show the occluder
                visible = [
                    seen if whole is None else whole | seen
                    for seen, whole in zip(visible, amodal, strict=True)
                ]
            inputs = {"visible_mask": visible, "visible_box": list(map(_box, visible))}
            track = Track(
                len(track), track.height, track.width, **inputs, **({"rgb": track.rgb} if self.rgb else {})
            )
        zoom = self.window * rng.uniform(0.9, 1.1)
        windows = cues.squares(track.visible_box, zoom, self.span)

        def shares(masks: Sequence[Mask | None]) -> cues.Plane:
            planes = np.zeros((len(windows), crop.size, crop.size), np.float32)
            for time, (mask, window) in enumerate(zip(masks, windows, strict=True)):
                if mask is not None:
                    planes[time] = cues.coverage(cues.sample(mask, window, crop.size))
            return planes

        return self.prepare(track, windows, crop, rng), {"amodal": shares(amodal), "visible": shares(visible)}

    def forward(self, clip: Tensors) -> Tensors:
        """Logits (B, T, S, S). `amodal` is the share of a cell's `free` part that belongs to the object."""
        planes = torch.cat([clip["planes"], clip["rgb"]], 2) if self.rgb else clip["planes"]
        with torch.autocast(planes.device.type, torch.bfloat16, enabled=self.bfloat16 and self.training):
            logits = self.unet(planes).float()
        return dict(zip(self.outputs, logits.unbind(2), strict=True))

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        """Cross-entropy everywhere, and soft forms of both metrics near neighbours.

        Far from them nothing rewards a guess, so the output there stays a true probability.
        """
        labelled = targets["labelled"]
        logits = {name: each[labelled] for name, each in self(clip).items()}
        free, near = clip["free"][labelled], clip["near"][labelled]
        amodal, visible = targets["amodal"][labelled], targets["visible"][labelled]
        wanted = torch.minimum(amodal - visible if self.masks else amodal, free).clamp(min=0)
        unseen = free if self.masks else (free - visible).clamp(min=0)

        def total(plane: Tensor) -> Tensor:
            return plane.sum((1, 2))

        def entropy(name: str, truth: Tensor) -> Tensor:
            cells = F.binary_cross_entropy_with_logits(logits[name], truth, free, reduction="none")
            return (total(cells) / (total(amodal) + 16)).mean()

        guess, hidden = (
            logits["amodal"].sigmoid() * near,
            torch.minimum(wanted, amodal - visible).clamp(min=0),
        )
        truth = total(hidden * near)
        both = total(guess * hidden)
        either = total(guess * unseen) + truth - both
        losses = {
            "entropy": entropy("amodal", wanted / free.clamp(min=1e-3)),
            "full": ((either - both) / (total(visible) + either + 1)).mean(),
            "occluded": ((truth > 0) * (1 - both / (either + 1))).mean(),
        }
        return losses if self.masks else {**losses, "visible": entropy("visible", visible)}

    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        """The mean of the logits for the clip and for its mirror image."""
        if not self.mirror:
            return self(clip)
        logits = self({name: torch.cat([each, each.flip(-1)]) for name, each in clip.items()})
        halves = {name: each.chunk(2) for name, each in logits.items()}
        return {name: (plain + mirrored.flip(-1)) / 2 for name, (plain, mirrored) in halves.items()}

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask]]:
        windows = self.windows(track)
        clip, device = self.prepare(track, windows, crop), next(self.parameters()).device
        logits = self.infer(
            {name: torch.from_numpy(it)[None].to(device) for name, it in clip.items()}, wanted
        )
        maps = {name: to_probabilities(logits[name][0], self) for name in wanted if name in logits}
        thresholds = np.where(clip["near"], self.threshold, self.open_threshold).astype(np.float32)
        for time, window in enumerate(windows):
            # A cell votes by its free share: within the visible mask the output was never trained.
            votes = {
                name: (each[time] - thresholds[time]) * clip["free"][time] for name, each in maps.items()
            }
            masks = {name: paste(it, window, track.height, track.width, 0) for name, it in votes.items()}
            if self.masks:
                masks["amodal"] |= track.visible_mask[time]
            yield masks


def _box(mask: Mask) -> Box:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return x, y, x + width, y + height
