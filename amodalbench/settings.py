"""Plugins and both tasks share these typed settings. Every field can be changed with `--set`."""

from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(gt=0)]
Number = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Dashboard = Literal["tensorboard", "wandb"]


class Shapes(Enum):
    """Says what a setting changes, as in `Annotated[float, Shapes.PREDICTION]`. TRAINING is the default."""

    TRAINING = "training"
    PREDICTION = "prediction"  # the same weights serve every value
    NOTHING = "nothing"  # such as workers and logging


@dataclass(frozen=True)
class Added:
    """Marks a setting that came later, as in `Annotated[bool, Added(False)]`.

    `before` is the value that gives the earlier behaviour. Earlier weights files get it, and keys leave the
    setting out while it has it. Adding an option to a plugin still edits its code, which is in the key.
    """

    before: Any


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Schedule(Section, frozen=True, kw_only=True):
    steps: Count = 1
    epochs: Count | None = None  # if set, passes over the training set; it replaces `steps`
    batch_size: Count = 1  # over all processes: clips for completion, images for detection
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: Amount = 1e-3
    momentum: Amount = 0.9  # SGD only
    weight_decay: Amount = 0.0
    decay_norm_layers: bool = True
    warmup_steps: Number = 0
    warmup_factor: Amount = 0.001
    # `milestones` multiplies the rate by `gamma` at each of those steps; `epochs` every `gamma_epochs`.
    lr_decay: Literal["none", "cosine", "milestones", "epochs"] = "none"
    milestones: tuple[int, ...] = ()
    gamma: Amount = 0.1
    gamma_epochs: Count = 1
    clip_norm: Amount | None = None
    mixed_precision: bool = False  # takes effect on CUDA only
    # The most samples in one forward pass. A larger batch accumulates gradients over several.
    device_batch: Annotated[Count | None, Added(None)] = None
    # Factors on the rate, for the parameters whose names hold the key. The longest such key counts.
    lr_mult: Annotated[dict[str, Amount], Added({})] = {}
    start: Annotated[str | None, Added(None)] = None  # a file of our weights to start from
    # Train on only this many of the set's stills or videos, evenly spaced. A shape prior still sees all.
    scenes: Annotated[Count | None, Added(None)] = None
    validations: Annotated[Number, Shapes.NOTHING] = 0  # evenly spaced, where there is a `val` split
    val_frames: Annotated[Count, Shapes.NOTHING] = 500  # each scores whole scenes, up to this many frames
    log_every: Annotated[Count, Shapes.NOTHING] = 50  # steps
    log_to: Annotated[Dashboard | tuple[Dashboard, ...], Shapes.NOTHING] = ()
    workers: Annotated[Annotated[int, Meta(ge=0, le=256)] | None, Shapes.NOTHING] = None  # None: by the cores


class Crop(Section, frozen=True, kw_only=True):
    """Says how a track becomes a clip."""

    size: Count = 128  # S: the side of the input crops
    mask_size: Count = 128  # M: the side of the targets
    aspect: Count = 1  # crops and targets are this many times wider than high
    frames: Count = 1  # T in training; prediction takes the whole track
    augment: bool = False  # mirror clips and shuffle their colour channels at random
    antialias: Annotated[bool, Added(False)] = False  # resize images as scikit-image: blur, then shrink


class Inference(Section, frozen=True, kw_only=True):
    """Says how a completion method is run on a test set."""

    batch_size: Annotated[Count, Shapes.NOTHING] = 32  # the most crops in a pass, unless one track has more
    # Threads that prepare inputs and encode outputs while the network runs. None: by the cores.
    workers: Annotated[Annotated[int, Meta(ge=0, le=64)] | None, Shapes.NOTHING] = None


class Backbone(Section, frozen=True, kw_only=True):
    """Describes the ResNet and pyramid that encode crops. The defaults are EoRaS's FPN50."""

    blocks: tuple[Count, ...] = (3, 4, 6, 3)
    width: Count = 64
    channels: Count = 256  # of the output
    groups: Count = 16  # of GroupNorm
    pretrained: str | None = None  # a Hugging Face model name or a file
