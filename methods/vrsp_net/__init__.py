"""VRSP-Net: segment the visible region first, then complete it with the help of remembered shapes."""

from .head import VRSPNet

__all__ = ["VRSPNet"]
