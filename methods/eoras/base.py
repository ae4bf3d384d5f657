"""EoRaS and its BiLSTM variant share everything here; only their temporal modules differ.

B is clips, T frames, S the side of a crop, G = S/8 the side of its features and M = 8G − 7 that of its masks.
Inside, frames are stacked time first, as (T·B, ...), so that the frames of one time step lie together.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.fpn import CropEncoder
from amodalbench.plugins import (
    Arrays,
    Backbone,
    Box,
    CompletionNetwork,
    Crop,
    Example,
    Mask,
    Patch,
    Tensors,
    Track,
    batched,
    crop_masks,
    doubled,
    flippable,
    patches_of,
)

OUTPUTS = ("amodal", "visible")
CHUNK = 12  # time steps whose activations are held at once during inference


def focal_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Compare logits with 0-or-1 floats (B, T, M, M) by the authors' focal loss (γ = 2, no α): (B, T)."""
    if logits.shape != truth.shape:
        logits = F.interpolate(logits, truth.shape[-2:], mode="bilinear")
    right = (logits.float() * (2 * truth - 1)).sigmoid()
    return -((1 - right).square() * (right + 1e-6).log()).mean((-2, -1))


def inside(windows: Sequence[Box], track: Track) -> list[Box]:
    """Crops and targets are cut within the frame, even where the paste reaches past it."""
    return [(x0, y0, min(x1, track.width), min(y1, track.height)) for x0, y0, x1, y1 in windows]


def crop_as_released(
    masks: Sequence[Mask | None], windows: Sequence[Box], size: tuple[int, int]
) -> NDArray[np.float32]:
    """Do what `crop_masks` does, but as scikit-image rounds: OpenCV differs on windows of even sides."""
    crops = np.zeros((len(windows), *size), np.float32)
    for crop, mask, window in zip(crops, patches_of(masks), windows, strict=True):
        if mask is not None:
            pixels = mask.within(window)
            ndimage.zoom(pixels, np.divide(size, pixels.shape), crop, order=0, mode="mirror", grid_mode=True)
    return crops


class MaskDecoder(nn.Module):
    def __init__(self, channels: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.deconv1 = nn.ConvTranspose2d(channels, hidden[0], 3, stride=2, padding=1)
        self.deconv2 = nn.ConvTranspose2d(hidden[0], hidden[1], 3, stride=2, padding=1)
        self.deconv3 = nn.ConvTranspose2d(hidden[1], 1, 3, stride=2, padding=1)

    @torch.no_grad()
    def start_smooth(self) -> None:
        """Make each layer a bilinear upsampling of mixed channels, so there is no checkerboard to unlearn."""
        taps = torch.tensor([0.5, 1, 0.5])
        for layer, gain in ((self.deconv1, 1), (self.deconv2, 1), (self.deconv3, 0.3)):
            mix = torch.randn(layer.in_channels, layer.out_channels, 1, 1) * gain / layer.in_channels**0.5
            layer.weight.copy_(mix * taps.outer(taps))

    def forward(self, features: Tensor) -> Tensor:
        """Map (N, channels, G, G) to logits (N, M, M)."""
        return self.deconv3(F.leaky_relu(self.deconv2(F.leaky_relu(self.deconv1(features)))))[:, 0]


class TrackNetwork(CompletionNetwork):
    """Encode each crop, let a subclass's `fuse` mix the frames, and decode each frame's masks."""

    targets = OUTPUTS

    def __init__(
        self,
        backbone: Backbone,
        *,
        in_channels: int,
        dim: int,
        directions: int,
        decoder_width: int | None,
        visible_weight: float,
        norm_per_step: bool,
        released_paste: bool,
        released_targets: bool,
        quick_start: bool,
    ) -> None:
        super().__init__()
        if visible_weight < 0:
            raise ValueError(f"visible_weight must be at least 0, not {visible_weight}")
        width = directions * dim // 2 if decoder_width is None else decoder_width
        if dim < 2 or width < 2:
            raise ValueError("dim and the decoder's width must be at least 2")
        self.visible_weight = visible_weight
        self.norm_per_step, self.released_paste = norm_per_step, released_paste
        self.released_targets = released_targets
        self.encoder = CropEncoder(backbone, in_channels)
        self.lift = nn.Linear(backbone.channels, dim)
        # A decoder that no loss trains would only give noise.
        names = OUTPUTS if visible_weight else OUTPUTS[:1]
        self.decoders = nn.ModuleDict({n: MaskDecoder(directions * dim, (width, width // 2)) for n in names})
        if quick_start:
            for decoder in self.decoders.values():
                cast(MaskDecoder, decoder).start_smooth()

    def load_pretrained(self) -> None:
        self.encoder.load_pretrained()

    def fuse(self, clip: Tensors, chunk: int) -> Iterator[Tensor]:
        """Yield features (chunk·B, directions·dim, G, G) for each run of `chunk` time steps, in order."""
        raise NotImplementedError

    def norm_parts(self, steps: int) -> int:
        """Say into how many runs BatchNorm splits the frames of this many time steps."""
        return steps if self.norm_per_step else 1

    def encode(self, crops: Tensor) -> Tensor:
        """Map crops (B, T, C, S, S) to features (T·B, backbone.channels, G, G)."""
        return self.encoder(crops.transpose(0, 1).flatten(0, 1), self.norm_parts(crops.shape[1]))

    def _logits(self, clip: Tensors, wanted: Sequence[str], chunk: int) -> Tensors:
        pieces: dict[str, list[Tensor]] = {name: [] for name in wanted if name in self.decoders}
        for features in self.fuse(clip, chunk):
            for name, logits in pieces.items():
                logits.append(self.decoders[name](features))
        clips = len(clip["rgb"])
        return {
            n: torch.cat(logits).unflatten(0, (-1, clips)).transpose(0, 1) for n, logits in pieces.items()
        }

    def forward(self, clip: Tensors) -> Tensors:
        return self._logits(clip, OUTPUTS, clip["rgb"].shape[1])

    @batched
    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        return self._logits(clip, wanted, CHUNK)

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        logits, labelled = self(clip), targets["labelled"]
        amodal = focal_loss(logits["amodal"], targets["amodal"])
        losses = {"amodal": (amodal * labelled).sum() / labelled.sum().clamp(min=1)}
        if self.visible_weight:
            losses["visible"] = self.visible_weight * focal_loss(logits["visible"], targets["visible"]).mean()
        return losses

    def windows(self, track: Track) -> list[Box]:
        # The authors clip an inclusive corner to the frame's size, which is one past its last pixel.
        extra = int(self.released_paste)
        return [doubled(box, track.height + extra, track.width + extra) for box in track.visible_box]

    @flippable
    def prepare(self, track: Track, windows: Sequence[Box], crop: Crop) -> Arrays:
        return super().prepare(track, inside(windows, track), crop)

    @flippable
    def training_pair(self, example: Example, crop: Crop, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        windows = inside(self.windows(example.track), example.track)
        size = (crop.mask_size, crop.mask_size * crop.aspect)
        cut = crop_as_released if self.released_targets else crop_masks
        targets = {name: cut(getattr(example, name), windows, size) for name in self.targets}
        return self.prepare(example.track, windows, crop), targets

    @batched
    def paste(self, probabilities: NDArray[np.float32], window: Box, height: int, width: int) -> Patch:
        if self.released_paste:
            x0, y0, x1, y1 = window
            maps = torch.from_numpy(probabilities)[None, None]
            stretched = F.interpolate(maps, (y1 - y0, x1 - x0), mode="bilinear", align_corners=True)
            probabilities = stretched[0, 0].numpy()
        return Patch.pasted(probabilities, window, height, width)
