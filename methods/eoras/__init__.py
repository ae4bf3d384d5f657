"""EoRaS: video amodal segmentation with object slots and a bird's-eye view."""

from .network import EoRaS
from .released import load_released

__all__ = ["EoRaS", "load_released"]
