"""Everything a method plugin imports."""

from amodalbench.plugins.completion import CompletionNetwork, Rule
from amodalbench.plugins.detector import WholeDetector
from amodalbench.plugins.head import MaskHead, ShapePrior
from amodalbench.plugins.info import Input, Method, MethodInfo, Pretrained
from amodalbench.plugins.outputs import to_probabilities
from amodalbench.plugins.track import Example, Neighbour, Track
from amodalbench.settings import Added, Backbone, Crop, Shapes

__all__ = [
    "Added",
    "Backbone",
    "CompletionNetwork",
    "Crop",
    "Example",
    "Input",
    "MaskHead",
    "Method",
    "MethodInfo",
    "Neighbour",
    "Pretrained",
    "Rule",
    "ShapePrior",
    "Shapes",
    "Track",
    "WholeDetector",
    "to_probabilities",
]
