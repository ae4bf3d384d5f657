"""A method plugin imports everything from here."""

from amodalbench.errors import BadInput, RunFailed
from amodalbench.masks.patch import Patch, crop_image, crop_mask, doubled
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins import opened  # noqa: F401 - it logs the files that a plugin reads as it is imported
from amodalbench.plugins.completion import (
    Arrays,
    CompletionNetwork,
    Rule,
    Tensors,
    batched,
    even_parts,
    flippable,
    to_probabilities,
)
from amodalbench.plugins.detection import MaskHead, ShapePrior, WholeDetector
from amodalbench.plugins.info import Method, MethodInfo, Pretrained
from amodalbench.plugins.inputs import crop_frames, crop_masks
from amodalbench.plugins.track import Example, Input, Neighbour, Scene, Track, patches_of
from amodalbench.settings import Added, Amount, Backbone, Count, Crop, Shapes

__all__ = [
    "Added",
    "Amount",
    "Arrays",
    "Backbone",
    "BadInput",
    "Box",
    "CompletionNetwork",
    "Count",
    "Crop",
    "Example",
    "Input",
    "Mask",
    "MaskHead",
    "Method",
    "MethodInfo",
    "Neighbour",
    "Patch",
    "Pretrained",
    "Rule",
    "RunFailed",
    "Scene",
    "ShapePrior",
    "Shapes",
    "Tensors",
    "Track",
    "WholeDetector",
    "batched",
    "crop_frames",
    "crop_image",
    "crop_mask",
    "crop_masks",
    "doubled",
    "even_parts",
    "flippable",
    "patches_of",
    "to_probabilities",
]
