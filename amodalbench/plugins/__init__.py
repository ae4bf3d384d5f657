"""Everything a method plugin imports."""

from amodalbench.plugins.completion import CompletionNetwork, Rule
from amodalbench.plugins.head import MaskHead, ShapePrior
from amodalbench.plugins.info import Input, Method, MethodInfo
from amodalbench.plugins.outputs import to_probabilities
from amodalbench.plugins.track import Example, Neighbour, Track
from amodalbench.settings import Backbone, Crop

__all__ = [
    "Backbone",
    "CompletionNetwork",
    "Crop",
    "Example",
    "Input",
    "MaskHead",
    "Method",
    "MethodInfo",
    "Neighbour",
    "Rule",
    "ShapePrior",
    "Track",
    "to_probabilities",
]
