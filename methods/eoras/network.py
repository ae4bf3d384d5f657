"""The EoRaS network. `base` defines the dimension letters; D is `dim`."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import torch
from torch import Tensor, nn

from amodalbench.nn.transformer import DecoderLayer, Stack
from amodalbench.plugins import (
    Added,
    Arrays,
    Backbone,
    BadInput,
    Box,
    Crop,
    Input,
    MethodInfo,
    Shapes,
    Tensors,
    Track,
    flippable,
)

from .base import TrackNetwork
from .bev import BevTranslator
from .checkpoint import from_released
from .geometry import Camera, cell_centres, project, released_intrinsics

Geometry = Literal["crop", "released", "size"]


def sine_positions(tokens: Tensor) -> Tensor:
    """Encode the index of tokens (..., K, D) as interleaved sines and cosines, (K, D)."""
    count, dim = tokens.shape[-2:]
    rates = 10000 ** (-torch.arange(0, dim, 2, device=tokens.device) / dim)
    angles = torch.arange(count, device=tokens.device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :dim]


class EoRaS(TrackNetwork):
    """Slots gather the object's shape from each frame's two views, then complete the front view.

    docs/methods/eoras.md describes the options.
    """

    info = MethodInfo(
        name="eoras",
        title="EoRaS",
        version=1,
        citation="Fan et al., Rethinking Amodal Video Segmentation from Learning Supervised Signals with "
        "Object-centric Representation, ICCV 2023",
        inputs=("rgb", "visible_box", "intrinsics"),
        config=Path(__file__).with_name("config.yaml"),
    )

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        inputs = set(cls.info.inputs)
        if not options.get("bev", True):
            inputs.remove("intrinsics")
        if options.get("shape_guidance", False):
            inputs.add("visible_mask")
        return frozenset(inputs)

    def __init__(
        self,
        backbone: Backbone,
        *,
        temporal: bool = True,
        bidirectional: bool = True,
        bev: bool = True,
        slots: int = 8,
        visible_weight: float = 1.0,
        shape_guidance: bool = False,
        geometry: Geometry = "crop",
        released_camera: Camera = "kubric",
        released_tilt: float = 0.0,
        released_paste: Annotated[bool, Shapes.PREDICTION] = False,
        released_targets: Annotated[bool, Added(False)] = False,
        norm_per_step: bool = True,
        quick_start: bool = False,
        copy_layers: Annotated[bool, Added(False)] = False,
        dim: int = 512,
        heads: int = 8,
        layers: int = 2,
        hidden: int = 2048,
        dropout: float = 0.1,
        fused_attention: bool = True,
        bev_cells: int = 64,
        bev_heights: int = 5,
        bev_width: int = 640,
        decoder_width: int | None = None,
    ) -> None:
        if geometry not in get_args(Geometry) or released_camera not in get_args(Camera):
            raise ValueError("geometry must be crop, released or size, and released_camera kubric or kitti")
        if min(slots, heads, layers, hidden, bev_cells, bev_heights, bev_width) < 1:
            raise ValueError("slots, heads, layers, hidden and the bev_ sizes must be at least 1")
        self.directions = 2 if temporal and bidirectional else 1
        super().__init__(
            backbone,
            in_channels=3 + shape_guidance,
            dim=dim,
            directions=self.directions,
            decoder_width=decoder_width,
            visible_weight=visible_weight,
            norm_per_step=norm_per_step,
            released_paste=released_paste,
            released_targets=released_targets,
            quick_start=quick_start,
        )
        self.temporal, self.shape_guidance = temporal, shape_guidance
        self.released_geometry, self.released_camera = geometry == "released", released_camera
        self.centred = geometry == "size"

        def stack() -> Stack:
            drawn = [DecoderLayer(dim, heads, hidden, dropout, fused_attention) for _ in range(layers)]
            return Stack([deepcopy(drawn[0]) for _ in drawn] if copy_layers else drawn)

        self.slots = nn.Parameter(torch.randn(slots, dim))
        self.read_front, self.complete_front = stack(), stack()  # equations 8 and 9
        if quick_start:  # so that untrained slots don't drown each frame's own features
            for name, weight in self.complete_front.named_parameters():
                if name.endswith(("out_proj.weight", "linear2.weight")):
                    weight.detach().mul_(0.1)
        self.bev: BevTranslator | None = None
        if bev:
            self.bev = BevTranslator(backbone.channels, bev_heights, bev_width, self.released_geometry)
            self.lift_bev = nn.Linear(backbone.channels, dim)
            self.read_bev = stack()  # equation 7
            self.grid = (bev_cells, bev_heights, released_tilt if self.released_geometry else 0.0)

    def convert_checkpoint(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        if any("bev_generator." in key for key in state) and not self.released_geometry:
            raise BadInput(
                "these are the EoRaS authors' weights, which were trained with their BEV geometry. "
                "Name movi-b, movi-d or kitti at --tier paper, or add --set model.geometry=released."
            )
        return from_released(state)

    @flippable
    def prepare(self, track: Track, windows: Sequence[Box], crop: Crop) -> Arrays:
        clip = super().prepare(track, windows, crop)
        if self.bev is not None and self.released_geometry:
            matrices = released_intrinsics(track.intrinsics, self.released_camera, track.height, track.width)
            # Flat and under a name of its own, so that augmentation takes it for neither pixels nor an image.
            clip["released_intrinsics"] = matrices.reshape(-1, 9)
        return clip

    def sampling_grid(self, clip: Tensors) -> Tensor:
        """Locate each BEV cell in each crop, which spans −1 to 1: (T·B, heights, cells, cells, 2)."""
        if self.released_geometry:
            intrinsics = clip["released_intrinsics"].unflatten(-1, (3, 3))
        else:
            height, width = clip["rgb"].shape[-2:]
            intrinsics = clip["intrinsics"] / clip["intrinsics"].new_tensor([[width], [height], [1]])
            if self.centred:  # a control: the focal length still tells the crop's size, but nothing its place
                intrinsics[..., :2, 2] = 0.5
        intrinsics = intrinsics.transpose(0, 1).flatten(0, 1)
        return project(cell_centres(*self.grid).to(intrinsics.device), intrinsics)

    def views(self, clip: Tensors, chunk: int) -> tuple[list[Tensor], list[Tensor]]:
        """List each time step's front-view tokens (B, G, G, D), and its BEV tokens if there is a BEV."""
        clips, length = clip["rgb"].shape[:2]
        fronts: list[Tensor] = []
        birds: list[Tensor] = []
        blank = None  # the BEV tokens of a frame that no cell sees
        for start in range(0, length, chunk):
            part = {name: frames[:, start : start + chunk] for name, frames in clip.items()}
            crops = torch.cat([part["rgb"], part["visible_mask"]], 2) if self.shape_guidance else part["rgb"]
            features, steps = self.encode(crops), crops.shape[1]
            fronts += self.lift(features.movedim(1, -1)).split(clips)
            if self.bev is None:
                continue
            grid = self.sampling_grid(part)
            if self.training or not self.bev.sees_nothing(features, grid):
                maps = self.bev(features, grid, self.norm_parts(steps))
                birds += self.lift_bev(maps.movedim(1, -1)).split(clips)
                continue
            if blank is None:
                blank = self.lift_bev(self.bev(features[:1], grid[:1]).movedim(1, -1))
            birds += [blank.expand(clips, -1, -1, -1)] * steps
        return fronts, birds

    def track_slots(self, fronts: list[Tensor], birds: list[Tensor]) -> list[Tensor]:
        """List each time step's slots (directions, B, slots, D), once they have read that frame."""
        clips, positions = len(fronts[0]), sine_positions(self.slots)
        readers = [(self.read_bev, birds)] if birds else []
        readers.append((self.read_front, fronts))
        token_positions = [sine_positions(view[0].flatten(1, 2)) for _, view in readers]
        # Both directions share their weights, so they run as one batch, from opposite ends of the clip.
        slots = initial = self.slots.repeat(self.directions * clips, 1, 1)
        history = []
        for step in range(len(fronts)):
            slots = slots if self.temporal else initial
            for (read, view), view_positions in zip(readers, token_positions, strict=True):
                tokens = torch.cat([view[step], view[-1 - step]][: self.directions]).flatten(1, 2)
                slots = read(slots, positions, tokens, view_positions)
            history.append(slots.split(clips))
        if self.directions == 1:
            return [forward[None] for (forward,) in history]
        return [torch.stack([early[0], late[1]]) for early, late in zip(history, history[::-1], strict=True)]

    def fuse(self, clip: Tensors, chunk: int) -> Iterator[Tensor]:
        fronts, birds = self.views(clip, chunk)
        history = self.track_slots(fronts, birds)
        for start in range(0, len(fronts), chunk):
            front = torch.cat(fronts[start : start + chunk])
            slots = torch.cat(history[start : start + chunk], 1).flatten(0, 1)
            tokens = front.flatten(1, 2).repeat(self.directions, 1, 1)
            tokens = self.complete_front(tokens, sine_positions(tokens), slots, sine_positions(slots))
            yield torch.cat(tokens.chunk(self.directions), -1).unflatten(1, front.shape[1:3]).movedim(-1, 1)
